"""Writes a board's page: each release's standings, and each model across releases and around its cut-off."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.hub import HUB_PREFIX
from made_core.progress import log
from made_core.stored import read_yaml
from made_runs.evaluation.intervals import Z
from made_runs.evaluation.metrics import METRICS, Metric
from made_runs.evaluation.results import signal_rows
from made_runs.leaderboard import Board, BoardRelease, Entry, read_board
from made_runs.leaderboard.migrations import have_same_resamples, shortcoming
from made_runs.outputs import LEADERBOARD_PAGE

from ..table import Cell, Column, Figure, Name, Table
from .drawing import ShownPlot
from .history import change_over, cutoff_table, cutoffs_described, in_one_release, over_releases, unpaired_margin
from .leaderboard_plots import MAX_MARKED, accuracy_against_uncertainty, across_releases, by_bucket
from .rendering import render, web_address
from .standings import RANKED_BY, UNCERTAINTY_JUDGED_BY, Contender, Standings, quoted, standings_metrics

# Jaccard comes first, since Macro-F1 also moves with the size of the test set.
HISTORY_METRICS = ("jaccard", "macro_f1", UNCERTAINTY_JUDGED_BY)
SIZE_LIMITS = {"100M": 1e8, "1B": 1e9, "10B": 1e10, "100B": 1e11}
WORKFLOW = Path(".github", "workflows", "entry.yml")  # beside the board, it names the dataset as MADE_REPO


@dataclass(frozen=True)
class Addresses:
    """Where a stranger gets the board and the dataset, to enter a model. None is what the maintainer has not named."""

    repository: str | None = None  # holds MADE's code and `board/`, and takes entries as pull requests
    dataset: str | None = None

    def __post_init__(self) -> None:
        if self.repository is not None and (not web_address(self.repository) or urlsplit(self.repository).username):
            raise InputError(
                "--repository is the web address that `git clone` takes, without a user's name or a token. Write it "
                "as https://HOST/OWNER/NAME."
            )

    @classmethod
    def of_board(cls, board: Path, repository: str | None, dataset: str | None) -> "Addresses":
        """Takes the dataset, unless it is given, from the workflow that checks the board's pull requests."""
        workflow = board.resolve().parent / WORKFLOW
        if not dataset and workflow.is_file():
            variables = read_yaml(workflow).get("env")
            if isinstance(variables, dict) and variables.get("MADE_REPO"):
                dataset = f"{HUB_PREFIX}{variables['MADE_REPO']}"
        return cls(repository, dataset or None)

    @property
    def dataset_page(self) -> str | None:
        """The dataset's page on the Hub, if it is there."""
        if not (self.dataset and self.dataset.startswith(HUB_PREFIX)):
            return None
        name = self.dataset.removeprefix(HUB_PREFIX).removeprefix("datasets/").partition("@")[0]
        return f"https://huggingface.co/datasets/{name}"

    @property
    def clone_command(self) -> str:
        return shlex.join(["git", "clone", self.repository or "", "made-board"])

    @property
    def page_flags(self) -> str:
        """The flags with which `made leaderboard page` writes these addresses."""
        named = {"--repository": self.repository, "--dataset": self.dataset}
        return shlex.join(word for flag, value in named.items() if value for word in (flag, value))

    def dataset_flags(self, release: str | None = None) -> str:
        """Returns the flags that name the dataset and a release, quoted, since a stranger may have named that."""
        return shlex.join(["--dataset", self.dataset or "made", *(["--release", release] if release else [])])


@dataclass
class ReleaseView:
    """What the page shows of one release."""

    release: BoardRelease
    standings: Standings
    contenders: dict[int, Contender]  # by the model's number
    around_cutoffs: Table
    warnings: list[tuple[str, str]]  # a model's name, and the text
    caveat: str
    plots: list[ShownPlot]


def _best_first(release: BoardRelease) -> list[Entry]:
    return sorted(release.entries, key=lambda entry: -entry.results.scores.values.get(RANKED_BY, 0))


