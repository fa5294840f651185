"""Scores a run or a predictions file. The result has the keys of the authors' scorer, and ours."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from made_dataset.building.settings import quarter_of
from made_dataset.errors import InputError
from made_dataset.files import StrPath
from made_metric import accuracy_scores
from made_metric.accuracy import BUCKETS
from made_uq_metric.uncertainty import calibration_scores, flattery, ranking_scores

from ..predictions import Predictions
from .gold import Gold
from .intervals import intervals
from .pairing import Paired, load_paired, pair

Period = Literal["quarter", "month"]


def scores_by_signal(paired: Paired) -> dict[str, dict[str, Any]]:
    """Returns PRR and its companions for each saved signal."""
    return {name: ranking_scores(*paired.sets, *paired.uncertainty_of(name)) for name in paired.signal_names}


def _by_period(paired: Paired, by: str) -> dict[str, dict[str, Any]]:
    if by not in ("quarter", "month"):
        raise InputError(f"--by is quarter or month, not {by!r}.")
    dates = paired.gold.dates()
    periods: dict[str, set[int]] = defaultdict(set)
    for row in paired.rows:
        periods[quarter_of(dates[row.idx]) if by == "quarter" else f"{dates[row.idx]:%Y-%m}"].add(row.idx)
    return {name: score_paired(paired.only(keys)) for name, keys in sorted(periods.items())}


def score_paired(paired: Paired, *, bootstrap: int = 0, seed: int = 0, by: str | None = None) -> dict[str, Any]:
    """Scores what `load_paired` returned. The keywords and the result are those of `score`."""
    gold = paired.gold
    release = gold.release
    accuracy = accuracy_scores(*paired.sets, buckets=gold.buckets, paths=gold.paths)
    by_bucket = {name: accuracy.pop(f"macro_f1_{name}") for name in dict.fromkeys([*BUCKETS, *gold.buckets])}
    scores = {
        "n_evaluated": accuracy.pop("n_reports"),
        "n_missing": paired.n_missing,
        "n_test": gold.size,
        "release": release and release.name,
        "synthetic": bool(release and release.synthetic),
        "macro_f1": {"overall": accuracy.pop("macro_f1"), **by_bucket},
        **accuracy,
        **ranking_scores(*paired.sets, *paired.uncertainty),
        **calibration_scores(*paired.sets, paired.scores, gold.buckets),
        "signal": paired.signal or (paired.run and paired.run.info.get("signal")),
        "signals": scores_by_signal(paired),
    }
    scores["warnings"] = flattery(scores, len(paired.rows), len(paired.sets[0].rows))
    if len(paired.rows) < len(gold.references):
        scores["warnings"].append("Every score leaves out the reports without a row, which may be the hard ones.")
    if bootstrap:
        scores["intervals"] = intervals(paired, bootstrap, seed)
    if by:
        scores["periods"] = _by_period(paired, by)
    return scores


def numbers_of(scores: Mapping[str, Any]) -> dict[str, float]:
    """Returns the defined figures of a result of `score`, by flat names such as `macro_f1_tail`, without the counts."""
    by_bucket = {f"macro_f1_{name}".removesuffix("_overall"): value for name, value in scores["macro_f1"].items()}
    return {name: value for name, value in {**scores, **by_bucket}.items() if isinstance(value, float)}


def score_predictions(
    predictions: Predictions, gold: Gold, *, skip_missing: bool = False, signal: str | None = None
) -> dict[str, Any]:
    """Scores predictions that are in memory. The result is that of `score`."""
    return score_paired(pair(predictions, gold, skip_missing, signal))


def score(
    source: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 0,
    seed: int = 0,
    by: Period | None = None,
    **selection: Any,
) -> dict[str, Any]:
    """Scores a run or a predictions file, as `made score` does.

    Args:
        source: A run's folder or Hub repository, or a predictions file.
        dataset: Where the gold labels are. By default `made`, else where the run was made.
        release: By default the one that the run was made on.
        bootstrap: With this many resamples, `intervals` has a 95% interval for each metric.
        seed: For the resamples.
        by: Also score each quarter or month, in `periods`.
        **selection: The keywords of `load_paired`.

    Returns:
        The keys of the authors' scorer, and ours. What is undefined is None.

    Example:
        >>> score("runs/baseline", bootstrap=1000)["macro_f1"]["overall"]
    """
    return score_paired(load_paired(source, dataset, release, **selection), bootstrap=bootstrap, seed=seed, by=by)
