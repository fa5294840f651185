"""Writes the reference of the commands and of the scripts from their code: `python docs/site/reference.py`."""

import ast
import dataclasses
import pkgutil
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from made_cli.main import app

DOCS = Path(__file__).resolve().parents[1]
NOTICE = "<!-- Written by `python docs/site/reference.py`. To change this page, change the help texts in the code. -->"
COMMANDS_INTRODUCTION = """# Commands

This page lists every command of `made`, with its arguments and options. `made COMMAND --help` prints the same in a
terminal, and `made --version` prints the version that you have.

An argument is given by its place, and an option by its name. A word in capitals stands for a value of your own. Put a
value that has a space in double quotes. Results go to standard output, and progress goes to standard error. A mistake
in the input gives one message and exit status 2."""
SCRIPTS_INTRODUCTION = """# Scripts

This page lists MADE's own settings of the four scripts in `training/`. Each is a flag, such as `--dataset made`, and
also a key of a recipe, which is a YAML file that `--config` names. A flag overrides the recipe, and the recipe
overrides the defaults below.

The two fine-tuning scripts also take every setting of TRL's `ModelConfig` and of their trainer, which is Transformers'
`TrainingArguments` for `disc_ft.py` and TRL's `SFTConfig` for `gen_ft.py`. `--help` lists those too. Their
`defaults.yaml` in `training/recipes/` is read before any recipe, and changes some of the defaults below."""
# Each script's module, and the dataclass of its settings.
SCRIPTS = {
    "disc_ft": "made_training.options.arguments.DiscArguments",
    "gen_ft": "made_training.options.arguments.GenArguments",
    "few_shot": "made_training.prompting.arguments.PromptArguments",
    "predict": "made_training.predict.PredictArguments",
}
_TO_TYPE = re.compile(r"(`[^`]*`)|((?<![\w-])--[a-z][\w-]*)")


def as_markdown(text: str) -> str:
    """Returns a help text on one line, with its options as code and no other markup."""
    pieces = _TO_TYPE.sub(lambda found: found[1] or f"`{found[2]}`", " ".join(text.split())).split("`")
    pieces[::2] = [re.sub(r"[*\[\]]", r"\\\g<0>", piece).replace("<", "&lt;") for piece in pieces[::2]]
    return "`".join(pieces).replace("|", "&#124;")


def with_default(meaning: str, default: object, choices: Sequence[str] = ()) -> str:
    """Adds a setting's choices and its default to its meaning, where that does not give them."""
    if any(choice not in meaning for choice in choices):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    if isinstance(default, Enum):
        default = default.value
    if default is None or default is False or default in ("", (), []) or "Default" in meaning:
        return meaning
    shown = "true" if default is True else default.as_posix() if isinstance(default, Path) else default
    return f"{meaning} Default: `{shown}`."


def parameter_row(parameter: TyperArgument | TyperOption) -> str:
    if isinstance(parameter, TyperArgument):
        name = f"`{parameter.metavar or parameter.name.upper()}`"
    else:
        value = "" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}"
        name = " or ".join(f"`{flag}{value}`" for flag in (*parameter.opts[:1], *parameter.secondary_opts))
    meaning = parameter.help or ""
    if isinstance(parameter, TyperOption) and parameter.required:
        meaning += " Required."
    return f"| {name.replace('|', ' or ')} | {as_markdown(with_default(meaning, parameter.default))} |"


def commands_of(group: TyperGroup, words: str) -> Iterator[tuple[str, TyperCommand]]:
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from commands_of(command, f"{words} {name}")
        elif isinstance(command, TyperCommand):
            yield f"{words} {name}", command


def command_section(name: str, command: TyperCommand) -> str:
    summary, _, example = (command.help or "").replace("\b\n", "").partition("Example: ")
    parameters = [one for one in command.params if isinstance(one, TyperArgument | TyperOption)]
    rows = [parameter_row(parameter) for parameter in parameters if not parameter.hidden]
    parts = [f"## {name}", as_markdown(summary), f"```bash\n{example.strip()}\n```"]
    return "\n\n".join([*parts, "\n".join(["| Argument or option | Meaning |", "|---|---|", *rows])])


def commands_page() -> str:
    commands = dict(commands_of(typer.main.get_group(app), "made"))
    overview = ["| Command | What it does |", "|---|---|"]
    for name, command in commands.items():
        overview.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {as_markdown(command.short_help or '')} |")
    sections = [command_section(name, command) for name, command in commands.items()]
    return "\n\n".join([NOTICE, COMMANDS_INTRODUCTION, "\n".join(overview), *sections]) + "\n"


def script_section(script: str, arguments: str) -> str:
    # Read and not imported, since a script imports PyTorch.
    source = (DOCS.parent / "training" / f"{script}.py").read_text(encoding="utf-8")
    summary = ast.get_docstring(ast.parse(source)) or ""
    rows = ["| Setting | Meaning |", "|---|---|"]
    for field in dataclasses.fields(pkgutil.resolve_name(arguments)):
        default = None if field.default is dataclasses.MISSING else field.default
        meaning = with_default(field.metadata["help"], default, field.metadata.get("choices", ()))
        rows.append(f"| `--{field.name}` | {as_markdown(meaning)} |")
    return "\n\n".join([f"## {script}.py", as_markdown(summary.partition("\n\n")[0]), "\n".join(rows)])


def scripts_page() -> str:
    sections = [script_section(script, arguments) for script, arguments in SCRIPTS.items()]
    return "\n\n".join([NOTICE, SCRIPTS_INTRODUCTION, *sections]) + "\n"


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(commands_page(), encoding="utf-8", newline="\n")
    (DOCS / "scripts.md").write_text(scripts_page(), encoding="utf-8", newline="\n")
