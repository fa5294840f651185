"""Makes a grid's missing runs, each in a process of its own, and then its tables and page."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.files import content_hash, digest_of, one_writer, write_text
from made_core.hub import is_on_hub
from made_core.parallel import EXIT_WITH_STDIN
from made_core.progress import log
from made_dataset.storage.release import Release, load, releases
from made_runs.evaluation.intervals import require_resamples
from made_runs.metadata import AskedSplits
from made_runs.outputs import PAGE
from made_runs.reporting.files import writable_summary, write_summary
from made_runs.reporting.new_runs import SUMMARY_SPLIT
from made_runs.run import Run
from made_runs.run_files import INFO

from .choosing import Candidate, choose, copy_chosen, sweep_table
from .plan import Cell, Flags, Grid

# In a run's folder: a digest of what the grid asked for, and one of the run that it got.
_STAMP = ".grid"
_MODEL_KEYS = ("model", "model_name_or_path")
# With this Python, whether or not its environment is activated.
_PROGRAMS = {"made": ["-m", "made_cli"], "accelerate": ["-m", "accelerate.commands.accelerate_cli"], "python": []}


@dataclass
class Outcome:
    """What became of a grid's runs, and what it wrote.

    Attributes:
        skipped: The runs that were finished already.
        made: The runs that were made now.
        failed: The others, each with the cause.
        tables: Every table, as Markdown.
        files: Where the tables and the page are.
        chosen: Each sweep's chosen values, by its name.
    """

    skipped: list[Cell] = field(default_factory=list)
    made: list[Cell] = field(default_factory=list)
    failed: list[tuple[Cell, str]] = field(default_factory=list)
    tables: str = ""
    files: list[Path] = field(default_factory=list)
    chosen: dict[str, Flags] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The release's name and the first table, which has each model's main results."""
        return "\n## ".join(self.tables.split("\n## ")[:2])


def _plain(value: object) -> object:
    """Returns a setting as a number if it is one, since YAML reads 1e-4 as text."""
    try:
        return float(value) if isinstance(value, str | int) else value
    except ValueError:
        return value


def _stamp(cell: Cell, run: Run) -> str:
    settings = cell.settings()
    # A setting such as my_loss.py:function stands for the code in that file too.
    files = [Path(str(value).rpartition(":")[0]) for value in settings.values() if ".py:" in str(value)]
    code = [content_hash(file) for file in files if file.is_file()]
    return " ".join([digest_of(settings), run.identity, *code])


def _environment(cell: Cell) -> dict[str, str]:
    """A script prints its scores when it ends, and a candidate's must be those on validation."""
    return {SUMMARY_SPLIT: "validation"} if cell.sweep else {}


def _command_line(cell: Cell, command: list[str]) -> str:
    return " ".join([*(f"{name}={value}" for name, value in _environment(cell).items()), shlex.join(command)])


def _has_settings(run: Run, cell: Cell, release: Release, keys: Iterable[str]) -> bool:
    """Whether the run is of the cell's paradigm, and recorded these of its settings as the cell has them."""
    metadata = run.metadata
    wanted = cell.settings()
    if cell.paradigm != ("prompting" if metadata.kind == "prompted" else metadata.paradigm):
        return False
    if cell.paradigm == "baseline":  # which records its caps only as the reports that it asked for
        caps = (wanted.get(key) for key in ("max_eval_samples", "max_validation_samples"))
        if metadata.reports != AskedSplits.of_release(
            release, *(None if cap is None else int(str(cap)) for cap in caps)
        ):
            return False
    recorded = metadata.settings | dict.fromkeys(_MODEL_KEYS, metadata.model)
    return all(_plain(recorded[key]) == _plain(wanted[key]) for key in keys if key in recorded and key in wanted)


def is_finished(cell: Cell, release: Release) -> bool:
    """Whether the cell's folder holds its finished run.

    Where this is in doubt, the run's own script is started: it goes on with the same run, and refuses another.
    """
    try:
        run = Run(cell.folder)
    except InputError:
        return False
    metadata = run.metadata
    if not metadata.finished or metadata.failed or metadata.steps:
        return False
    if metadata.release.digest != release.digest or metadata.seed != cell.seed:
        return False
    if not (cell.folder / _STAMP).is_file():  # a scheduler made it from the dry run's command
        return _has_settings(run, cell, release, cell.settings())
    stamp = (cell.folder / _STAMP).read_text(encoding="utf-8", errors="replace")
    if stamp == digest_of(cell.settings()):  # a stamp that does not say which run it was for
        return _has_settings(run, cell, release, _MODEL_KEYS)
    return stamp == _stamp(cell, run)


def _command(cell: Cell, grid: Grid, release: Release | None) -> list[str]:
    if release is None:
        return cell.command(grid.dataset, grid.release)
    return cell.command(grid.dataset, release.name, bool(release.metadata.decided_keys))


