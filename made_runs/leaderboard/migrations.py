"""The earlier formats of an entry. No other module knows how they differ from today's.

Version 1 resampled single reports, so its intervals are too narrow where reports are near-copies. It has no details,
and its rows have no sums by bucket. Version 2 has no intervals for its signals, whose figures are plain dicts.

Reading an entry cannot bring its figures up to date, since that takes its release: `rescore_board` does. Until then
it is verified by the method that scored it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from made_core.files import digest_of
from made_core.stored import as_typed, naming_damage

from ..evaluation.gold import Gold
from ..evaluation.intervals import macro_f1_jackknife
from ..evaluation.metrics import METRICS, values_of
from ..evaluation.near_copies import Clusters
from ..evaluation.results import Scores
from ..evaluation.sample import Contributions
from .records import RANKED_METRICS, SIGNAL_FIGURES, Entry, Results
from .rows import Row
from .scoring import EntryScorer


def checksum_of(stored: Mapping[str, Any]) -> str:
    """Covers an entry's results and what they follow from. A paradigm, a size or a link may be corrected by hand."""
    covered = [stored["release"], stored["predictions"], stored["declared"].get("cutoff"), stored["results"]]
    version = stored["format_version"]
    return digest_of(covered if version == 1 else [*covered, version])


def _as_scores(figures: Mapping[str, float]) -> dict[str, object]:
    values = {key: value for key, value in figures.items() if key != "prr_n_samples"}
    return {"n_reports": round(figures["prr_n_samples"]), "values": values, "intervals": {}}


def upgrade_entry(stored: Mapping[str, Any], path: Path) -> tuple[Entry, bool]:
    """Returns the entry that a file of any version holds, and whether that file matches its checksum."""
    content = stored
    if stored["format_version"] == 2:
        with naming_damage(path):
            signals = {name: _as_scores(figures) for name, figures in stored["results"].get("signals", {}).items()}
            content = {**stored, "results": stored["results"] | {"signals": signals}}
    entry = as_typed(content, Entry, path)
    return entry, entry.checksum == checksum_of(stored)


class _Version2Scorer(EntryScorer):
    def signal_scores(self, contributions: Contributions) -> Scores:
        values = values_of(contributions.sample(), (METRICS[key] for key in SIGNAL_FIGURES))
        return Scores(contributions.n_with_uncertainty[0], values, {})


class _Version1Scorer(EntryScorer):
    def contributions(self, rows: Sequence[Row]) -> Contributions:
        contributions = super().contributions(rows)
        contributions.paired.clusters = Clusters.of_singles(len(rows))
        if sums := contributions.score_sums:  # its warning of inflated scores left out the reports without any
            sums.totals[""] -= contributions.predicted.within[~sums.has_scores].sum()
        return contributions

    def jackknife(self, contributions: Contributions, keys: Collection[str]) -> dict[str, np.ndarray]:
        return macro_f1_jackknife(contributions, contributions.paired.clusters)

    def stretch(self, clusters: Clusters) -> float:
        return 1.0

    def metric_keys(self) -> list[str]:
        return list(RANKED_METRICS)

    def add_details(self, results: Results, contributions: Contributions) -> None:
        pass


def scorer_of(entry: Entry, gold: Gold) -> EntryScorer:
    """Returns what gives the results that an entry should state."""
    return {1: _Version1Scorer, 2: _Version2Scorer}.get(entry.format_version, EntryScorer)(gold)


def shortcoming(entries: Iterable[Entry]) -> str:
    """Says what is worst about some outdated entries."""
    if any(entry.format_version == 1 for entry in entries):
        return "It took near-copies for independent reports, so their intervals are too narrow, and they lack details."
    return "Their signals have no intervals."


def have_same_resamples(first: Entry, second: Entry) -> bool:
    """Whether two entries of one release can be paired by their stored resamples."""
    return (first.format_version == 1) == (second.format_version == 1)
