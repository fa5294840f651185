"""Gathers the commands, and turns a user's mistake into one message and exit status 2."""

import atexit
import gc
import inspect
import signal
import sys
from collections.abc import Callable

import typer

from . import baseline, data, decisions, demo, grid, leaderboard, models, releases, results, review

app = typer.Typer(
    help="Code medical-device adverse events, and measure whether a model knows when it is wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _register(group: typer.Typer, command: Callable[..., None]) -> None:
    # Whole in the list of commands, and with an example that can be copied: "\b" keeps a paragraph from wrapping.
    summary, _, example = inspect.cleandoc(command.__doc__ or "").partition("\n\n")
    group.command(help=f"{summary}\n\n\b\n{example}", short_help=summary.partition(". ")[0].rstrip(".") + ".")(command)


for command in (
    demo.demo,
    data.fetch,
    data.inspect,
    data.build,
    releases.refresh,
    releases.verify,
    releases.publish,
    data.export,
    data.link,
    baseline.baseline,
    models.predict,
    review.review,
    results.score,
    results.compare,
    results.calibrate,
    decisions.decide,
    decisions.ensemble,
    results.report,
    grid.grid,
):
    _register(app, command)

leaderboard_app = typer.Typer(help=leaderboard.HELP, no_args_is_help=True)
for command in leaderboard.COMMANDS:
    _register(leaderboard_app, command)
app.add_typer(leaderboard_app, name="leaderboard", short_help=leaderboard.HELP)


@app.callback()
def _set_up() -> None:
    from made_dataset.parallel import exit_with_starter
    from made_dataset.progress import show_notes

    exit_with_starter()
    show_notes()


def main() -> None:
    from made_dataset.errors import reported

    # Imports and reading make many objects and few cycles. Collecting them often, and again at exit, only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # As an exception, so that temporary files are removed.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with reported():
            app(args=sys.argv[1:], prog_name="made")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
