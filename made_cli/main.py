"""Gathers the commands, and turns a user's mistake into one message and exit status 2.

A command imports what it needs when it runs, itself or through a package's lazy names, so that the help is quick.
"""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from made_core.errors import reported

from . import baseline, data, decisions, demo, grid, leaderboard, models, releases, results, review, trends
from .help import CommandsInSections, register

app = typer.Typer(
    cls=CommandsInSections,
    epilog="`made COMMAND --help` has a command's options and an example.",
    help="Code medical-device adverse events, and measure whether a model knows when it is wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

FOR_MAINTAINERS = "For maintainers, to keep the benchmark"
SECTIONS: dict[str, list[Callable[..., None]]] = {
    "For everyone, to get data and a model": [demo.demo, data.fetch, data.inspect, data.build, baseline.baseline],
    "For analysts, to code a spreadsheet": [models.predict, review.review, trends.trends],
    "For researchers, to score and improve models": [
        results.score,
        results.compare,
        results.report,
        decisions.calibrate,
        decisions.decide,
        decisions.ensemble,
        grid.grid,
        data.link,
    ],
    FOR_MAINTAINERS: [releases.refresh, releases.verify, releases.publish, data.export],
}
for section, commands in SECTIONS.items():
    for command in commands:
        register(app, command, section)

leaderboard_app = typer.Typer(help=leaderboard.HELP, no_args_is_help=True)
for command in leaderboard.COMMANDS:
    register(leaderboard_app, command)
app.add_typer(leaderboard_app, name="leaderboard", short_help=leaderboard.HELP, rich_help_panel=FOR_MAINTAINERS)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"made {version('made-benchmark')}")
        raise typer.Exit


@app.callback()
def _set_up(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    from made_core.parallel import exit_with_starter
    from made_core.progress import show_notes

    exit_with_starter()
    show_notes()


def main() -> None:
    # Imports and reading make many objects and few cycles. Collecting them often, and again at exit, only costs time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # As an exception, so that temporary files are removed.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with reported():
            app(args=sys.argv[1:], prog_name="made")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
