"""PRR, Spearman's rho and ECE+ as the MADE paper defines them, and companions that are harder to flatter."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from made_metric.inputs import BUCKETS, LabelInput, LabelSets, align, bucket_columns, mean_or_none, report_jaccard

from .confidence import LabelValues, ValueInput, require_probabilities, resolve
from .reliability import PER_TRUE_LABEL, reliability

# Two areas closer than this differ by rounding alone.
ROUNDING = 1e-12
INFLATED = 1.5
INFLATED_BUCKET = 2  # more, since a bucket's few true labels vary by chance
WRONG_BELOW = 0.5  # a report with a lower Jaccard is more wrong than right
TOP_K = (1, 3, 5)
_BATCH = 1024
_COVERAGES = np.linspace(1, 0, 20)[:-1][::-1]  # the shares of the reports that the paper's PRR keeps


def _ratio(model: float, oracle: float, random: float) -> float | None:
    return (model - random) / (oracle - random) if abs(oracle - random) > ROUNDING else None


def _running_mean(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


@lru_cache(maxsize=128)
def _shuffle(size: int) -> np.ndarray:
    """The paper's random order is one shuffle with this seed."""
    return np.random.RandomState(42).permutation(size).astype(np.min_scalar_type(size))


def prr_of_ranks(ranks: np.ndarray, quality: np.ndarray) -> float | None:
    """Returns `prr` from any numbers that order the reports as their uncertainties do. Small integers sort fastest."""
    if len(quality) == 0:
        return None
    kept = np.ceil(_COVERAGES * len(quality)).astype(int)
    orders = [
        quality[np.argsort(ranks, kind="stable")],
        np.sort(quality)[::-1],
        quality[np.argsort(ranks[_shuffle(len(ranks))], kind="stable")],
    ]
    model, oracle, random = np.trapezoid(np.cumsum(orders, axis=1)[:, kept - 1] / kept, _COVERAGES).tolist()
    return _ratio(model, oracle, random)


def prr(uncertainty: np.ndarray, quality: np.ndarray) -> float | None:
    """Returns the paper's prediction rejection ratio: 0 for a random order of rejection, and 1 for the best one.

    Args:
        uncertainty: A number for each report. Reports with NaN are left out.
        quality: Each report's Jaccard.
    """
    uncertainty = np.asarray(uncertainty, dtype=float)
    known = ~np.isnan(uncertainty)
    return prr_of_ranks(uncertainty[known], np.asarray(quality, dtype=float)[known])


def curve_of_ties(sizes: np.ndarray, qualities: np.ndarray) -> np.ndarray:
    """`rejection_curve`, from the number of reports and their summed quality at each uncertainty, lowest first."""
    return _running_mean(np.repeat(qualities / np.maximum(sizes, 1), sizes))


def rejection_curve(uncertainty: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """Mean quality of the 1, 2, ... n most certain reports, averaged over the orders of ties. NaN is least certain."""
    _, group, sizes = np.unique(uncertainty, return_inverse=True, return_counts=True)
    return curve_of_ties(sizes, np.bincount(group, quality))


def curve_scores(curve: np.ndarray, oracle: np.ndarray) -> dict[str, float | None]:
    """Returns `prr_stable`, `aurc` and `augrc` from a model's rejection curve and that of the best order."""
    coverage = np.arange(1, len(curve) + 1) / len(curve)
    return {
        "prr_stable": _ratio(float(curve.mean()), float(oracle.mean()), float(curve[-1])),
        "aurc": 1 - float(curve.mean()),
        "augrc": float(((1 - curve) * coverage).mean()),
    }


def rejection_scores(uncertainty: np.ndarray, quality: np.ndarray) -> dict[str, float | None]:
    """Returns `prr_stable`, `aurc` and `augrc`, which are None if no report has an uncertainty."""
    uncertainty = np.asarray(uncertainty, dtype=float)
    quality = np.asarray(quality, dtype=float)
    if np.isnan(uncertainty).all():
        return dict.fromkeys(("prr_stable", "aurc", "augrc"))
    return curve_scores(rejection_curve(uncertainty, quality), rejection_curve(-quality, quality))


def prr_stable(uncertainty: np.ndarray, quality: np.ndarray) -> float | None:
    """Returns PRR over every report and every coverage, against the exact expectation of a random order."""
    return rejection_scores(uncertainty, quality)["prr_stable"]


def aurc(uncertainty: np.ndarray, quality: np.ndarray) -> float | None:
    """Returns the area under the risk-coverage curve, with risk 1 - quality. A worse answer cannot lower it."""
    return rejection_scores(uncertainty, quality)["aurc"]


def augrc(uncertainty: np.ndarray, quality: np.ndarray) -> float | None:
    """Returns the area under the generalized risk-coverage curve. A worse answer cannot lower it.

    At each coverage, the errors of the reports that are kept are divided by all reports, and not by the kept. So the
    few surest reports weigh less than in `aurc`.
    """
    return rejection_scores(uncertainty, quality)["augrc"]


def _ranks(values: np.ndarray) -> np.ndarray:
    # scipy.stats has this too, but importing it takes longer than scoring a test set.
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def spearman(uncertainty: np.ndarray, correct: np.ndarray) -> float | None:
    """Returns the rank correlation of uncertainty with correctness, or None if one is constant. Negative is good."""
    ranks = [_ranks(np.asarray(side)) for side in (uncertainty, correct)]
    if len(ranks[0]) < 2 or any(np.ptp(side) == 0 for side in ranks):
        return None
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])


