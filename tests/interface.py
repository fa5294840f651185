"""Describes the public interface: every command's flags, and every public function and class with its parameters.

`python -m tests.interface` prints it as JSON, which is how a release's record in `tests/data/released` is made.
"""

import inspect
import json
import pkgutil
import sys
from importlib import import_module

import typer

PACKAGES = ("made_cli", "made_dataset", "made_metric", "made_runs", "made_training", "made_uq_metric")
SCRIPT_ARGUMENTS = {
    "disc_ft.py": "made_training.options.arguments.DiscArguments",
    "gen_ft.py": "made_training.options.arguments.GenArguments",
    "few_shot.py": "made_training.options.arguments.PromptArguments",
    "predict.py": "made_training.predict.PredictArguments",
}


def parameters(function):
    """As Python writes them, without annotations, and with `=` for any default: `a, b=, *, c=, **rest`."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # an exception without an __init__ of its own
        return None
    bare = [
        parameter.replace(annotation=parameter.empty, default=parameter.empty if is_required(parameter) else ...)
        for parameter in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "")


def is_required(parameter):
    return parameter.default is parameter.empty


def members(cls):
    """Its own public methods with their parameters, and its properties with None."""
    for name, member in vars(cls).items():
        if name.startswith("_") and name != "__call__":
            continue
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            yield name, parameters(getattr(cls, name))
        elif isinstance(member, property) or type(member).__name__ == "cached_property":
            yield name, None


def names_of(module):
    found = {}
    for name, value in vars(module).items():
        is_defined_here = getattr(value, "__module__", None) == module.__name__
        if name.startswith("_") or not callable(value) or not is_defined_here:
            continue
        found[name] = parameters(value)
        if inspect.isclass(value):
            found |= {f"{name}.{member}": written for member, written in members(value)}
    for name in getattr(module, "__all__", ()):
        found.setdefault(name, None)
    return found


def modules():
    for package in map(import_module, PACKAGES):
        yield package
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith("__main__"):
                yield import_module(found.name)


def command_flags():
    """For each command of `made`, its flags and the names of its arguments."""
    commands = typer.main.get_command(import_module("made_cli.main").app).commands
    return {
        name: [flag for option in command.params for flag in (*option.opts, *option.secondary_opts)]
        for name, command in commands.items()
    }


def script_flags():
    """For each script, the flags that are MADE's own and not a trainer's."""
    return {
        script: [f"--{name}" for name in pkgutil.resolve_name(arguments).__dataclass_fields__]
        for script, arguments in SCRIPT_ARGUMENTS.items()
    }


def interface():
    return {
        "commands": {name: " ".join(flags) for name, flags in (command_flags() | script_flags()).items()},
        "modules": {module.__name__: names_of(module) for module in modules()},
    }


if __name__ == "__main__":
    json.dump(interface(), sys.stdout, indent=1)
