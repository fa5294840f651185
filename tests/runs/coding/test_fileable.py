"""Suggestions that can be filed, and the words behind them."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_dataset.taxonomy import Taxonomy, Term
from made_runs.coding.rules import fileable
from made_runs.coding.rules.code_words import CodeWords
from made_runs.coding.rules.filing import Answer, most_specific
from made_runs.coding.rules.opposites import are_opposites
from made_runs.coding.rules.reasons import Reason, Why, urgency
from made_runs.coding.rules.row_rules import Rules
from made_runs.screening.passage import Passage
from made_runs.screening.wording import HarmlessWording

TERMS = {
    "A02": "An Old Problem",
    "A04": "Material Integrity Problem",
    "A0401": "Break",
    "A05": "Mechanical Problem",
    "A0504": "Leak/Splash",
    "A0709": "Over-Sensing",
    "A0908": "High Readings",
    "A0909": "Low Readings",
    "A1601": "No Audible Alarm",
    "A24": "Adverse Event Without Identified Device or Use Problem",
    "E1704": "Burn(s)",
    "E2330": "Pain",
    "E2401": "Insufficient Information",
    "E2403": "No Clinical Signs, Symptoms or Conditions",
}
TAXONOMY = Taxonomy(
    {
        code: Term(
            term, paths=((code[:3], code) if code[:3] in TERMS.keys() - {code} else (code,),), retired=code == "A02"
        )
        for code, term in TERMS.items()
    }
)
RULES = Rules(TAXONOMY, ())


def outcome(confidences, rules=RULES):
    suggestion = rules.suggestion(Answer(list(confidences), confidences, 0.1))
    return sorted(most_specific(suggestion.labels, TAXONOMY)), rules.code_reasons(suggestion, "")


@pytest.mark.parametrize(
    ("confidences", "codes", "reasons"),
    [
        ({"A04": 0.9, "E2403": 0.9, "E2330": 0.35}, ["A04", "E2403"], []),
        ({"A04": 0.9, "E2403": 0.9, "E2330": 0.55}, ["A04", "E2330"], []),
        ({"A24": 0.35, "A04": 0.45, "A0401": 0.4, "E2403": 0.9}, ["A0401", "E2403"], []),
        ({"A04": 0.9, "A0401": 0.2, "A05": 0.1, "E2403": 0.9}, ["A04", "E2403"], []),
        ({"A04": 0.2, "A0401": 0.2, "E2330": 0.9}, ["A0401", "E2330"], ["An unlikely code in Annex A"]),
        ({"A02": 0.9, "E2403": 0.9}, ["A02", "E2403"], ["A02 is retired"]),
        ({"E2403": 0.9}, ["E2403"], ["No code in Annex A"]),
        ({"A04": 0.9}, ["A04"], ["No code in Annex E"]),
        (
            {"A0908": 0.9, "A0909": 0.6, "E2403": 0.9},
            ["A0908", "A0909", "E2403"],
            ["Codes that are opposites: A0908, A0909"],
        ),
    ],
)
def test_what_is_suggested_and_what_needs_a_person(confidences, codes, reasons):
    assert outcome(confidences) == (codes, reasons)


def test_label_sets_for_a_recall_keep_their_codes_and_need_review():
    codes, reasons = outcome({"A04": 0.9, "E2403": 0.9, "E2330": 0.1}, Rules(TAXONOMY, (), trims=False))
    assert codes == ["A04", "E2330", "E2403"]
    assert reasons == ["Codes that contradict each other in Annex E", "An unlikely code in Annex E"]


@given(st.dictionaries(st.sampled_from(sorted(TERMS)), st.floats(0, 1)), st.booleans())
def test_whatever_the_model_says_an_accepted_row_can_be_filed(confidences, trims):
    codes, reasons = outcome(confidences, Rules(TAXONOMY, (), trims=trims))
    if not reasons:
        assert {code[0] for code in codes} == {"A", "E"}
        assert "A02" not in codes
        assert not {"A0908", "A0909"} <= set(codes)
        assert min(confidences[code] for code in codes) >= 0.3
        for alone in ("A24", "E2403"):
            assert alone not in codes or [code for code in codes if code[0] == alone[0]] == [alone]


def test_a_denied_code_goes_with_its_ancestors_and_is_no_runner_up():
    answer = Answer(["A04", "A0401", "A05", "A0504"], {"A04": 0.9, "A0401": 0.9, "A0504": 0.8, "E2330": 0.2})
    words = CodeWords(TAXONOMY).of(Passage("it snapped. no leak, and she denies pain"))
    left = fileable.without_denied(answer, words.denies, TAXONOMY)
    assert (left.labels, list(left.confidences)) == (["A04", "A0401"], ["A04", "A0401"])


@pytest.mark.parametrize(
    ("text", "code", "words", "is_denied"),
    [
        ("it was used. the line was leaking and dripped", "A0504", ("the line was leaking and dripped",), False),
        ("no leak at first. then it leaked", "A0504", ("then it leaked",), False),
        ("no leak found", "A0504", (), True),
        ("it was used. there was no alarm", "A1601", ("there was no alarm",), False),
        ("oversensing was seen", "A0709", ("oversensing was seen",), False),
        ("a burning smell. nobody hurt", "E1704", (), True),
        ("a burning smell. nobody hurt", "E2403", ("nobody hurt",), False),
        ("no injury. she felt sore", "E2330", ("she felt sore",), False),
        ("we called. the nurse said he was in agony", "E2330", ("the nurse said he was in agony",), False),
        ("he was not in agony", "E2330", (), False),
        ("we took readings. the readings were too high", "A0908", ("the readings were too high",), False),
        ("the readings were too high", "A0909", ("the readings were too high",), True),
        ("readings were high, then low", "A0909", ("readings were high, then low",), False),
        ("the door is stuck", "E2330", (), False),
    ],
)
def test_the_words_for_and_against_a_code(text, code, words, is_denied):
    found = CodeWords(TAXONOMY).of(Passage(text))
    assert (found.behind(code), found.denies(code)) == (words, is_denied)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Over-Sensing", "Under-Sensing", True),
        ("False Negative Result", "False Positive Result", True),
        ("Excess Flow or Over-Infusion", "Insufficient Flow or Under Infusion", True),
        ("Difficult or Delayed Activation", "Premature Activation", True),
        ("Overfill", "Short Fill", True),
        ("Hyperglycemia", "Hypoglycemia", True),
        ("High Readings", "Low impedance", False),
        ("High Readings", "High Test Results", False),
        ("Hyperglycemia", "Hypothermia", False),
    ],
)
def test_opposites_are_told_by_their_terms(first, second, expected):
    assert are_opposites(first, second) == are_opposites(second, first) == expected


@pytest.mark.parametrize(
    ("event_type", "code", "kinds"),
    [
        ("", "E2403", []),
        ("", "E2330", [Why.SIGN]),
        ("Malfunction", "E2330", [Why.SIGN]),
        ("", "E2401", [Why.NO_ALL_CLEAR]),
        ("Malfunction", "E2401", []),
    ],
)
def test_the_codes_must_say_that_nobody_was_harmed(event_type, code, kinds):
    reasons = Rules(TAXONOMY, ["death"]).code_reasons(Answer(["A04", code], {}, 0.1), event_type)
    assert [reason.kind for reason in reasons] == kinds


def test_reasons_are_ranked_and_counted_without_their_details():
    rules = Rules(TAXONOMY, ["death"], HarmlessWording([1]))
    texts = ["the patient died", "the patient was hospitalized", "der akku lädt nicht mehr", "see attached"]
    rows = [*(rules.text_reasons(Passage(text)) for text in texts), [Reason(Why.UNCERTAIN)]]
    assert [row[0].kind for row in rows] == [Why.DEATH, Why.HARM, Why.UNACCOUNTED, Why.NOTHING_TO_CODE, Why.UNCERTAIN]
    ranks = list(map(urgency, rows))
    assert ranks == sorted(set(ranks))
    [death] = copy.deepcopy(rows[0])
    assert (death, death.details) == ('The text describes a death: "died"', ("died",))
    assert death.heading == "The text describes a death"