def spearman_of_ties(sizes: np.ndarray, right: np.ndarray) -> float | None:
    """`spearman`, from the number of answers and of right ones at each uncertainty, lowest first."""
    total = sizes.sum()
    centred_ranks = np.cumsum(sizes) - (sizes + total) / 2
    n_right = right.sum()
    spread = (sizes @ centred_ranks**2) * n_right * (total - n_right) / max(total, 1)
    return float(right @ centred_ranks / np.sqrt(spread)) if spread > 0 else None


def auroc_of_ties(sizes: np.ndarray, right: np.ndarray) -> float | None:
    """`auroc`, from the number of answers and of right ones at each uncertainty, lowest first."""
    wrong = sizes - right
    pairs = wrong.sum() * right.sum()
    return float(wrong @ (np.cumsum(right) - right / 2) / pairs) if pairs else None


def auroc(uncertainty: np.ndarray, is_wrong: np.ndarray) -> float | None:
    """Returns the chance that a wrong answer is more uncertain than a right one.

    A tie counts half, and NaN is the least certain.
    """
    uncertainty = np.asarray(uncertainty, dtype=float)
    if np.isnan(uncertainty).all():
        return None
    _, ranks, sizes = np.unique(uncertainty, return_inverse=True, return_counts=True)
    return auroc_of_ties(sizes, np.bincount(ranks, ~np.asarray(is_wrong, dtype=bool)))


def report_precisions(scores: LabelValues, predicted: LabelSets, gold: LabelSets) -> dict[str, np.ndarray]:
    """For each k of `TOP_K`, each report's share of gold labels among its k best scores.

    A tie counts as its mean over all orders. A label without a score is not ranked, and a place that stays empty is
    a miss. A report with no scores at all ranks its predictions alike.
    """
    precisions = {k: np.zeros(gold.n_reports) for k in TOP_K}
    for start in range(0, gold.n_reports if gold.n_labels else 0, _BATCH):
        batch = slice(start, start + _BATCH)
        values = np.fmax(scores.matrix[batch], -1, dtype=float)  # -1 where there is no score
        bare = ~scores.given[batch]
        if bare.any():
            values[bare] = np.where(predicted.within[batch].toarray()[bare], 1, -1)
        depth = min(max(TOP_K), gold.n_labels)
        best = np.sort(np.partition(values, -depth, axis=1)[:, -depth:], axis=1)[:, ::-1]
        rows, columns = gold.within[batch].nonzero()
        of_gold = values[rows, columns]
        for k in TOP_K:
            cutoff = best[:, min(k, depth) - 1, None]
            places_left = k - (best > cutoff).sum(axis=1)
            chance_if_tied = np.minimum(places_left / np.count_nonzero(values == cutoff, axis=1), 1)
            is_tied = (of_gold == cutoff[rows, 0]) & (of_gold >= 0)
            hits = np.where(is_tied, chance_if_tied[rows], of_gold > cutoff[rows, 0])
            precisions[k][batch] = np.bincount(rows, hits, minlength=len(values)) / k
    return {f"precision_at_{k}": values for k, values in precisions.items()}


def _precision_scores(predicted: LabelSets, gold: LabelSets, scores: LabelValues) -> dict[str, float | None]:
    """Precision at k: the mean of `report_precisions`. None where no report has scores."""
    if not scores.given.any():
        return {f"precision_at_{k}": None for k in TOP_K}
    return {name: float(values.mean()) for name, values in report_precisions(scores, predicted, gold).items()}


