"""Writes a board's page: each release's standings, and each model across releases and around its cut-off."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from made_core.files import StrPath
from made_core.progress import log
from made_runs.evaluation.intervals import Z
from made_runs.evaluation.signal_table import signal_rows
from made_runs.leaderboard import Board, BoardRelease, Entry, read_board
from made_runs.outputs import LEADERBOARD_PAGE

from .cutoffs import AroundCutoff, cutoffs_described, in_one_release, over_releases
from .entering import Addresses
from .findings import quoted
from .history import change_over
from .key import METRICS, metrics_among
from .leaderboard_plots import MAX_MARKED, accuracy_against_uncertainty, across_releases, by_bucket
from .rendering import ShownPlot, render
from .standings import RANKED_BY, UNCERTAINTY_JUDGED_BY, Contender, Standings, half_width

# Jaccard comes first, since Macro-F1 also moves with the size of the test set.
HISTORY_METRICS = ("jaccard", "macro_f1", UNCERTAINTY_JUDGED_BY)
SIZE_LIMITS = {"100M": 1e8, "1B": 1e9, "10B": 1e10, "100B": 1e11}


@dataclass
class ReleaseView:
    """What the page shows of one release."""

    release: BoardRelease
    standings: Standings
    contenders: dict[int, Contender]  # by the model's number
    around_cutoffs: list[tuple[Contender, AroundCutoff]]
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
    scores = entry.results.scores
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
        scores.values,
        scores.intervals,
        link=declared.link,
        size=declared.size,
        facts=facts,
        novelty=entry.results.novelty,
        signals=signal_rows({"signals": {}, "other_signals": entry.results.signals}),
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
        if entries[first.number].format_version != entries[second.number].format_version:
            # They have different resamples, so nothing can be paired.
            halves = [half for contender in (first, second) if (half := half_width(contender, metric)) is not None]
            return math.hypot(*halves) if len(halves) == 2 else None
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
        around_cutoffs=around_cutoffs,
        warnings=[(entry.name, text) for entry in entries.values() for text in entry.results.warnings],
        caveat=_caveat(list(entries.values())),
        plots=[accuracy_against_uncertainty(standings, name), by_bucket(standings, name)],
    )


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
    return render(
        "leaderboard.html",
        views=views,
        histories=histories,
        latest=latest,
        change=lambda history, metric: change_over(history, titles, metric),
        cutoffs={number: cutoffs_described(history) for number, history in entered.items()},
        pooled=pooled,
        history_plots=[(metric, across_releases(histories, titles, metric)) for metric in history_metrics],
        metrics=metrics_among(scored),
        paradigms=sorted({declared.paradigm for declared in declarations if declared.paradigm}),
        size_limits=SIZE_LIMITS if any(declared.parameters for declared in declarations) else {},
        max_marked=MAX_MARKED,
        addresses=addresses,
        n_outdated=sum(entry.is_outdated for release in board.releases for entry in release.entries),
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
