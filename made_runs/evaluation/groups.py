"""Scores for groups of reports: by period, by kind of device or event, and by how new they are to the model."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from made_core.errors import InputError
from made_dataset.parsing.dates import quarter_of
from made_dataset.storage.release import Release
from made_dataset.text.likeness import NEAR_COPY

from .intervals import interval_of_mean
from .metrics import METRICS, values_of
from .pairing import NOVELTY, Paired
from .results import GROUP_METRICS, GroupScores
from .sample import Contributions

PERIODS = ("quarter", "month")
GROUPINGS = (*PERIODS, "product_code", "event_type", NOVELTY)
# Each group's least cosine with the nearest training text. The last are the near-copies.
LIKENESS_GROUPS = {"under 0.3": 0.0, "0.3 to 0.5": 0.3, "0.5 to 0.8": 0.5, "0.8 or more": NEAR_COPY}
NOT_GIVEN = "(not given)"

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
    """Returns the groups of one of `GROUPINGS`. Periods and likeness are in order, and others largest first."""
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


def group_scores(contributions: Contributions, groups: Groups) -> dict[str, GroupScores]:
    """Scores each group on `GROUP_METRICS`. Only Jaccard gets an interval, so that thousands of groups take seconds."""
    paired = contributions.paired
    metrics = [METRICS[key] for key in GROUP_METRICS]
    found = {}
    for name, rows in groups.items():
        sample = contributions.sample(rows)
        interval = interval_of_mean(sample.jaccard, paired.clusters.take(rows), lowest=0)
        intervals = {"jaccard": interval} if interval else {}
        ceiling = float((sample.label_counts.true > 0).mean())
        found[name] = GroupScores(len(rows), values_of(sample, metrics), intervals, ceiling)
    return found