def _model_numbers(board: Board) -> dict[str, int]:
    """Numbers the models by their keys. Those that some plot marks come first, as the first marks differ most."""
    newest_first = [_best_first(release) for release in reversed(board.releases)]
    marked = [entry for entries in newest_first for entry in entries[:MAX_MARKED]]
    others = [entry for entries in newest_first for entry in entries]
    keys = dict.fromkeys(entry.declared.key for entry in marked + others)
    return {key: number for number, key in enumerate(keys)}


def _n_exposed(entry: Entry) -> int:
    """Returns how many test reports were received by the model's cut-off, so that it may have seen them."""
    before = entry.results.before_cutoff
    return before.n_reports if before else 0


def _exposure(entry: Entry) -> str:
    """Returns how many of the test reports the model may have seen: "some", "none" or "unknown"."""
    if _n_exposed(entry):
        return "some"
    return "none" if entry.results.after_cutoff else "unknown"


def _contender(entry: Entry, number: int) -> Contender:
    declared = entry.declared
    details = [text for text in (declared.paradigm, declared.size) if text]
    if _n_exposed(entry):
        details.append(f"† may have seen {_n_exposed(entry):,} of these reports")
    elif declared.cutoff is None:
        details.append("no cut-off declared")
    facts = {
        "model": number,
        "paradigm": declared.paradigm or "",
        "size": f"{declared.parameters:.0f}" if declared.parameters else "",
        "exposure": _exposure(entry),
    }
    return Contender(
        number,
        entry.name,
        " · ".join(details),
        entry.results.scores,
        link=declared.link,
        size=declared.size,
        facts=facts,
        novelty=entry.results.novelty,
        signals=signal_rows({}, entry.results.signals, None),
    )


def _caveat(best_first: list[Entry]) -> str:
    """Returns a reason to doubt the first place, if there is one."""
    leader = best_first[0]
    name = quoted(leader.name)
    if _n_exposed(leader):
        doubt = (
            f"{name} may have seen {_n_exposed(leader):,} of these reports in training: they were received by "
            f"its declared cut-off, {leader.declared.cutoff}."
        )
    elif leader.declared.cutoff is None:
        doubt = f"{name} declares no training cut-off, so it is not known whether it has seen these reports."
    else:
        return ""
    unexposed = [entry for entry in best_first if _exposure(entry) == "none"]
    if unexposed:
        doubt += f" Of the models that cannot have seen them, {quoted(unexposed[0].name)} scores highest."
    return doubt


def _release_view(release: BoardRelease, numbers: dict[str, int]) -> ReleaseView:
    entries = {numbers[entry.declared.key]: entry for entry in _best_first(release)}
    contenders = {number: _contender(entry, number) for number, entry in entries.items()}

    @cache
    def resampled(number: int, metric: str) -> np.ndarray | None:
        return entries[number].resampled(metric)

    def margin(first: Contender, second: Contender, metric: str) -> float | None:
        if not have_same_resamples(entries[first.number], entries[second.number]):
            return unpaired_margin(first.scores, second.scores, metric)
        of_first = resampled(first.number, metric)
        of_second = resampled(second.number, metric)
        if of_first is None or of_second is None:
            return None
        differences = of_first - of_second
        differences = differences[~np.isnan(differences)]
        return Z * float(differences.std(ddof=1)) if len(differences) > 1 else None

    standings = Standings(list(contenders.values()), margin, release.facts.ceilings)
    around_cutoffs = [(contender, in_one_release(entries[number])) for number, contender in contenders.items()]
    around_cutoffs.sort(key=lambda row: (row[1].after is None) + (row[1].before is None))  # those that say most first
    name = release.facts.digest[:12]
    return ReleaseView(
        release,
        standings,
        contenders,
        around_cutoffs=cutoff_table(around_cutoffs, ("jaccard", "micro_f1"), "cutoffs", release.title),
        warnings=[(entry.name, text) for entry in entries.values() for text in entry.results.warnings],
        caveat=_caveat(list(entries.values())),
        plots=[accuracy_against_uncertainty(standings, name), by_bucket(standings, name)],
    )


