"""The texts are made up. `benchmarks/review.py` measures the check for harm on real reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_runs.screening.harm import Kind, harm_in
from made_runs.screening.legibility import ANOTHER, has_nothing_to_code, other_language
from made_runs.screening.passage import Passage

DEATHS = """
pt died 2 hrs after the pump stopped
Wife says her husband passed on Sunday
Mom didn't make it through the night
we lost the patient on the table
the event had a fatal outcome
she reported a fatal air bolus
family says the pump killed him
a patient on the pump died
the battery died and the patient died
no alarm, patient death
the pump did not alarm and the pt expired
the death was not device related
the death was not reported to the maker until June
no one noticed that the patient had died
the patient did not survive
an autopsy is pending
PATIENT DECEASED
"""
SERIOUS = """
pt was taken to ICU after pump gave whole bag in 10 min, stopped breathing
pt wasn't breathing
the patient was not responsive
pt had no pulse
O2 sat fell to 60%
bowel was nicked
ruptured spleen
she broke her arm
user's thumb was crushed
no injury other than a broken hip
he can no longer walk
the patient developed mitral stenosis
patient required a hysterectomy
spent two nights in hospital
had to be put on a ventilator
pt was hopsitalized
pt hemorraged
the wire broke off and is still in the heart
"""
POSSIBLE = """
the drill plunged into the brain
pt crumped shortly after the bolus
she was found on the floor shaking
the baby's oxygen went down
"""
HARMLESS = """
batt dies after 20 min
the pump was dead on arrival
expired strips were used
fatal error on screen
touchscreen unresponsive
the self test passed
patient passed the device to the nurse
stroke volume reading was wrong
the pressure decreased
no injury or death reported
did not result in death or serious injury
there is no report on patient's injury
no harm requiring medical intervention was reported
nothing was left in the patient
the patient was not unresponsive
the patient was not burned
injury: none
burning smell from the charger. nobody hurt
pt denies pain, no bleeding, no infection
patient has a history of stroke. no harm
the stent would not cross the artery. no adverse patient effects
patient noticed a crack in the housing
she dropped the meter and it broke
needle bent on insertion, pt c/o pain
tubing leaking at luer, pt ok
"""


@pytest.mark.parametrize(
    ("texts", "kind"), [(DEATHS, Kind.DEATH), (SERIOUS, Kind.SERIOUS), (POSSIBLE, Kind.POSSIBLE), (HARMLESS, None)]
)
def test_harm_is_found_by_its_kind(texts, kind):
    found = {text: (harm := harm_in(text)) and harm.kind for text in texts.strip().splitlines()}
    assert {text: own for text, own in found.items() if own != kind} == {}


@given(st.sampled_from(HARMLESS.strip().splitlines()), st.sampled_from(DEATHS.strip().splitlines()), st.booleans())
def test_no_other_sentence_hides_a_death(harmless, death, comes_first):
    text = f"{death}. {harmless}" if comes_first else f"{harmless}. {death}"
    assert harm_in(text).kind is Kind.DEATH


def test_the_gravest_mention_is_quoted():
    assert harm_in("She was admitted, and later passed away.").words == "passed away"


@pytest.mark.parametrize(
    ("text", "is_negated"),
    [
        ("no leak found", True),
        ("no cracks, dents or leak", True),
        ("a leak was not observed", True),
        ("there wasn't any leak", True),
        ("no alarm, but a leak", False),
        ("no alarm. leak at the hub", False),
        ("could not stop the leak", False),
    ],
)
def test_a_negation_reaches_only_its_own_words(text, is_negated):
    passage = Passage(text)
    assert passage.is_negated(passage.words.index("leak")) == is_negated


def is_term_word(word):
    return word in ("alarm", "kink", "broke", "leak")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("akku lädt nicht", "German"),
        ("la bomba tiene una fuga", "Spanish"),
        ("насос не работает", "Russian"),
        ("the customer wrote: der patient ist nach dem ausfall der pumpe gestorben", "German"),
        ("patient verstorben", ANOTHER),
        ("occl alarm", None),
        ("cannula kink", None),
        ("keypad btns stuck, cant press start", None),
        ("volume error of 5 µl at 37 °c, sn 4711-xq", None),
        ("", None),
    ],
)
def test_another_language_is_told_from_shorthand(text, language):
    assert other_language(text, is_term_word) == language


def test_a_text_that_only_points_elsewhere_has_nothing_to_code():
    empty = ["see attached", "n/a", "tbd", "-", "4711", "please refer to email below", "see scan_0042.pdf", "blank"]
    assert [text for text in empty if not has_nothing_to_code(text, is_term_word)] == []
    telling = ["leak", "display blank", "see attached, the door broke", "wifi wont conect"]
    assert [text for text in telling if has_nothing_to_code(text, is_term_word)] == []


@given(st.text())
def test_any_text_can_be_screened(text):
    harm = harm_in(text)
    assert harm is None or harm.words
    assert other_language(text, is_term_word) != ""
    assert has_nothing_to_code(text, is_term_word) or any(map(str.isalpha, text))
