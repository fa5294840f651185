"""Scores for groups of reports: by period, by kind of device or event, and by how new they are to the model."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from made_core.errors import InputError
from made_dataset.parsing.dates import quarter_of
from made_dataset.storage.release import Release
from made_dataset.text.likeness import NEAR_COPY
from made_metric.accuracy import f1_of, f1_terms, report_jaccard
from made_uq_metric.uncertainty import rejection_scores

from .clusters import Clusters
from .intervals import Z
from .pairing import Paired

PERIODS = ("quarter", "month")
NOVELTY = "novelty"
GROUPINGS = (*PERIODS, "product_code", "event_type", NOVELTY)
ORDERED = (*PERIODS, NOVELTY)  # the groupings whose order means something
# Each group's least cosine with the nearest training text. The last are the near-copies.
LIKENESS_GROUPS = {"under 0.3": 0.0, "0.3 to 0.5": 0.3, "0.5 to 0.8": 0.5, "0.8 or more": NEAR_COPY}
NOT_GIVEN = "(not given)"
MIN_REPORTS_FOR_INTERVAL = 20  # where near-copies count as one

Groups = Mapping[str, np.ndarray]  # the positions of each group's reports in a `Paired`


def require_grouping(by: str | None) -> None:
    if by and by not in GROUPINGS:
        raise InputError(f"--by is one of {', '.join(GROUPINGS)}, not {by!r}.")


def _positions(paired: Paired, names: Mapping[int, str]) -> dict[str, np.ndarray]:
    positions = defaultdict(list)
    for number, row in enumerate(paired.rows):
        positions[names[row.idx]].append(number)
    return {name: np.array(numbers) for name, numbers in sorted(positions.items())}


def groups_by_novelty(paired: Paired) -> Groups:
    """Groups reports by their likeness to the nearest training text. Returns no group without the training texts."""
    if paired.likeness is None:
        return {}
    numbers = np.digitize(paired.likeness, list(LIKENESS_GROUPS.values())) - 1
    groups = {name: np.flatnonzero(numbers == number) for number, name in enumerate(LIKENESS_GROUPS)}
    return {name: rows for name, rows in groups.items() if len(rows)}


def groups_by(paired: Paired, by: str) -> Groups:
    """Returns the groups of one of `GROUPINGS`: the `ORDERED` in their order, and others from the largest down."""
    require_grouping(by)
    if by == NOVELTY:
        if paired.likeness is None:
            raise InputError(
                "--by novelty needs the texts that the model was trained on. Name the dataset that has them with "
                "--dataset. `made build` makes one from files in the authors' layout."
            )
        return groups_by_novelty(paired)
    if by in PERIODS:
        dates = paired.gold.dates().items()
        return _positions(paired, {idx: quarter_of(day) if by == "quarter" else f"{day:%Y-%m}" for idx, day in dates})
    values = paired.gold.column(by)
    if not any(values.values()):
        raise InputError(f"--by {by} needs that column, and these reports lack it. Use a release from FDA's files.")
    groups = _positions(paired, {idx: value or NOT_GIVEN for idx, value in values.items()})
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


@lru_cache(maxsize=4)
def _training_product_codes(release: Release) -> frozenset[str]:
    return frozenset(filter(None, release.table("train", ["product_code"])["product_code"].unique().to_pylist()))


def groups_by_training(paired: Paired) -> Groups:
    """Groups reports as `seen` or `unseen`, by whether the training split has their product code.

    Returns no group where either side has no product codes.
    """
    codes = paired.gold.column("product_code")
    release = paired.trained_on if any(codes.values()) else None
    seen = _training_product_codes(release) if release else None
    if not seen:
        return {}
    names = {idx: "seen" if code in seen else "unseen" if code else NOT_GIVEN for idx, code in codes.items()}
    groups = _positions(paired, names)
    return {name: groups[name] for name in ("seen", "unseen", NOT_GIVEN) if name in groups}


def interval_of_mean(values: np.ndarray, clusters: Clusters, lowest: float) -> list[float] | None:
    """Returns the 95% interval of a mean, from how it changes when each cluster in turn is left out."""
    if len(clusters) < MIN_REPORTS_FOR_INTERVAL:
        return None
    means = (values.sum() - clusters.sums(values)) / (len(values) - clusters.sizes)
    half = Z * np.sqrt((len(clusters) - 1) * np.var(means))
    return [float(max(values.mean() - half, lowest)), float(min(values.mean() + half, 1))]


def group_scores(paired: Paired, groups: Groups) -> dict[str, dict[str, Any]]:
    """Returns each group's macro-F1, micro-F1, Jaccard, stable PRR, AURC and AUGRC, with the keys of `score`.

    These few follow from sums over the reports, so thousands of groups take no longer than a few seconds.
    """
    if not groups:
        return {}
    hits, sizes = f1_terms(*paired.sets)
    true = paired.sets[1].within
    jaccard = report_jaccard(*paired.sets)
    uncertainty = paired.uncertainty[1]
    found = {}
    for name, rows in groups.items():
        label_hits = hits[rows].sum(axis=0)
        label_sizes = sizes[rows].sum(axis=0)
        interval = interval_of_mean(jaccard[rows], paired.clusters.take(rows), lowest=0)
        found[name] = {
            "n_evaluated": len(rows),
            "macro_f1": {"overall": float(f1_of(label_hits, label_sizes).mean())},
            "ceilings": {"macro_f1": float((true[rows].sum(axis=0) > 0).mean())},
            "micro_f1": float(f1_of(label_hits.sum(), label_sizes.sum())),
            "jaccard": float(jaccard[rows].mean()),
            **rejection_scores(uncertainty[rows], paired.quality[rows]),
            "intervals": {"jaccard": interval} if interval else {},
        }
    return found


def group_differences(first: Paired, second: Paired, groups: Groups) -> dict[str, dict[str, Any]]:
    """Returns, for each group, two models' Jaccards on the same reports, and the paired interval of the difference."""
    before = report_jaccard(*first.sets)
    after = report_jaccard(*second.sets)
    changes = after - before
    return {
        name: {
            "n_evaluated": len(rows),
            "first": float(before[rows].mean()),
            "second": float(after[rows].mean()),
            "difference": float(changes[rows].mean()),
            "interval": interval_of_mean(changes[rows], first.clusters.take(rows), lowest=-1),
        }
        for name, rows in groups.items()
    }
