from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import jaccard_score, roc_auc_score

from made_uq_metric import auroc, uncertainty_scores

LABELS = list("abcde")


@given(arrays(bool, (3, 5)), arrays(float, (3, 5), elements=st.sampled_from([0, 0.2, 0.5, 0.7, 1])))
def test_precision_at_k_is_its_mean_over_all_orders_of_ties(gold, scores):
    found = uncertainty_scores(scores > 0.4, gold, scores, labels=LABELS)
    for k in (1, 3, 5):
        shares = [
            sum(truth[column] for column in sorted(order, key=lambda column, row=row: -row[column])[:k]) / k
            for truth, row in zip(gold.tolist(), scores.tolist(), strict=True)
            for order in permutations(range(5))
        ]
        assert found[f"precision_at_{k}"] == pytest.approx(np.mean(shares))


def test_a_label_without_a_score_is_not_ranked():
    found = uncertainty_scores([["a"], ["a", "b"]], [["a", "c"], ["b"]], [{"a": 0.5}, None], labels=LABELS[:3])
    assert [found[f"precision_at_{k}"] for k in (1, 3, 5)] == pytest.approx([(1 + 0.5) / 2, 1 / 3, 1 / 5])
    assert uncertainty_scores([["a"]], [["a"]], labels=LABELS)["precision_at_1"] is None


def test_both_aurocs_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    gold = rng.random((80, 5)) < 0.4
    scores = (0.3 * gold + 0.7 * rng.random(gold.shape)).round(1)
    predicted = scores > 0.5
    uncertainty = rng.integers(5, size=80)
    found = uncertainty_scores(predicted, gold, scores, uncertainty=uncertainty, labels=LABELS)
    is_wrong = [jaccard_score(*row, zero_division=1) < 0.5 for row in zip(gold, predicted, strict=True)]
    assert found["auroc"] == pytest.approx(roc_auc_score(is_wrong, uncertainty))
    assert found["label_auroc"] == pytest.approx(roc_auc_score(~gold[predicted], 1 - scores[predicted]))


def test_auroc_takes_no_uncertainty_as_the_highest_and_needs_both_kinds():
    assert auroc([np.nan, 0.9, 0.1], [True, False, False]) == 1
    assert auroc([0.1, 0.2], [True, True]) is None
    assert auroc([np.nan, np.nan], [True, False]) is None
