import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn import metrics

from made_metric import accuracy_scores, row_jaccard, set_jaccard
from made_uq_metric import prr, prr_stable, signals, spearman, uncertainty_scores


@given(arrays(bool, st.tuples(st.just(2), st.integers(1, 12), st.integers(2, 6))))
def test_accuracy_agrees_with_scikit_learn(both):
    found = accuracy_scores(both[0], both[1])
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(both[1], both[0], average="macro", zero_division=0))
    assert found["jaccard"] == pytest.approx(
        metrics.jaccard_score(both[1], both[0], average="samples", zero_division=0)
    )


@given(arrays(bool, (2, 4, 3)))
def test_jaccard_is_the_same_for_sets_and_for_matrices(both):
    expected = [metrics.jaccard_score(*rows, zero_division=1) for rows in zip(*both, strict=True)]
    assert row_jaccard(*both, empty=1) == pytest.approx(expected)
    assert [set_jaccard(*map(np.flatnonzero, rows), empty=1) for rows in zip(*both, strict=True)] == expected


def test_a_code_outside_the_vocabulary_counts_in_jaccard_but_not_in_f1():
    found = accuracy_scores([["a", "a", "junk"]], [["a"]], ["a", "b"], {"head": ["a"]})
    assert (found["jaccard"], found["macro_f1"], found["macro_f1_head"], found["macro_f1_tail"]) == (0.5, 0.5, 1, None)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=2))
def test_spearman_agrees_with_scipy(pairs):
    values, correct = np.array(pairs).T
    constant = np.ptp(values) == 0 or np.ptp(correct) == 0
    assert spearman(values, correct) == (None if constant else pytest.approx(stats.spearmanr(values, correct)[0]))


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, math.nan]), st.sampled_from([0, 0.25, 1])), min_size=2, max_size=5))
def test_prr_stable_is_the_mean_over_every_order_of_the_rows(rows):
    def area(ordered):
        return np.mean([np.mean([quality for _, quality in ordered[:kept]]) for kept in range(1, len(rows) + 1)])

    orders = list(permutations(rows))
    model = np.mean([area(sorted(order, key=lambda row: 9 if math.isnan(row[0]) else row[0])) for order in orders])
    random, oracle = np.mean([area(order) for order in orders]), max(map(area, orders))
    undefined = len({quality for _, quality in rows}) == 1 or all(math.isnan(value) for value, _ in rows)
    for order in (rows, rows[::-1]):
        found = prr_stable(*np.array(order).T)
        assert found == (None if undefined else pytest.approx((model - random) / (oracle - random), abs=1e-12))


def test_prr_is_one_for_the_oracle_and_undefined_for_equal_qualities():
    quality = np.linspace(0, 1, 50)
    assert prr(-quality, quality) == pytest.approx(1)
    assert prr(quality, np.full(50, 1 / 3)) is None


def test_without_scores_or_uncertainties_everything_is_undefined():
    found = uncertainty_scores([["a"], []], [["a"], ["b"]])
    assert [found[key] for key in ("prr", "prr_stable", "spearman", "ece_plus")] == [None] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predictions": [["a"]]}, "1 predictions for 2 references"),
        ({"predictions": ["a", "b"]}, "list of codes"),
        ({"predictions": [[0, 3], [1]]}, "label id 3, but there are 2 labels"),
        ({"predictions": [[0.9, 0.2], [0.1, 0.6]]}, "multi-hot"),
        ({"predictions": np.ones((2, 3))}, "3 columns"),
        ({"scores": [{"a": 1.5}, None]}, r"outside \[0, 1\]"),
        ({"scores": np.full((2, 2), np.nan)}, "finite"),
        ({"uncertainties": [{"a": math.inf}, {}]}, "finite"),
        ({"uncertainty": [0.1]}, "each of the 2"),
        ({"labels": ["a", "a"]}, "repeats"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        uncertainty_scores(**{"predictions": [["a"], []], "references": [["a"], ["b"]], "labels": ["a", "b"]} | change)


def test_information_signals():
    logprobs = np.log([0.5, 0.125]).tolist()
    expected = {"mean_logprob": math.log(4), "max_logprob": math.log(8), "perplexity": 4, "improbability": 15 / 16}
    assert {name: getattr(signals, name)(logprobs) for name in expected} == pytest.approx(expected)
    assert signals.label_score(logprobs) == pytest.approx(0.25)


def test_entropy_adds_one_outcome_for_the_remaining_mass():
    tokens = [np.log([0.5, 0.25]).tolist(), [1e-9]]  # rounding can push a certain token's mass past 1
    assert signals.entropy(tokens) == pytest.approx(stats.entropy([0.5, 0.25, 0.25]), abs=1e-8)
    assert signals.binary_entropy(np.array([0, 0.5, 1])) == pytest.approx([0, math.log(2), 0])


@pytest.mark.parametrize(
    ("samples", "value"),
    [(["ab"] * 5, 1), (list("abcde"), 5), (["12", "23"], 1.5), (["", ""], 1), (["", "", "a", "a"], 2)],
)
def test_consistency(samples, value):
    assert signals.consistency(samples) == pytest.approx(value)