def positive_scores(scores: LabelValues, gold: LabelSets) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Reports by labels, for the reports with scores: the score of each positive, absent being 0, and the positives."""
    rows, columns = gold.within.nonzero()
    places = (rows[scores.given[rows]], columns[scores.given[rows]])
    shape = gold.within.shape
    values = np.nan_to_num(scores.matrix[places]).astype(float)
    return sparse.csr_array((values, places), shape), sparse.csr_array((np.ones(len(values)), places), shape)


def label_ece_plus(scores: LabelValues, gold: LabelSets) -> np.ndarray:
    """For each label, 1 - its mean score on its positives; NaN without positives."""
    totals, positives = (matrix.sum(axis=0) for matrix in positive_scores(scores, gold))
    return np.where(positives > 0, 1 - totals / np.maximum(positives, 1), np.nan)


def ece_plus(scores: LabelValues, gold: LabelSets) -> float | None:
    """Returns the paper's calibration error: 1 - a label's mean score on its positives, averaged over the labels."""
    errors = label_ece_plus(scores, gold)
    return mean_or_none(errors[~np.isnan(errors)])


def entry_is_correct(predicted: LabelSets, gold: LabelSets) -> np.ndarray:
    """Whether each predicted entry is a gold label. A code outside the vocabulary is wrong."""
    width = len(gold.codes)
    in_gold = np.isin(predicted.rows * width + predicted.columns, gold.rows * width + gold.columns)
    return in_gold & (predicted.columns < predicted.n_labels)


def _ranking_scores(
    predicted: LabelSets, gold: LabelSets, of_entry: np.ndarray, of_report: np.ndarray
) -> dict[str, float | None]:
    """How well uncertainties put the wrong after the right."""
    quality = report_jaccard(predicted, gold, within=True, empty=1.0)
    known = ~np.isnan(of_entry)
    is_correct = entry_is_correct(predicted, gold) if known.any() else known
    return {
        "prr": prr(of_report, quality),
        **rejection_scores(of_report, quality),
        "prr_n_samples": int((~np.isnan(of_report)).sum()),
        "spearman": spearman(of_entry[known], is_correct[known]),
        "spearman_n_pairs": int(known.sum()),
        "auroc": auroc(of_report, quality < WRONG_BELOW),
        "label_auroc": auroc(of_entry, ~is_correct),
    }


def _calibration_scores(
    predicted: LabelSets, gold: LabelSets, scores: LabelValues, buckets: Mapping[str, Sequence[str]] | None = None
) -> dict[str, float | None]:
    """How well scores are probabilities. `score_mass` is their sum over the number of true labels, ideally 1."""
    groups = bucket_columns(buckets, gold)
    errors = label_ece_plus(scores, gold)
    by_group = {f"ece_plus{suffix}": errors[columns] for suffix, columns in groups.items()}
    undefined = dict.fromkeys(["brier", "ece", *(name + suffix for name in PER_TRUE_LABEL for suffix in groups)])
    return {
        **{name: mean_or_none(own[~np.isnan(own)]) for name, own in by_group.items()},
        "ece_plus_n_labels": int((~np.isnan(errors)).sum()),
        "ece_plus_n_samples": int(scores.given.sum()),
        **(reliability(scores, predicted, gold, buckets).figures() if scores.given.any() else undefined),
    }


def flattery(scores: Mapping[str, float | None], n_reports: int, n_entries: int) -> list[str]:
    """Where one of the paper's metrics gains from what the predictions leave out or inflate."""
    parts = (
        ("PRR", "prr_n_samples", n_reports, "reports that have an uncertainty. Read prr_stable, which covers all"),
        ("Rho", "spearman_n_pairs", n_entries, "predicted labels that have an uncertainty or a score"),
        ("ECE+", "ece_plus_n_samples", n_reports, "reports that have scores. Read brier, which covers all"),
    )
    found = [
        f"{name} covers only the {scores[key]:,} of {n:,} {what}."
        for name, key, n, what in parts
        if 0 < (scores[key] or 0) < n
    ]
    if (scores["score_mass"] or 0) > INFLATED:
        found.append(
            f"The scores add up to {scores['score_mass']:.1f} times the true labels. That flatters ECE+, which looks "
            "at positives only. Read brier."
        )
    else:
        found += [
            f"The scores of the {bucket.replace('_', ' ')} bucket add up to {mass:.1f} times its true labels. That "
            "flatters ECE+, which looks at positives only. Read brier."
            for bucket in BUCKETS
            if (mass := scores.get(f"score_mass_{bucket}") or 0) > INFLATED_BUCKET
        ]
    return found


def uncertainty_scores(
    predictions: LabelInput | LabelSets,
    references: LabelInput | LabelSets,
    scores: ValueInput | LabelValues | None = None,
    uncertainties: ValueInput | None = None,
    uncertainty: Iterable[float | None] | None = None,
    labels: Sequence[str] | None = None,
    buckets: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """Computes the uncertainty metrics, as `evaluate.load("made_uq")` does.

    Args:
        predictions: A list of codes for each report, or a multi-hot matrix.
        references: The true labels, in either form.
        scores: Confidences from 0 to 1: a dict by code for each report, or a matrix.
        uncertainties: The labels' uncertainties on any scale, in the same forms.
        uncertainty: A number or None for each report.
        labels: The vocabulary. By default, every code on either side.
        buckets: Each bucket's name and its codes.

    Returns:
        PRR, Spearman's rho, ECE+ and the other results of the metric's card. What is undefined is None. `warnings`
        says where one of the paper's metrics gains from what the input leaves out or inflates.
    """
    predicted, gold = align(predictions, references, labels)
    scores = LabelValues.parse(scores, "scores", gold.codes[: gold.n_labels], gold.n_reports)
    require_probabilities(scores)
    found = _ranking_scores(predicted, gold, *resolve(predicted, scores, uncertainties, uncertainty))
    found |= _calibration_scores(predicted, gold, scores, buckets)
    found |= _precision_scores(predicted, gold, scores)
    return {**found, "warnings": flattery(found, gold.n_reports, len(predicted.rows))}
