"""Scores a run, a predictions file, or a `Trainer`'s predictions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

import numpy as np
from scipy.special import expit

from made_core.errors import InputError
from made_core.files import StrPath
from made_dataset.storage.release import Release
from made_metric.accuracy import macro_f1_ceilings
from made_metric.inputs import BUCKETS

from ..model import Outputs
from ..predictions import Predictions
from ..user_input import checked_scores
from .answer_notes import answer_notes
from .breakdowns import require_report_table, write_report_table
from .gold import Gold
from .groups import PERIODS, group_scores, groups_by, groups_by_novelty, groups_by_training, require_grouping
from .intervals import Resampled
from .metrics import METRICS, metrics_for, values_of
from .pairing import Paired, Selection, load_paired, pair, short_names
from .results import SIGNAL_METRICS, Result, Scope, SignalScores
from .sample import Contributions


def metric_values(paired: Paired) -> dict[str, float]:
    """Returns every defined figure by its flat name, such as `macro_f1_tail`, without intervals, groups or signals."""
    contributions = Contributions(paired)
    masses = {key: value for key, value in contributions.coverage.items() if isinstance(value, float)}
    return values_of(contributions.sample(), metrics_for(paired.gold.buckets)) | masses


def signal_scores(paired: Paired, names: Iterable[str]) -> dict[str, SignalScores]:
    """Returns how well each of these signals puts the wrong answers after the right ones."""
    found = {}
    for name in names:
        contributions = Contributions(paired, name)
        n_reports, n_labels = contributions.n_with_uncertainty
        values = values_of(contributions.sample(), (METRICS[key] for key in SIGNAL_METRICS))
        found[name] = SignalScores(n_reports, values, {}, n_labels)
    return found


def signal_values(paired: Paired, metric: str) -> dict[str, float]:
    """Returns one of the `SIGNAL_METRICS` of each saved signal for which it is defined."""
    scores = signal_scores(paired, paired.saved_signals)
    return {name: found.values[metric] for name, found in scores.items() if metric in found.values}


def overall_result(contributions: Contributions) -> Result:
    """Returns every metric over all the reports together, without intervals, groups or signals."""
    paired = contributions.paired
    gold = paired.gold
    warnings = contributions.warnings()
    if len(paired.rows) < len(gold.references):
        warnings.append("Every score leaves out the reports without a row, which may be the hard ones.")
    return Result(
        len(paired.rows),
        values_of(contributions.sample(), metrics_for(gold.buckets)),
        {},
        scope=Scope.of(paired),
        buckets=list(dict.fromkeys([*BUCKETS, *gold.buckets])),
        ceilings=macro_f1_ceilings(contributions.gold, gold.buckets),
        coverage=contributions.coverage,
        signal=paired.signal_used,
        warnings=warnings,
    )


def _add_signal_intervals(result: Result, resampled: Resampled, count: int, seed: int) -> None:
    """Resamples each signal as the whole result was, unless it gives the same uncertainties as an earlier one."""

    def fingerprint(contributions: Contributions) -> bytes:
        return contributions.uncertainty.tobytes() + contributions.label_uncertainty.tobytes()

    known = {fingerprint(resampled.contributions): result.intervals}
    metrics = [METRICS[key] for key in SIGNAL_METRICS]
    for name, scores in (*result.signals.items(), *result.other_signals.items()):
        contributions = Contributions(resampled.contributions.paired, name)
        if fingerprint(contributions) not in known:
            known[fingerprint(contributions)] = Resampled(contributions, count, seed, metrics).scores().intervals
        intervals = known[fingerprint(contributions)]
        scores.intervals = {key: intervals[key] for key in SIGNAL_METRICS if key in intervals}


def result_and_resamples(
    paired: Paired, *, bootstrap: int = 0, seed: int = 0, by: str | None = None
) -> tuple[Result, Resampled | None]:
    """Returns a model's result, and with `bootstrap` the resamples by which it can be compared with another's."""
    groups = groups_by(paired, by) if by else {}
    contributions = Contributions(paired)
    result = overall_result(contributions)
    result.notes = answer_notes(paired.run, paired.gold.split) if paired.run else []
    result.signals = signal_scores(paired, paired.saved_signals)
    result.other_signals = signal_scores(paired, paired.other_signals)
    result.novelty = group_scores(contributions, groups_by_novelty(paired))
    result.product_codes = group_scores(contributions, groups_by_training(paired))
    result.by = by
    result.groups = group_scores(contributions, groups)
    if by in PERIODS:
        for name, rows in groups.items():
            of_period = paired.only({paired.rows[number].idx for number in rows})
            result.periods[name] = overall_result(Contributions(of_period))
            result.periods[name].signals = signal_scores(of_period, of_period.saved_signals)
    if not bootstrap:
        return result, None
    resampled = Resampled(contributions, bootstrap, seed)
    result.is_resampled = True
    result.intervals = resampled.scores().intervals
    _add_signal_intervals(result, resampled, bootstrap, seed)
    return result, resampled


def result_of(paired: Paired, *, bootstrap: int = 0, seed: int = 0, by: str | None = None) -> Result:
    """Returns what `score_paired` does, as a record."""
    return result_and_resamples(paired, bootstrap=bootstrap, seed=seed, by=by)[0]


def score_paired(paired: Paired, *, bootstrap: int = 0, seed: int = 0, by: str | None = None) -> dict[str, Any]:
    """Scores what `load_paired` returned. The keywords and the result are those of `score`."""
    return result_of(paired, bootstrap=bootstrap, seed=seed, by=by).to_dict()


def score_predictions(
    predictions: Predictions, gold: Gold, *, skip_missing: bool = False, signal: str | None = None
) -> dict[str, Any]:
    """Scores predictions in memory. The keywords are those of `load_paired`, and the result that of `score`."""
    paired = pair(predictions, gold, skip_missing)
    return score_paired(paired.judged_by(signal) if signal else paired)


def score(
    source: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 0,
    seed: int = 0,
    by: str | None = None,
    per_report: StrPath | None = None,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """Scores a run or a predictions file, as `made score` does.

    Args:
        source: A run's folder or Hub repository, or a predictions file.
        dataset: Where the gold labels are. By default `made`, else where the run was made.
        release: By default the one that the run was made on.
        bootstrap: With this many resamples, `intervals` has a 95% interval for each metric, as it has for each signal.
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