def commands(grid: Grid) -> list[str]:
    """Returns a command line for each run, the finished ones as comments. The dataset need not be on this machine."""
    is_here = not is_on_hub(grid.dataset) and releases(grid.dataset)
    release = load(grid.dataset, grid.release) if is_here else None
    return [
        f"# finished: {cell.folder}"
        if release and is_finished(cell, release)
        else _command_line(cell, _command(cell, grid, release))
        for cell in grid.cells
    ]


def _make(cell: Cell, command: list[str]) -> str | None:
    """Runs the command, and returns why it failed, if it did."""
    try:
        if command[0] == "accelerate":
            require_extra("train", "Fine-tuning")
    except InputError as error:
        return str(error)
    # The process ends when this pipe closes, so a killed grid leaves nothing behind that writes into the run.
    environment = os.environ | _environment(cell) | {EXIT_WITH_STDIN: "1"}
    words = [sys.executable, *_PROGRAMS[command[0]], *command[1:]]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=sys.__stderr__, env=environment) as process:
        status = process.wait()
    if status or not ((cell.folder / INFO).exists() and Run(cell.folder).metadata.finished):
        return (
            f"It ended with exit status {status}; its message is above. To try it alone: {_command_line(cell, command)}"
        )
    return None


def _keep_chosen(candidates: list[Candidate], grid: Grid, outcome: Outcome) -> dict[str, list[Path]]:
    """Copies each sweep's chosen runs to its name, and returns their folders by that name."""
    folders: dict[str, list[Path]] = {}
    for sweep in dict.fromkeys(candidate.sweep for candidate in candidates):
        rivals = [candidate for candidate in candidates if candidate.sweep == sweep]
        chosen = next((candidate for candidate in rivals if candidate.is_chosen), None)
        if chosen is None:
            if judged := [candidate for candidate in rivals if candidate.validation]:
                cause = f"No candidate has a {sweep.metric} on validation, so none is chosen. Change `choose_by`."
                outcome.failed.append((judged[0].cells[0], cause))
            continue
        outcome.chosen[sweep.name] = chosen.cells[0].swept
        for cell in chosen.cells:
            folder = grid.out / f"{sweep.name}-seed{cell.seed}"
            try:
                copy_chosen(cell, folder)
            except InputError as error:
                outcome.failed.append((cell, str(error)))
            else:
                folders.setdefault(sweep.name, []).append(folder)
    return folders


def run_grid(grid: Grid, *, bootstrap: int = 1000) -> Outcome:
    """Makes a grid's missing runs, and writes its tables and its page. Of a sweep, only the chosen is scored on test.

    Args:
        grid: From `read_grid`.
        bootstrap: Resamples for the intervals; 0 for none.

    Returns:
        The runs that were made, skipped or failed. One that fails stops nothing, and is left out of the tables.

    Examples:
        >>> print(run_grid(read_grid("my-grid.yaml")).tables)
    """
    from made_runs.reporting import write_report  # Matplotlib is slow to import, and a dry run does not need it

    if bootstrap:
        require_resamples(bootstrap)
    writable_summary(grid.out)
    PAGE.require_replaceable(grid.out / "report.html")
    release = load(grid.dataset, grid.release)
    outcome = Outcome()
    finished: dict[str, list[Path]] = {}
    with one_writer(grid.out / ".lock", grid.out):
        for number, cell in enumerate(grid.cells, 1):
            place = f"[{number}/{len(grid.cells)}] {cell.folder.name}"
            was_finished = is_finished(cell, release)
            log.info(f"{place} is finished already." if was_finished else place)
            if not was_finished and (cause := _make(cell, _command(cell, grid, release))):
                log.warning(f"{place} failed. {cause}")
                outcome.failed.append((cell, cause))
                continue
            (outcome.skipped if was_finished else outcome.made).append(cell)
            write_text(cell.folder / _STAMP, _stamp(cell, Run(cell.folder)))
            if not cell.sweep:
                finished.setdefault(cell.name, []).append(cell.folder)
        candidates = choose(grid.cells, [cell for cell, _ in outcome.failed], release)
        finished |= _keep_chosen(candidates, grid, outcome)
        if finished:
            missing = [cell.folder.name for cell, _ in outcome.failed]
            swept = [sweep_table(candidates, release)] if candidates else []
            outcome.tables, outcome.files = write_summary(
                finished, release, grid.out, bootstrap=bootstrap, missing=missing, extra_tables=swept
            )
            first_seeds = [folders[0] for folders in finished.values()]
            outcome.files.append(
                write_report(first_seeds, grid.out / "report.html", grid.dataset, release.name, bootstrap=bootstrap)
            )
    return outcome
