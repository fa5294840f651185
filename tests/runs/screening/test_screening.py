"""The texts are made up. `benchmarks/review.py` measures the check for harm on real reports."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_runs.screening.harm import Kind, harm_in
from made_runs.screening.legibility import has_nothing_to_code
from made_runs.screening.passage import Passage
from made_runs.screening.wording import REPORTS_PER_VOUCHER, HarmlessWording, keys_of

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
no cause of death was reported
the device did not cause the death
no autopsy was performed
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
the wire broke off and is still in the heart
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


@pytest.mark.parametrize(("texts", "kind"), [(DEATHS, Kind.DEATH), (SERIOUS, Kind.SERIOUS), (HARMLESS, None)])
def test_harm_is_found_by_its_kind(texts, kind):
    found = {text: (harm := harm_in(Passage(text))) and harm.kind for text in texts.strip().splitlines()}
    assert {text: own for text, own in found.items() if own != kind} == {}


@given(st.sampled_from(HARMLESS.strip().splitlines()), st.sampled_from(DEATHS.strip().splitlines()), st.booleans())
def test_no_other_sentence_hides_a_death(harmless, death, comes_first):
    text = f"{death}. {harmless}" if comes_first else f"{harmless}. {death}"
    assert harm_in(Passage(text)).kind is Kind.DEATH


def test_the_gravest_mention_is_quoted():
    assert harm_in(Passage("She was admitted, and later passed away.")).words == "passed away"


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


# They have every word of "we lost him", "the patient is gone" and "could not be saved".
HISTORY = [
    "The pump lost power, and the display was gone. We sent him a new one.",
    "The patient noticed that the pump leaked. It could be that the settings were not kept. The log was saved.",
]
COUNTS = Counter(key for text in HISTORY for key in keys_of(Passage(text)))
WORDING = HarmlessWording.of_counts(COUNTS, len(HISTORY))


@pytest.mark.parametrize(
    ("text", "unaccounted"),
    [
        ("The pumps were leaking on 3 June 2024, batch 4711-X2. No patient was involved.", []),
        ("The plastic connector was bent in September, and the pump lost power.", []),
        ("The pump leaked. RHC 0340.", ["rhc"]),
        ("The pump leaked. RHCX0340.", ["rhcx0340"]),
        ("The pump leaked. Il est mort.", ["il", "est", "mort"]),
        ("The pump leaked. Больной скончался.", ["больной", "скончался"]),
        ("The pump leaked. 患者死亡", ["患者死亡"]),
        ("The pump leaked \N{SKULL}", ["\N{SKULL}"]),
        ("The pump leaked, pt hopsitalized.", ["pt hopsitalized"]),
        ("The pump leaked. We lost him.", ["we lost", "lost him"]),
        ("The pump leaked and the patient is gone.", ["patient is gone"]),
        ("The pump leaked, and it hurt.", ["hurt"]),
        ("The pump leaked. The tip is in the patient.", ["tip is in the patient"]),
        ("The pump leaked. It could not be kept long.", ["it could not be kept long"]),
        ("The pump was reinflated, and leaked.", []),
        ("The pump leaked. Could not be saved.", ["could not be saved"]),
    ],
)
def test_what_harmless_reports_do_not_say_is_quoted(text, unaccounted):
    assert WORDING.unaccounted(Passage(text)) == unaccounted


def test_in_a_large_history_one_report_vouches_for_nothing():
    counts = COUNTS + COUNTS + Counter(keys_of(Passage("The pump leaked. RHC.")))
    assert HarmlessWording.of_counts(counts, 3).unaccounted(Passage("RHC")) == []
    assert HarmlessWording.of_counts(counts, REPORTS_PER_VOUCHER).unaccounted(Passage("RHC")) == ["rhc"]


def test_a_text_that_only_points_elsewhere_has_nothing_to_code():
    empty = ["see attached", "n/a", "tbd", "-", "4711", "please refer to email below", "see scan_0042.pdf", "blank"]
    assert [text for text in empty if not has_nothing_to_code(text, is_term_word)] == []
    telling = ["leak", "display blank", "see attached, the door broke", "wifi wont conect"]
    assert [text for text in telling if has_nothing_to_code(text, is_term_word)] == []


@given(st.text("aenost .,/-'\n_0İß死\ufffd\N{SKULL}"))
def test_any_text_can_be_screened(text):
    harm = harm_in(Passage(text))
    assert harm is None or harm.words
    assert all(WORDING.unaccounted(Passage(text)))
    assert has_nothing_to_code(text, is_term_word) or any(map(str.isalpha, text))
