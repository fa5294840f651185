"""Lays out the help: each command's text, and the list of commands by who needs them."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter


def register(group: typer.Typer, command: Callable[..., None], section: str | None = None) -> None:
    """Adds a command whose docstring is a summary, an empty line and an example."""
    summary, _, example = inspect.cleandoc(command.__doc__ or "").partition("\n\n")
    group.command(
        help=f"{summary}\n\n\b\n{example}",  # "\b" keeps the example from wrapping, so that it can be copied
        short_help=summary.partition(". ")[0].rstrip(".") + ".",
        rich_help_panel=section,
    )(command)


class CommandsInSections(TyperGroup):
    """Lists commands under their `rich_help_panel`. Typer does that only with Rich, which is slow to import."""

    def format_commands(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        width = max(map(len, self.commands))
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            section = getattr(command, "rich_help_panel", None) or "Commands"
            sections.setdefault(section, []).append((name.ljust(width), command.get_short_help_str()))
        for section, rows in sections.items():
            with formatter.section(section):
                formatter.write_dl(rows)
