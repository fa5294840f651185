import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, jaccard_score

from made_runs.decisions.thresholds import cross_fitted_decisions, fit_thresholds
from made_training.cpu.ridge import fit_ridge


@pytest.fixture
def long_tail():
    """Calibrated scores for two sets of reports."""
    rng = np.random.default_rng(0)
    scores = rng.random((2, 300, 200)) ** (np.arange(1, 201) ** 1.3)
    return scores, rng.random(scores.shape) < scores + 0.002, 5000 // np.arange(1, 201)


def test_the_papers_rule_finds_each_labels_best_f1(long_tail):
    scores, gold = long_tail[0][0, :40, :8].round(2), long_tail[1][0, :40, :8]
    for own, truth, threshold in zip(scores.T, gold.T, fit_thresholds("per_label", scores, gold, [1] * 8), strict=True):
        best = max(f1_score(truth, own >= candidate, zero_division=0) for candidate in set(own))
        assert f1_score(truth, own >= threshold, zero_division=0) == pytest.approx(best)


def test_the_shared_rule_does_not_collapse_on_rare_labels(long_tail):
    scores, gold, counts = long_tail
    found = {
        rule: jaccard_score(
            gold[1], scores[1] >= fit_thresholds(rule, scores[0], gold[0], counts), average="samples", zero_division=0
        )
        for rule in ("shared", "per_label")
    }
    assert found["shared"] > 1.5 * found["per_label"]


def test_a_cross_fitted_decision_does_not_depend_on_its_own_gold(long_tail):
    (scores, _), (gold, _), counts = long_tail
    flipped = np.vstack([~gold[:1], gold[1:]])
    before, after = (cross_fitted_decisions("per_label", scores, truth, counts) for truth in (gold, flipped))
    assert (before[0] == after[0]).all() and (before != after).any()


def test_ridge_agrees_with_scikit_learn():
    features = sparse.random_array((60, 90), density=0.1, rng=0, dtype=np.float32).tocsr()
    targets = np.random.default_rng(0).random((60, 70)) < 0.1
    exact = Ridge(alpha=0.5, fit_intercept=False).fit(features.toarray(), targets * 1.0).coef_.T
    assert fit_ridge(features, sparse.csr_array(targets), 0.5) == pytest.approx(exact, abs=0.03)