def compute_metrics(
    release: Release, thresholds: float | Sequence[float] = 0.5
) -> Callable[[Sequence[np.ndarray]], dict[str, float]]:
    """Makes a `compute_metrics` function for a classifier that is trained on `release.for_training(...)`.

    Args:
        release: Gives the labels, their buckets and their hierarchy.
        thresholds: The probability from which a label is predicted: one number, or one for each label.

    Returns:
        A function from logits and multi-hot labels to the figures of `made score`, such as `macro_f1`,
        `macro_f1_tail`, `jaccard` and `prr_stable`. Those that are undefined are left out.

    Examples:
        >>> Trainer(model, arguments, compute_metrics=compute_metrics(release), ...)
    """
    labels = release.labels
    codes = np.array(labels)
    paths = {code: term.paths for code, term in release.taxonomy.items()}
    if np.shape(thresholds) not in ((), (len(labels),)):
        raise InputError(f"`thresholds` must be one number, or one for each of the {len(labels)} labels.")

    def metrics(evaluation: Sequence[np.ndarray]) -> dict[str, float]:
        logits = evaluation[0]
        targets = evaluation[1]
        if isinstance(logits, tuple):  # with hidden states or a cache
            logits = logits[0]
        keys = range(len(targets))
        scores = checked_scores(expit(np.asarray(logits, dtype=np.float32)), "The model's output", keys, labels)
        is_gold = checked_scores(targets, "The multi-hot `labels`", keys, labels) > 0.5
        references = {key: codes[row].tolist() for key, row in zip(keys, is_gold, strict=True)}
        gold = Gold(references, labels, release.buckets, paths=paths if any(paths.values()) else None)
        outputs = Outputs.of_scores(labels, keys, scores, scores >= np.asarray(thresholds))
        return metric_values(pair(outputs.for_scoring(), gold))

    return metrics
