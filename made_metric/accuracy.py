"""Macro-F1 and Jaccard as the MADE paper defines them, and what else tells how a model goes wrong."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from .inputs import LabelInput, LabelSets, align, bucket_columns, mean_or_none, ratio_or_none, report_jaccard

_IMDRF_CODE = re.compile(r"[AE](\d\d){1,3}")

Paths = Mapping[str, Sequence[Sequence[str]]]


def f1_of(hits: np.ndarray, predicted_and_gold: np.ndarray) -> np.ndarray:
    """0 for a label with no positives and no predictions."""
    return 2 * hits / np.maximum(predicted_and_gold, 1)


def f1_terms(predicted: LabelSets, gold: LabelSets) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Reports by labels: what each report adds to the two arguments of `f1_of`."""
    return predicted.within.multiply(gold.within), predicted.within + gold.within


def label_f1(predicted: LabelSets, gold: LabelSets) -> np.ndarray:
    """Returns the F1 of each label of the vocabulary, from what `align` gave."""
    return f1_of(*(terms.sum(axis=0) for terms in f1_terms(predicted, gold)))


def label_groups(sets: LabelSets, buckets: Mapping[str, Sequence[str]] | None) -> dict[str, np.ndarray]:
    """Returns `bucket_columns`, and likewise the columns of each level and annex, which only IMDRF codes have."""
    imdrf = {column: code for column, code in enumerate(sets.codes[: sets.n_labels]) if _IMDRF_CODE.fullmatch(code)}
    groups = {f"_level_{n}": [column for column, code in imdrf.items() if len(code) // 2 == n] for n in (1, 2, 3)}
    groups |= {f"_annex_{a.lower()}": [column for column, code in imdrf.items() if code[0] == a] for a in "AE"}
    return bucket_columns(buckets, sets) | {suffix: np.array(columns, dtype=int) for suffix, columns in groups.items()}


def macro_f1_ceilings(gold: LabelSets, buckets: Mapping[str, Sequence[str]] | None) -> dict[str, float]:
    """Returns the most that each macro-F1 can be on these reports, since a label that none of them has scores 0."""
    occurs = gold.within.sum(axis=0) > 0
    groups = label_groups(gold, buckets)
    return {f"macro_f1{suffix}": float(occurs[columns].mean()) for suffix, columns in groups.items() if len(columns)}


def _breaking_hierarchy(predicted: LabelSets, paths: Paths) -> int:
    """How many predicted codes have none of their listed paths whole, as far as the vocabulary goes."""
    index = {code: column for column, code in enumerate(predicted.codes[: predicted.n_labels])}
    listed = [
        (column, {index[step] for step in path if step in index} | {column})
        for code, column in index.items()
        for path in paths.get(code) or [[code]]
    ]
    owner = np.array([column for column, _ in listed])
    lengths = np.array([len(path) for _, path in listed])
    steps = [step for _, path in listed for step in path]
    on_path = sparse.csr_array((np.ones(len(steps)), steps, np.cumsum([0, *lengths])), (len(listed), len(index)))
    present = (predicted.within @ on_path.T).tocoo()
    whole = present.data == lengths[present.col]
    return predicted.within.nnz - len(
        np.unique(present.row[whole].astype(int) * len(index) + owner[present.col[whole]])
    )


def ill_formed_shares(predicted: LabelSets, paths: Paths | None) -> dict[str, float | None]:
    """Returns the shares of the predicted codes that are no label, that are no code at all, and that lack a parent."""
    total = predicted.matrix.nnz
    is_no_code = np.array([code not in (paths or ()) for code in predicted.codes], dtype=bool)
    is_no_code[: predicted.n_labels] = False
    return {
        "share_outside_vocabulary": ratio_or_none(total - predicted.within.nnz, total),
        "share_not_a_code": mean_or_none(is_no_code[predicted.matrix.indices]),
        "share_breaking_hierarchy": _breaking_hierarchy(predicted, paths) / total if paths and total else None,
    }


def accuracy_scores(
    predictions: LabelInput | LabelSets,
    references: LabelInput | LabelSets,
    labels: Sequence[str] | None = None,
    buckets: Mapping[str, Sequence[str]] | None = None,
    paths: Paths | None = None,
) -> dict[str, float | None]:
    """Computes the accuracy metrics, as `evaluate.load("made_metric")` does.

    Args:
        predictions: A list of codes for each report, or a multi-hot matrix.
        references: The true labels, in either form.
        labels: The vocabulary, which macro-F1 averages over. By default, every code on either side.
        buckets: Each bucket's name and its codes.
        paths: For each code of the taxonomy, its lists of codes from a root down to it.

    Returns:
        The F1s, `jaccard`, recall and precision, the shares of ill-formed predictions, and counts. What is undefined
        is None.
    """
    predicted, gold = align(predictions, references, labels)
    hits, sizes = (terms.sum(axis=0) for terms in f1_terms(predicted, gold))
    f1 = f1_of(hits, sizes)
    true = gold.within.sum(axis=0)
    by_bucket = bucket_columns(buckets, gold)
    return {
        **{f"macro_f1{suffix}": mean_or_none(f1[columns]) for suffix, columns in label_groups(gold, buckets).items()},
        "micro_f1": float(f1_of(hits.sum(), sizes.sum())),
        "jaccard": float(report_jaccard(predicted, gold).mean()),
        **{
            name + suffix: ratio_or_none(hits[columns].sum(), counts[columns].sum())
            for name, counts in (("recall", true), ("precision", sizes - true))
            for suffix, columns in by_bucket.items()
        },
        **ill_formed_shares(predicted, paths),
        "n_reports": gold.n_reports,
        "n_labels": gold.n_labels,
    }