def _history_table(views: Sequence[ReleaseView], names: dict[int, Name], metric: Metric) -> Table:
    """Returns each model's score in each release, and its change. `names` is by the models' numbers."""
    header = [Column("Model")]
    for view in views:
        facts = view.release.facts
        ceiling = facts.ceilings.get(metric.key)
        hint = f"{facts.n_test:,} reports" if ceiling is None else f"at most {metric.format(ceiling)}"
        header.append(Column(view.release.title, hint, lower_is_better=metric.lower_is_better, style="number model"))
    header += [Column("Change", lower_is_better=True), Column("Verdict", style="text")]

    def figure(row: Contender | None) -> Figure:
        if row is None:
            return Figure(None)
        return replace(Figure.of(row.scores, metric.key), footnote="†" if row.facts["exposure"] == "some" else "")

    titles = [view.release.title for view in views]
    rows: list[list[Cell]] = []
    for number, name in names.items():
        history = [view.contenders.get(number) for view in views]
        rows.append([name, *map(figure, history), *change_over(history, titles, metric)])
    return Table(header, rows, "history", f"{metric.heading} in each release")


def leaderboard_page(board: Board, addresses: Addresses) -> str:
    """Returns a board's page as text."""
    numbers = _model_numbers(board)
    views = [_release_view(release, numbers) for release in board.releases]
    # Each model's row in each release, with None where it has no entry. The newest release's best come first.
    in_order = dict.fromkeys(number for view in reversed(views) for number in view.contenders)
    histories = {number: [view.contenders.get(number) for view in views] for number in in_order}
    entered = {numbers[history[0][1].declared.key]: history for history in board.histories().values()}
    latest = {number: contender for view in views for number, contender in view.contenders.items()}
    pooled = [(latest[number], sides) for number in in_order if (sides := over_releases(entered[number]))]
    scored = {metric.key for view in views for metric in view.standings.metrics}
    history_metrics = [METRICS[key] for key in HISTORY_METRICS if key in scored and len(views) > 1]
    titles = [release.title for release in board.releases]
    declarations = [entry.declared for release in board.releases for entry in release.entries]
    outdated = [entry for release in board.releases for entry in release.entries if entry.is_outdated]
    names = {n: Name(latest[n].name, cutoffs_described(entered[n]), latest[n].facts) for n in in_order}
    return render(
        "leaderboard.html",
        views=views,
        pooled=cutoff_table(pooled, ("jaccard",), "cutoffs-pooled", "all releases"),
        histories=[
            (metric, across_releases(histories, titles, metric), _history_table(views, names, metric))
            for metric in history_metrics
        ],
        metrics=standings_metrics(scored),
        paradigms=sorted({declared.paradigm for declared in declarations if declared.paradigm}),
        size_limits=SIZE_LIMITS if any(declared.parameters for declared in declarations) else {},
        max_marked=MAX_MARKED,
        addresses=addresses,
        n_outdated=len(outdated),
        shortcoming=shortcoming(outdated),
    )


def write_leaderboard_page(
    board_folder: StrPath, out: StrPath, *, repository: str | None = None, dataset: str | None = None
) -> Path:
    """Writes a board as one static page that works offline, as `made leaderboard page` does. It scores nothing.

    Args:
        board_folder: The board's folder, or its dataset repository on the Hub.
        out: The page. Only an unedited page of a leaderboard is replaced.
        repository: Where entries are sent: the web address of the git repository that holds MADE and `board/`.
        dataset: Where an entry's author gets the reports, such as `hf://OWNER/NAME`. It is shown, and not opened. By
            default the one that the workflow `entry.yml` beside the board names.

    Returns:
        The page's path.

    Examples:
        >>> write_leaderboard_page("board", "leaderboard.html")
    """
    LEADERBOARD_PAGE.require_replaceable(Path(out))
    board = read_board(board_folder)
    addresses = Addresses.of_board(board.folder, repository, dataset)
    if not addresses.repository:
        log.warning("The page does not say where entries are sent. Name the place with --repository URL.")
    if not addresses.dataset:
        log.warning("The page does not say where to get the reports. Name the place with --dataset hf://OWNER/NAME.")
    LEADERBOARD_PAGE.write_text(Path(out), leaderboard_page(board, addresses))
    return Path(out)
