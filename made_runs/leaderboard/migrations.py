"""The earlier formats of an entry. No other module knows how they differ from today's.

Version 1 resampled single reports, so its intervals are too narrow where reports are near-copies. It has no details,
and its rows have no sums by bucket.

Reading an entry cannot bring its figures up to date, since that takes its release: `rescore_board` does. Until then
it is verified by the method that scored it.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from made_core.files import digest_of
from made_core.stored import as_typed

from ..evaluation.gold import Gold
from ..evaluation.intervals import macro_f1_jackknife
from ..evaluation.near_copies import Clusters
from ..evaluation.sample import Contributions
from .records import RANKED_METRICS, Entry, Results
from .rows import Row
from .scoring import EntryScorer


def checksum_of(stored: Mapping[str, Any]) -> str:
    """Covers an entry's results and what they follow from. A paradigm, a size or a link may be corrected by hand."""
    covered = [stored["release"], stored["predictions"], stored["declared"].get("cutoff"), stored["results"]]
    version = stored["format_version"]
    return digest_of(covered if version == 1 else [*covered, version])


def upgrade_entry(stored: Mapping[str, Any], path: Path) -> tuple[Entry, bool]:
    """Returns the entry that a file of any version holds, and whether that file matches its checksum."""
    entry = as_typed(stored, Entry, path)
    return entry, entry.checksum == checksum_of(stored)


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
    return _Version1Scorer(gold) if entry.format_version == 1 else EntryScorer(gold)


def have_same_resamples(first: Entry, second: Entry) -> bool:
    """Whether two entries of one release can be paired by their stored resamples."""
    return (first.format_version == 1) == (second.format_version == 1)
