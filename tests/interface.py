"""Describes what the user docs show: commands with their flags, and functions and classes with their parameters.

`python -m tests.interface` prints it as JSON, which is how a release's record in `tests/data/released` is made.
"""

import inspect
import json
import pkgutil
import re
import sys
from functools import cached_property

import typer

from made_cli.main import app
from tests.manual import PAGES

SCRIPT_ARGUMENTS = {
    "disc_ft.py": "made_training.options.arguments.DiscArguments",
    "gen_ft.py": "made_training.options.arguments.GenArguments",
    "few_shot.py": "made_training.prompting.arguments.PromptArguments",
    "predict.py": "made_training.predict.PredictArguments",
}
# What the examples call on an object that they were given.
CALLED_IN_EXAMPLES = ("made_training.neural.planning.Plan.require_fit",)


def parameters(function):
    """As Python writes them, without annotations, and with `=` for any default: `a, b=, *, c=, **rest`."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # a property, or an exception without an __init__ of its own
        return None
    bare = []
    for parameter in signature.parameters.values():
        default = parameter.empty if parameter.default is parameter.empty else ...
        bare.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "")


def documented_members(cls, docs):
    """Yields the methods and properties that the API page lists, for their docstrings, or that a page names."""
    for name, member in vars(cls).items():
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        is_public = not name.startswith("_") and (is_method or isinstance(member, property | cached_property))
        if is_public and (member.__doc__ or re.search(rf"\.{name}\b", docs)):
            yield name


def documented_names(docs):
    names = {*re.findall(r"^::: (\S+)", docs, re.MULTILINE), *CALLED_IN_EXAMPLES}
    for module, imported in re.findall(r"^from (made\S+) import (.*)", docs, re.MULTILINE):
        names.update(f"{module}.{name}" for name in imported.split(", "))
    names.update(re.findall(r"`(made_(?:dataset|metric|runs|training|uq_metric)\.[\w.]+)[(`]", docs))
    for name in sorted(names):
        found = pkgutil.resolve_name(name)
        if not inspect.ismodule(found):
            yield name
        if inspect.isclass(found):
            yield from (f"{name}.{member}" for member in documented_members(found, docs))


def flags_of(group, words="made"):
    """For each command of `made`, its flags and the names of its arguments."""
    found = {}
    for name, command in group.commands.items():
        found[f"{words} {name}"] = [
            flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
        ]
        if hasattr(command, "commands"):
            found |= flags_of(command, f"{words} {name}")
    return found


def all_flags():
    """Those of `made`, and each script's that are MADE's own and not a trainer's."""
    found = flags_of(typer.main.get_command(app))
    for script, arguments in SCRIPT_ARGUMENTS.items():
        found[script] = [f"--{name}" for name in pkgutil.resolve_name(arguments).__dataclass_fields__]
    return found


def interface():
    docs = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)

    def is_shown(flag):
        """An argument always is. A script's setting is also shown as a recipe's key."""
        return not flag.startswith("-") or re.search(rf"({flag}|`{flag.lstrip('-')})(?![\w-])", docs)

    return {
        "commands": {command: " ".join(filter(is_shown, flags)) for command, flags in all_flags().items()},
        "names": {name: parameters(pkgutil.resolve_name(name)) for name in documented_names(docs)},
    }


if __name__ == "__main__":
    json.dump(interface(), sys.stdout, indent=1)
