"""Fills in the report page."""

from collections import Counter
from collections.abc import Sequence

from made_dataset.storage.release import Release
from made_metric import align
from made_metric.accuracy import macro_f1_ceilings
from made_runs.evaluation.intervals import ResampledRun, margin_of
from made_runs.evaluation.metrics import METRICS
from made_runs.evaluation.signal_table import signal_rows
from made_runs.leaderboard import Scores

from ..paper import is_paper_test_set
from ..summary.tables import Table
from .entries import Entry, legend_names, partial_runs, scored_reports
from .findings import listed
from .plots import Plot, plots_for, with_same_points
from .rendering import ShownPlot, drawing, render
from .standings import Contender, Standings

MISTAKES = 10


def _part_of(count: int, total: int) -> str:
    return f"{count:,}" if count == total else f"{count:,} of {total:,}"


def _contender(number: int, entry: Entry, n_reports: int) -> Contender:
    """Returns a run's row. It is ranked only if it predicts all `n_reports` that the page covers."""
    answered = entry.n_answered
    details = entry.paradigm
    if answered < n_reports:
        details += f", partial: {_part_of(answered, n_reports)} reports"
        if len(entry.paired.rows) > answered:
            details += ", the rest counted as empty"
    return Contender(
        number,
        entry.name,
        details,
        {key: entry.scores.get(key) for key in METRICS},
        entry.scores.get("intervals", {}),
        is_ranked=answered == n_reports,
        novelty={name: Scores.of_group(found) for name, found in entry.scores["novelty"].items()},
        signals=signal_rows(entry.scores),
    )


def _shown(plot: Plot, entries: list[Entry], names: Sequence[str]) -> ShownPlot:
    """Draws a plot, and says which runs are not in it and which lie on each other."""
    by_run = [plot.points(entry) for entry in entries]
    drawn = [number for number, rows in enumerate(by_run) if rows]
    absent: dict[str, list[str]] = {}
    for number, entry in enumerate(entries):
        if number not in drawn:
            absent.setdefault(plot.why_absent(entry), []).append(entry.name)
    notes = [f"Not drawn, {reason}: {listed(left_out, len(entries))}." for reason, left_out in absent.items()]
    if plot.has_lines:
        for numbers in with_same_points(by_run):
            if len(numbers) > 1:
                notes.append(f"{listed([entries[number].name for number in numbers])} have the same curve.")
    element = drawing(lambda axes: plot.draw(axes, entries), plot.name) if drawn else None
    legend = [(number, names[number]) for number in drawn]
    return ShownPlot(plot.name, plot.title, plot.caption, element, legend, notes, plot.has_lines)


def report_page(
    entries: list[Entry], release: Release, tables: Sequence[Table], resampled: Sequence[ResampledRun]
) -> str:
    """Returns the page. `resampled` has an item for each entry, or none if no intervals were asked for."""
    gold = entries[0].paired.gold
    references = scored_reports(entries)
    label_counts = Counter(code for codes in references.values() for code in codes)
    true_labels = list(references.values())
    ceilings = macro_f1_ceilings(align(true_labels, true_labels, gold.labels)[1], gold.buckets)
    contenders = [_contender(number, entry, len(references)) for number, entry in enumerate(entries)]

    def margin(first: Contender, second: Contender, metric: str) -> float | None:
        return margin_of([resampled[first.number], resampled[second.number]], [1, -1], metric) if resampled else None

    names = legend_names(entries)
    texts = gold.column("text")
    return render(
        "report.html",
        release=release,
        gold=gold,
        reports=_part_of(len(references), gold.size),
        entries=entries,
        standings=Standings(contenders, margin, ceilings),
        partial=partial_runs(entries),
        is_capped=len(references) < gold.size and not gold.selection,
        warnings=[(entry.name, text) for entry in entries for text in entry.scores["notes"] + entry.scores["warnings"]],
        label_counts=label_counts,
        is_paper_test_set=is_paper_test_set(release, entries[0].scores) and len(references) == gold.size,
        plots=[_shown(plot, entries, names) for plot in plots_for(entries)],
        tables=[table for table in tables if table.rows],
        mistakes=[entry.mistakes(texts, release.taxonomy, MISTAKES) for entry in entries],
        has_intervals=any(contender.intervals for contender in contenders),
    )
