import numpy as np
import pytest
from scipy.stats import binomtest

from made_dataset import InputError
from made_dataset.taxonomy import Taxonomy, Term
from made_runs.coding.rules import filing
from made_runs.coding.rules.filing import Answer
from made_runs.coding.rules.row_rules import Rules
from made_runs.coding.threshold.review_threshold import (
    Goal,
    HeldOut,
    Threshold,
    mean_is_above,
    threshold_for_rate,
    threshold_for_target,
)


@pytest.mark.parametrize(("top", "slope", "accepts"), [(1, 0.8, 0.25), (0.86, 0.3, 0), (0.799, 0, 0), (0.86, 0, 0.5)])
def test_the_bound_is_violated_in_at_most_a_tenth_of_trials(top, slope, accepts):
    """The true mean under a threshold t is top - slope * t / 2."""
    random = np.random.default_rng(0)
    found = []
    for _ in range(100):
        doubts = random.random(800)
        found.append(threshold_for_target(doubts, (random.random(800) < top - slope * doubts) * 1.0, 0.8))
    assert np.mean([own is not None and top - slope * own / 2 < 0.8 for own in found]) <= 0.1
    assert np.mean([own or 0 for own in found]) >= accepts


def test_the_bound_adapts_to_the_variance():
    # Hoeffding's would need 0.8 + sqrt(ln 10 / 200) = 0.907 of either.
    assert mean_is_above(np.full(100, 0.85), 0.8)
    assert not mean_is_above((np.arange(100) < 85) * 1.0, 0.8)


def test_reports_with_equal_uncertainty_stand_or_fall_together():
    assert threshold_for_target(np.zeros(400), (np.arange(400) < 200) * 1.0, 0.8) is None
    assert threshold_for_target(np.empty(0), np.empty(0), 0.8) is None


def test_a_review_rate_is_a_quantile():
    assert [threshold_for_rate(np.arange(10.0), rate) for rate in (0, 0.3, 1)] == [np.inf, 6, None]


def test_the_promise_is_set_only_on_reports_that_could_be_accepted():
    easy = np.arange(400) < 200
    held = HeldOut("reports", np.linspace(0, 1, 400), np.where(easy, 1, 0.5), np.ones(400, bool))
    threshold = Threshold.of(Goal.of(None, None), held)
    assert threshold.value > 0.5
    assert "resemble" in threshold.account
    assert threshold.drift(np.linspace(0, 1, 300)) is None
    assert "may fall short" in threshold.drift(np.ones(30))
    held.acceptable = ~easy
    assert "Every row needs review" in Threshold.of(Goal.of(None, 0.8), held).account


def test_the_share_that_is_exactly_right_is_told_and_can_be_promised():
    # The surer half is always right. Of the rest, one in five is, and the others are mostly right.
    jaccards = np.where((np.arange(1000) < 500) | (np.arange(1000) % 5 == 0), 1, 0.75)
    held = HeldOut("reports", np.linspace(0, 1, 1000), jaccards, np.ones(1000, bool))
    by_jaccard = Threshold.of(Goal.of(None, 0.8), held)
    lowest, highest = binomtest(600, 1000).proportion_ci()
    assert by_jaccard.value == 1
    assert "about 60% of the accepted rows to need no correction" in by_jaccard.exactly_right
    assert f"{lowest:.0%} to {highest:.0%}" in by_jaccard.exactly_right
    exact = Threshold.of(Goal.of(None, None, 0.9), held)
    assert exact.value > 0.5
    assert (jaccards[held.uncertainties <= exact.value] == 1).mean() > 0.9
    assert "at least 90% of the accepted rows are exactly right" in exact.account


@pytest.mark.parametrize(
    "goal", [(0.3, 0.8), (30, None), (None, 1), (None, 0), (None, 0.8, 0.9), (None, None, 1), (float("nan"), None)]
)
def test_a_goal_that_makes_no_sense_is_refused(goal):
    with pytest.raises(InputError):
        Goal.of(*goal)


def test_what_is_filed_and_how_it_compares():
    def term(*path, **facts):
        return path[-1], Term(f"term {path[-1]}", paths=(path,), **facts)

    terms = [
        term("A04"),
        term("A04", "A0401", fda_number=1069),
        term("A04", "A0404"),
        term("A05"),
        term("A05", "A0504"),
    ]
    terms += [term("A02", retired=True), term("E06", selectable=False), term("E06", "E0601"), term("A24")]
    taxonomy = Taxonomy(dict(terms))
    confidences = {
        "A04": 0.95,
        "A0401": 0.6,
        "A02": 0.9,
        "E06": 0.7,
        "E0601": 0.3,
        "A05": 0.21,
        "A0504": 0.2,
        "A0404": 0.1,
    }
    answer = Answer(["A04", "A0401", "A02", "E06"], confidences, 0.2, rates_all=True)
    assert list(map(str, filing.filed(answer, "A", taxonomy))) == [
        "A02 term A02 (retired, 90%)",
        "A0401 term A0401 (FDA 1069, 60%)",
    ]
    assert filing.filed(answer, "E", taxonomy) == []
    assert [[own.code for own in filing.runners_up(answer, annex, taxonomy)] for annex in "AE"] == [
        ["A0504", "A0404", "A05"],
        ["E0601"],
    ]
    assert filing.agreement(answer, ["A0401", "A24"], "AE", taxonomy) == 2 / 5
    assert filing.agreement(answer, ["A0401", "A24"], "A", taxonomy) == 2 / 4
    assert filing.disagreements(answer, ["A0401", "A24"], "A", taxonomy, taxonomy) == [
        "Would add A02 term A02 (retired, 90%)",
        "Finds no sign of A24 term A24",
    ]


def test_a_category_that_cannot_be_filed_needs_a_person(taxonomy):
    rules = Rules(taxonomy, ())
    assert rules.code_reasons(Answer(["A24", "E06"], {}, 0.1), "") == ["Only a category in Annex E"]
    assert rules.code_reasons(Answer(["A24", "E06", "E0601"], {}, 0.1), "") == []
