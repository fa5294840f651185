"""Two models on the same reports, or two signals on the same answers: their differences, with paired intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log

from .answer_notes import answer_notes
from .breakdowns import label_rows, require_report_table, write_report_table
from .groups import groups_by, require_grouping
from .intervals import MIN_CLUSTERS_OF_GROUP, Resampled, interval_of_mean, margin_of
from .metrics import METRICS, metric_of, values_of
from .pairing import Paired, Selection, load_paired, load_together, short_names
from .results import SIGNAL_METRICS, Comparison, Difference, MovedLabel, Scope, Verdict
from .sample import Contributions
from .scoring import overall_result

MOVED_LABELS = 15
# Two signals order the same answers, so these cannot be won by spoiling an answer or by leaving one out.
SIGNAL_VERDICTS = ("prr_stable", "aurc", "augrc", "auroc", "label_auroc")


@dataclass(frozen=True)
class CompareOptions:
    """The keywords that `compare` and `compare_signals` share. A bad one is refused before the work."""

    bootstrap: int = 1000
    seed: int = 0
    by: str | None = None
    per_report: StrPath | None = None

    def require_valid(self, sources: Sequence[StrPath]) -> None:
        require_grouping(self.by)
        require_report_table(self.per_report, sources)


def _differences(first: Resampled, second: Resampled) -> dict[str, Difference]:
    found = {}
    for key in filter(second.estimates.__contains__, first.estimates):
        difference = Difference(first.estimates[key], second.estimates[key], None)
        if (half := margin_of([first, second], [-1, 1], key)) is not None:
            difference.interval = (difference.difference - half, difference.difference + half)
        found[key] = difference
    return found


def _direction(key: str, difference: Difference) -> Verdict | None:
    """Says whether the second score is clearly the better or the worse one."""
    if difference.interval is None or difference.interval[0] <= 0 <= difference.interval[1]:
        return None
    return "better" if (difference.difference < 0) == metric_of(key).lower_is_better else "worse"


def _add_verdicts(differences: Mapping[str, Difference]) -> None:
    """Gives a verdict on each metric that only a better model can win."""
    in_jaccard = _direction("jaccard", differences["jaccard"])
    for key, difference in differences.items():
        verdict = _direction(key, difference) if metric_of(key).earns_verdict else None
        # Guessing more labels can raise a macro-F1, and answering less can lower a Brier score. Both cost Jaccard.
        difference.verdict = "trade-off" if verdict and in_jaccard and verdict != in_jaccard else verdict


def _jaccard_difference(first: Paired, second: Paired, rows: np.ndarray) -> Difference:
    interval = interval_of_mean(second.jaccard[rows] - first.jaccard[rows], first.clusters.take(rows), lowest=-1)
    return Difference(float(first.jaccard[rows].mean()), float(second.jaccard[rows].mean()), interval, None, len(rows))


def _moved_labels(first: Paired, second: Paired) -> list[MovedLabel]:
    moved = [
        MovedLabel(before["label"], before["term"], before["bucket"], before["test_reports"], before["f1"], after["f1"])
        for before, after in zip(label_rows(first), label_rows(second), strict=True)
        if before["f1"] != after["f1"]
    ]
    # Weighted by support, or labels with one test report would fill the list.
    moved.sort(key=lambda label: -abs(label.second - label.first) * label.test_reports**0.5)
    return moved[:MOVED_LABELS]


def comparison_of_models(loaded: Mapping[str, Paired], options: CompareOptions) -> Comparison:
    """Compares the two models that `load_together` returned."""
    first_keys, second_keys = ({row.idx for row in paired.rows} for paired in loaded.values())
    shared = first_keys & second_keys
    if not shared:
        raise InputError(f"{' and '.join(loaded)} have no report in common. Predict the same reports with both.")
    if first_keys != second_keys:
        log.warning(f"They predict different reports, and are compared on the {len(shared):,} that both have.")
    models = {name: paired.only(shared) for name, paired in loaded.items()}
    first, second = models.values()
    groups = groups_by(first, options.by) if options.by else {}
    resampled = [Resampled(Contributions(paired), options.bootstrap, options.seed) for paired in (first, second)]
    results = [overall_result(model.contributions) for model in resampled]
    comparison = Comparison(
        list(loaded),
        results[0].scope,
        _differences(*resampled),
        ceilings=results[0].ceilings,
        labels=_moved_labels(first, second),
        by=options.by,
        groups={name: _jaccard_difference(first, second, rows) for name, rows in groups.items()},
    )
    for (name, paired), result in zip(loaded.items(), results, strict=True):
        notes = answer_notes(paired.run, paired.gold.split) if paired.run else []
        comparison.notes += [f"{name}: {text}" for text in notes]
        comparison.warnings += [f"{name}: {text}" for text in result.warnings]

    # Pairing cannot undo it if a model chose the reports, by giving no row for those on which it would lose.
    choosers = [name for name, paired in loaded.items() if len(paired.rows) < len(paired.gold.references)]
    comparison.warnings += [
        f"{name}: Reports without its row are left out, so there is no verdict." for name in choosers
    ]
    if not choosers:
        _add_verdicts(comparison.differences)
        for difference in comparison.groups.values():
            difference.verdict = _direction("jaccard", difference)
    if options.per_report:
        write_report_table(models, options.per_report)
    return comparison


def _aurc_difference(signals: Sequence[Paired], rows: np.ndarray, options: CompareOptions) -> Difference | None:
    """Compares two signals within a group of reports. Returns None if one of them is on none of its reports."""
    keys = {signals[0].rows[number].idx for number in rows}
    metrics = [METRICS["aurc"]]
    parts = [Contributions(paired.only(keys)) for paired in signals]
    first, second = (values_of(part.sample(), metrics).get("aurc") for part in parts)
    if first is None or second is None:
        return None
    difference = Difference(first, second, None, n_reports=len(rows))
    if len(parts[0].paired.clusters) >= MIN_CLUSTERS_OF_GROUP:
        resampled = [Resampled(part, options.bootstrap, options.seed, metrics) for part in parts]
        difference.interval = _differences(*resampled)["aurc"].interval
        difference.verdict = _direction("aurc", difference)
    return difference


def comparison_of_signals(paired: Paired, source: StrPath, names: Sequence[str], options: CompareOptions) -> Comparison:
    """Compares two signals of what `load_paired` read from `source`."""
    if names[0] == names[1]:
        raise InputError(f"Both signals are {names[0]!r}. Name two that differ.")
    groups = groups_by(paired, options.by) if options.by else {}
    signals = [paired.judged_by(name, source) for name in names]
    metrics = [METRICS[key] for key in SIGNAL_METRICS]
    resampled = [Resampled(Contributions(judged), options.bootstrap, options.seed, metrics) for judged in signals]
    [run] = short_names([str(source)])
    comparison = Comparison(list(names), Scope.of(paired), _differences(*resampled), run=run, by=options.by)
    comparison.notes = answer_notes(paired.run, paired.gold.split) if paired.run else []
    for name, signal in zip(names, resampled, strict=True):
        n_reports, _ = signal.contributions.n_with_uncertainty
        if not signal.estimates:
            raise InputError(f"{source}: none of these reports has the signal {name!r}. Compare two that they have.")
        if n_reports < len(paired.rows):
            comparison.warnings.append(
                f"{name}: Only {n_reports:,} of the {len(paired.rows):,} reports have it. PRR leaves out the others, "
                "and the other metrics count them as the least sure."
            )
    for key, difference in comparison.differences.items():
        difference.verdict = _direction(key, difference) if key in SIGNAL_VERDICTS else None
    for name, rows in groups.items():
        if of_group := _aurc_difference(signals, rows, options):
            comparison.groups[name] = of_group
    if options.per_report:
        write_report_table(dict(zip(names, signals, strict=True)), options.per_report)
    return comparison


def compare(
    first: StrPath,
    second: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 1000,
    seed: int = 0,
    by: str | None = None,
    per_report: StrPath | None = None,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """Compares two models on the reports that both have, with paired 95% intervals.

    Args:
        first: A run's folder or Hub repository, or a predictions file.
        second: Likewise. Each difference is its score minus the first's.
        dataset: Where the gold labels are. By default `made`, else where the runs were made.
        release: By default the one that the runs were made on.
        bootstrap: The number of resamples.
        seed: For the resamples.
        by: Also compare Jaccard in each "quarter", "month", "product_code", "event_type" or "novelty", in `groups`.
        per_report: Write both models' results on each report to this CSV file.
        **selection: The keywords of `load_paired`, such as `split`, `after` and `before`.

    Returns:
        `differences` has each metric's two scores, their `difference`, its `interval` and a `verdict` on the second
        model: "better", "worse", "trade-off" where Jaccard clearly goes the other way, or None. `labels` has the labels
        whose F1 moved most.

    Examples:
        >>> compare("runs/baseline", "runs/mine")["differences"]["macro_f1"]["interval"]
    """
    options = CompareOptions(bootstrap, seed, by, per_report)
    options.require_valid([first, second])
    loaded = load_together([str(first), str(second)], dataset, release, **selection)
    return comparison_of_models(loaded, options).to_dict()


def compare_signals(
    source: StrPath,
    first: str,
    second: str,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 1000,
    seed: int = 0,
    by: str | None = None,
    per_report: StrPath | None = None,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """Compares two uncertainty signals on one model's answers, with paired 95% intervals.

    Args:
        source: A run's folder or Hub repository, or a predictions file.
        first: A saved signal, "own", "novelty", "label_count", or your own as `my_file.py:function`.
        second: Likewise. Each difference is its score minus the first's.
        dataset: Where the gold labels are. By default `made`, else where the run was made.
        release: By default the one that the run was made on.
        bootstrap: The number of resamples.
        seed: For the resamples.
        by: Also compare AURC in each "quarter", "month", "product_code", "event_type" or "novelty", in `groups`.
        per_report: Write each report's result under both signals to this CSV file.
        **selection: The keywords of `load_paired`, such as `split`, `after` and `before`.

    Returns:
        The keys of `compare`. `differences` has the metrics that both signals have, of PRR, the stable PRR, AURC,
        AUGRC, Spearman's rho and the two AUROCs. The paper's PRR and rho get no `verdict`, since a signal can gain
        in them by leaving out or rounding values.

    Examples:
        >>> compare_signals("runs/baseline", "label_count", "own")["differences"]["aurc"]["verdict"]
        'better'
    """
    options = CompareOptions(bootstrap, seed, by, per_report)
    options.require_valid([source])
    paired = load_paired(source, dataset, release, **selection)
    return comparison_of_signals(paired, source, [first, second], options).to_dict()
