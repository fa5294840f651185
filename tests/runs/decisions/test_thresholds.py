import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, jaccard_score

from made_runs.thresholds import best_f1, cross_fitted_sets, fit_thresholds
from made_training.cpu.ridge import fit_ridge


@pytest.fixture
def long_tail():
    """Calibrated scores for two sets of reports."""
    rng = np.random.default_rng(0)
    scores = rng.random((2, 300, 200)) ** (np.arange(1, 201) ** 1.3)
    return scores, rng.random(scores.shape) < scores + 0.002, 5000 // np.arange(1, 201)


def test_per_label_is_the_papers_rule_for_labels_with_enough_hits(long_tail):
    scores, gold = long_tail[0][0, :40, :4].round(2), long_tail[1][0, :40, :4]
    for own, truth, threshold in zip(scores.T, gold.T, fit_thresholds("per_label", scores, gold, [1] * 4), strict=True):
        best = max(f1_score(truth, own >= candidate, zero_division=0) for candidate in set(own))
        assert f1_score(truth, own >= threshold, zero_division=0) == pytest.approx(best)


@pytest.mark.parametrize("missed", [0, 1, 2, 10])
def test_a_label_whose_positives_the_model_misses_gets_the_shared_threshold(missed):
    scores = np.column_stack([np.linspace(0, 1, 1000), np.linspace(0, 0.01, 1000)])
    gold = np.column_stack([scores[:, 0] > 0.83, np.arange(1000) < missed])
    found, shared = (fit_thresholds(rule, scores, gold, [500, 5]) for rule in ("per_label", "shared"))
    assert found[0] == scores[gold[:, 0], 0].min()
    assert found[1] == shared[1]
    assert not (scores[:, 1] >= found[1]).any()


@pytest.mark.parametrize("rule", ["shared", "per_label"])
def test_a_rule_does_not_collapse_on_rare_labels(long_tail, rule):
    scores, gold, counts = long_tail

    def jaccard(thresholds):
        return jaccard_score(gold[1], scores[1] >= thresholds, average="samples", zero_division=0)

    found = jaccard(fit_thresholds(rule, scores[0], gold[0], counts))
    assert found > 1.5 * jaccard(best_f1(scores[0], gold[0]).thresholds)
    assert found > 0.9 * jaccard(0.5)  # the scores are calibrated, so 0.5 is close to the best


def test_a_cross_fitted_set_does_not_depend_on_its_own_gold(long_tail):
    (scores, _), (gold, _), counts = long_tail
    flipped = np.vstack([~gold[:1], gold[1:]])
    before, after = (cross_fitted_sets("per_label", scores, truth, counts) for truth in (gold, flipped))
    assert (before[0] == after[0]).all()
    assert (before != after).any()


def test_ridge_agrees_with_scikit_learn():
    features = sparse.random_array((60, 90), density=0.1, rng=0, dtype=np.float32).tocsr()
    targets = np.random.default_rng(0).random((60, 70)) < 0.1
    exact = Ridge(alpha=0.5, fit_intercept=False).fit(features.toarray(), targets * 1.0).coef_.T
    assert fit_ridge(features, sparse.csr_array(targets), 0.5) == pytest.approx(exact, abs=0.03)
