"""What a refresh changed, for its manifest and its summary."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ..inspection import most_common
from ..storage.release import Release
from ..storage.store import Split
from ..taxonomy import Taxonomy

LARGEST_SHIFTS = 20


def _code_counts(files: Sequence[Path], taxonomy: Taxonomy) -> Counter[str]:
    """After propagation, also of the codes outside the vocabulary."""
    sets = Counter(tuple(codes) for path in files for codes in pq.read_table(path, columns=["assigned"])[0].to_pylist())
    counts = Counter[str]()
    for assigned, reports in sets.items():
        counts.update(dict.fromkeys(taxonomy.propagate(assigned), reports))
    return counts


def changes_between(base: Release, latest: Taxonomy, test_full: Split) -> dict[str, Any]:
    old, sizes = base.taxonomy, (base.size("test_full"), test_full.reports)
    shared = [code for code in old if code in latest]
    kept_paths = Taxonomy(latest.terms | old.terms)
    before, after = (_code_counts(files, kept_paths) for files in (base.files("test_full"), test_full.files))
    shares = {label: (before[label] / sizes[0], after[label] / sizes[1]) for label in base.labels}
    moved = sorted((c for c in shares if shares[c][0] != shares[c][1]), key=lambda c: -abs(shares[c][1] - shares[c][0]))
    totals = [max(sum(counts[label] for label in base.labels), 1) for counts in (before, after)]
    return {
        "test_full_reports": {"before": sizes[0], "after": sizes[1]},
        "new_codes": sorted(set(latest) - set(old)),
        "retired_codes": [
            code for code, t in old.items() if not t.retired and (code not in latest or latest[code].retired)
        ],
        "renamed_codes": [code for code in shared if old[code].term != latest[code].term],
        "moved_codes": [code for code in shared if old[code].paths != latest[code].paths],
        "outside_vocabulary": most_common(Counter({code: n for code, n in after.items() if code not in shares})),
        # Total variation: the share of label occurrences that would have to move to make the two periods alike.
        "label_shift": sum(abs(before[label] / totals[0] - after[label] / totals[1]) for label in base.labels) / 2,
        "largest_shifts": {
            code: dict(zip(("before", "after"), shares[code], strict=True)) for code in moved[:LARGEST_SHIFTS]
        },
    }
