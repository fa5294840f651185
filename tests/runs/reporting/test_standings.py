import pytest

from made_runs.leaderboard import Scores
from made_runs.reporting.page.standings import Contender, Standings, findings, headline, ties_out_of_order


def standings_of(scores, margin):
    """`scores` has each model's macro-F1 and Jaccard, and `margin` is that of every pair, or a function."""
    contenders = [
        Contender(number, name, "", Scores(100, {"macro_f1": macro_f1, "jaccard": jaccard}, {}))
        for number, (name, (macro_f1, jaccard)) in enumerate(scores.items())
    ]
    return Standings(contenders, margin if callable(margin) else lambda *_: margin, {})


def test_a_tie_need_not_be_shared_by_both_neighbours():
    standings = standings_of({"c": (0.40, 0), "a": (0.50, 0), "d": (0.1, 0), "b": (0.45, 0)}, 0.06)
    assert {one.name: standings.places(one) for one in standings.ranked} == {
        "a": (1, 2),
        "b": (1, 3),
        "c": (2, 3),
        "d": (4, 4),
    }
    assert [standings.mark(one, "macro_f1") for one in standings.ranked] == ["tied", "tied", "", ""]


def test_a_model_that_another_is_clearly_ahead_of_is_not_tied_for_best():
    margins = {("a", "b"): 0.01, ("a", "c"): 0.5, ("b", "c"): 0.01}
    standings = standings_of({"a": (0.5, 0), "b": (0.4, 0), "c": (0.3, 0)}, lambda a, b, _: margins[a.name, b.name])
    assert [standings.mark(one, "macro_f1") for one in standings.ranked] == ["best", "", ""]
    assert ties_out_of_order(standings) == []


def test_a_trade_off_leaves_both_ranks_open():
    standings = standings_of({"flood": (0.5, 0.1), "honest": (0.4, 0.6), "weak": (0.2, 0.3)}, 0.01)
    assert [standings.places(one) for one in standings.ranked] == [(1, 3), (1, 2), (2, 3)]
    assert [standings.mark(one, "macro_f1") for one in standings.ranked] == ["traded", "traded", ""]


@pytest.mark.parametrize(
    ("second", "margin", "sentence", "reason"),
    [
        ((0.4, 0.4), 0.05, "“a” is the most accurate", "0.100 ahead of “b”, and chance could explain only 0.050."),
        ((0.4, 0.7), 0.05, "but “b” gets more of a report right", "a Jaccard of 0.500 against 0.700"),
        ((0.4, 0.54), 0.05, "“a” is the most accurate", "0.100 ahead of “b”"),
        ((0.4, 0.4), None, "was not tested against chance", "Without intervals, that may be chance."),
        ((0.5, 0.5), 0.0, "“a” and “b” are tied", "“b” has the same score."),
        ((0.4998, 0.5), 0.01, "“a” and “b” are tied", "Only 0.0002 ahead of “b”"),
        ((0.4898, 0.5), 0.01, "“a” is the most accurate", "0.0102 ahead of “b”, and chance could explain only 0.0100."),
    ],
)
def test_the_summary_claims_no_more_than_the_margins_allow(second, margin, sentence, reason):
    standings = standings_of({"a": (0.5, 0.5), "b": second}, margin)
    assert sentence in headline(standings)
    assert reason in findings(standings)[0].reason
