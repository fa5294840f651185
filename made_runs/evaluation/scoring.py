"""Scores a run or a predictions file. The result has the keys of the authors' scorer, and ours."""

from collections.abc import Mapping
from typing import Any, Literal

from made_core.files import StrPath
from made_metric import accuracy_scores
from made_metric.accuracy import macro_f1_ceilings
from made_metric.inputs import BUCKETS
from made_uq_metric.uncertainty import calibration_scores, flattery, precision_scores, ranking_scores

from ..predictions import Predictions
from .answer_notes import answer_notes
from .gold import Gold
from .groups import PERIODS, group_scores, groups_by, groups_by_novelty, groups_by_training, require_grouping
from .intervals import intervals
from .metrics import METRICS, Metric
from .pairing import Paired, load_paired, pair, require_signal, short_names
from .report_table import require_report_table, write_report_table
from .signal_table import other_signals

Period = Literal["quarter", "month"]


def scores_by_signal(paired: Paired) -> dict[str, dict[str, Any]]:
    """Returns PRR and its companions for each saved signal."""
    return {name: ranking_scores(*paired.sets, *paired.uncertainty_of(name)) for name in paired.signal_names}


def metrics_of(paired: Paired) -> dict[str, Any]:
    """Returns every metric over all the reports together: the result of `score`, without intervals or groups."""
    gold = paired.gold
    release = gold.release
    accuracy = accuracy_scores(*paired.sets, buckets=gold.buckets, paths=gold.paths)
    by_bucket = {name: accuracy.pop(f"macro_f1_{name}") for name in dict.fromkeys([*BUCKETS, *gold.buckets])}
    scores = {
        "n_evaluated": accuracy.pop("n_reports"),
        "n_missing": paired.n_missing,
        "n_test": gold.size,
        "split": gold.split,
        "selection": list(gold.selection),
        "release": release and release.name,
        "synthetic": bool(release and release.synthetic),
        "macro_f1": {"overall": accuracy.pop("macro_f1"), **by_bucket},
        "ceilings": macro_f1_ceilings(paired.sets[1], gold.buckets),
        **accuracy,
        **paired.ranking,
        **calibration_scores(*paired.sets, paired.scores, gold.buckets),
        **precision_scores(*paired.sets, paired.scores),
        "signal": paired.signal_used,
        "signals": scores_by_signal(paired),
    }
    scores["warnings"] = flattery(scores, len(paired.rows), len(paired.sets[0].rows))
    if len(paired.rows) < len(gold.references):
        scores["warnings"].append("Every score leaves out the reports without a row, which may be the hard ones.")
    return scores


def score_paired(paired: Paired, *, bootstrap: int = 0, seed: int = 0, by: str | None = None) -> dict[str, Any]:
    """Scores what `load_paired` returned. The keywords and the result are those of `score`."""
    groups = groups_by(paired, by) if by else {}
    scores = metrics_of(paired)
    scores["notes"] = answer_notes(paired.run, paired.gold.split) if paired.run else []
    scores["other_signals"] = other_signals(paired)
    scores["novelty"] = group_scores(paired, groups_by_novelty(paired))
    scores["product_codes"] = group_scores(paired, groups_by_training(paired))
    scores["warnings"] = scores.pop("warnings")  # a saved result is known by its last key
    if bootstrap:
        scores["intervals"] = intervals(paired, bootstrap, seed)
    if by:
        scores["by"] = by
        scores["groups"] = group_scores(paired, groups)
    if by in PERIODS:
        keys = {name: {paired.rows[number].idx for number in rows} for name, rows in groups.items()}
        scores["periods"] = {name: metrics_of(paired.only(keys[name])) for name in groups}
    return scores


def flat(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Returns scores with flat keys, such as `macro_f1_tail`, in place of the authors' nested `macro_f1`."""
    by_bucket = {f"macro_f1_{name}".removesuffix("_overall"): value for name, value in scores["macro_f1"].items()}
    return {**scores, **by_bucket}


def numbers_of(scores: Mapping[str, Any]) -> dict[str, float]:
    """Returns the defined figures of a result of `score`, by flat names such as `macro_f1_tail`, without the counts."""
    return {name: value for name, value in flat(scores).items() if isinstance(value, float)}


def score_predictions(
    predictions: Predictions, gold: Gold, *, skip_missing: bool = False, signal: str | None = None
) -> dict[str, Any]:
    """Scores predictions that are in memory. The result is that of `score`."""
    if signal:
        require_signal(predictions, signal, "The predictions have")
    return score_paired(pair(predictions, gold, skip_missing, signal))


def score(
    source: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 0,
    seed: int = 0,
    by: str | None = None,
    per_report: StrPath | None = None,
    **selection: Any,
) -> dict[str, Any]:
    """Scores a run or a predictions file, as `made score` does.

    Args:
        source: A run's folder or Hub repository, or a predictions file.
        dataset: Where the gold labels are. By default `made`, else where the run was made.
        release: By default the one that the run was made on.
        bootstrap: With this many resamples, `intervals` has a 95% interval for each metric.
        seed: For the resamples.
        by: Also score each "quarter", "month", "product_code", "event_type" or "novelty", in `groups`. `periods` has
            all the metrics of each quarter or month.
        per_report: Write each report's result to this CSV file.
        **selection: The keywords of `load_paired`, such as `split`, `after` and `before`.

    Returns:
        The keys of the authors' scorer, and ours. What is undefined is None. `product_codes` has the reports whose
        product code is `seen` in training apart from the `unseen`, and `novelty` has them by their likeness to the
        training texts. `ceilings` has the most that each macro-F1 can be. `signals` judges each saved signal, and
        `other_signals` the run's own uncertainty and two signals that need no model. `notes` counts a generative
        model's failed answers.

    Examples:
        >>> score("runs/baseline", bootstrap=1000)["macro_f1"]["overall"]
    """
    require_grouping(by)
    require_report_table(per_report, [source])
    paired = load_paired(source, dataset, release, **selection)
    scores = score_paired(paired, bootstrap=bootstrap, seed=seed, by=by)
    if per_report:
        write_report_table({short_names([str(source)])[0]: paired}, per_report)
    return scores


def metric_values(paired: Paired) -> dict[str, float]:
    """Returns every defined figure by its flat name, such as `macro_f1_tail`."""
    return numbers_of(metrics_of(paired))


def signal_values(paired: Paired, metric: str) -> dict[str, float]:
    """Returns one metric of each saved signal for which it is defined."""
    return {name: found[metric] for name, found in scores_by_signal(paired).items() if found[metric] is not None}


def card_values(scores: Mapping[str, Any]) -> dict[Metric, float]:
    """Returns the figures of a result of `score` that a model's card lists."""
    values = numbers_of(scores)
    keys = ("macro_f1", "micro_f1", "jaccard", "prr", "prr_stable", "spearman", "ece_plus")
    return {METRICS[key]: values[key] for key in keys if key in values}
