"""Where the target is promised. The reports are synthetic: each kind of device has words of its own."""

import random
from string import ascii_lowercase

import numpy as np
import pytest

from made_core.files import write_arrays
from made_core.stored import read_arrays
from made_dataset import InputError, load
from made_dataset.report import Report, description_of
from made_runs.coding.rules.reasons import Why
from made_runs.coding.threshold.promise import Promise
from made_runs.coding.threshold.review_threshold import Goal, HeldOut, rows_for_promise, threshold_for_target
from made_runs.screening.familiarity import NAME, Familiarity
from made_runs.screening.passage import Passage
from made_runs.screening.profiles import Profiles
from made_runs.screening.wording import HarmlessWording
from tests.helpers import DATA

GOAL = Goal.of(None, 0.8)


def vocabulary(kind):
    generator = random.Random(kind)
    return ["".join(generator.choices(ascii_lowercase, k=6)) for _ in range(150)]


def reports(kind, count, seed, characters=None, name=None):
    generator = random.Random(f"{kind}{seed}")
    words = vocabulary(kind) + vocabulary("any")[:40]
    texts = (" ".join(generator.choices(words, k=generator.randint(15, 150))) for _ in range(count))
    device = kind if name is None else name
    return [Report(0, brand_name=device, description_blocks=[text[:characters]]).text() for text in texts]


def held_out(*groups):
    """Each group is some texts and their Jaccard."""
    texts = [text for of_group, _ in groups for text in of_group]
    jaccards = np.array([jaccard for of_group, jaccard in groups for _ in of_group], float)
    uncertainties = np.random.default_rng(0).random(len(texts))
    return HeldOut("reports", uncertainties, jaccards, np.ones(len(texts), bool), Profiles.of(texts))


@pytest.fixture(scope="module")
def held():
    """Good enough on the whole, but not on lenses."""
    return held_out((reports("pump", 500, 0), 0.95), (reports("lens", 100, 0), 0.6))


def promise_for(texts, held, uncertainty=0.1):
    return Promise.of(GOAL, held, texts, [uncertainty] * len(texts))


@pytest.mark.parametrize("size", [1, 10, 150])
def test_a_sheet_like_the_held_out_reports_is_covered(held, size):
    promise = promise_for(reports("pump", size, 1) + reports("lens", size // 5, 1), held)
    assert promise.threshold.value > 0.9
    assert promise.uncovered == {}


@pytest.mark.parametrize("characters", [80, 200])
def test_nothing_is_promised_for_a_sheet_of_texts_that_were_cut_short(held, characters):
    texts = reports("pump", 60, 1, characters)
    promise = promise_for(texts, held)
    assert promise.uncovered == dict.fromkeys(texts, Why.OTHER_SHEET)
    assert "every row needs review" in promise.threshold.account
    assert "far shorter" in promise.note
    assert "Decide about" in promise.note


def test_a_limit_on_a_field_is_noticed_where_it_cuts_many_texts(held):
    assert "cut off at 450 characters" in promise_for(reports("pump", 100, 1, 450), held).note


def test_decided_rows_of_that_length_earn_the_promise():
    promise = promise_for(reports("pump", 60, 1, 80), held_out((reports("pump", 100, 0, 80), 0.95)))
    assert promise.threshold.value
    assert promise.uncovered == {}


def test_another_device_among_known_ones_is_told_by_its_name(held):
    others = reports("pump", 5, 2, name="dental drill")
    assert promise_for(reports("pump", 50, 1) + others, held).uncovered == dict.fromkeys(others, Why.OTHER_DEVICE)


def test_a_sheet_on_a_kind_of_device_on_which_the_model_is_weak_loses_the_promise(held):
    promise = promise_for(reports("lens", 150, 1), held)
    assert set(promise.uncovered.values()) == {Why.OTHER_SHEET}
    assert "not accurate enough on the reports" in promise.note


@pytest.mark.parametrize(
    ("added", "uncertainty"),
    [(reports("pump", 40, 2, 80), 0.1), (reports("lens", 40, 2), 0.1), (reports("pump", 40, 2), 0.99)],
)
def test_forty_unlike_rows_do_not_cost_the_others_their_promise(held, added, uncertainty):
    texts = reports("pump", 84, 1)
    promise = Promise.of(GOAL, held, texts + added, [0.1] * 84 + [uncertainty] * 40)
    assert promise.threshold == promise_for(texts, held).threshold
    assert promise.uncovered == {}


def test_the_promise_is_withdrawn_where_the_model_is_far_less_sure_than_usual():
    texts = reports("pump", 400, 0)
    uncertainties = np.linspace(0, 1, 400)
    held = HeldOut("reports", uncertainties, (uncertainties < 0.5) * 1.0, np.ones(400, bool), Profiles.of(texts))
    sheet = reports("pump", 40, 1)
    promise = Promise.of(GOAL, held, sheet, [0.1] + [0.9] * 39)
    assert promise.uncovered[sheet[0]] is Why.OTHER_SHEET


def test_only_a_target_is_a_promise_and_it_needs_something_to_compare_with(held):
    others = reports("drill", 5, 1)
    assert Promise.of(Goal.of(0.3, None), held, others, [0.1] * 5).uncovered == {}
    unknown = HeldOut(held.name, held.uncertainties, held.jaccards, held.acceptable)
    assert set(promise_for(others, unknown).uncovered.values()) == {Why.UNCHECKED}


def test_a_model_that_is_too_weak_says_so_plainly():
    promise = promise_for(reports("lens", 20, 1), held_out((reports("lens", 100, 0), 0.6)))
    assert promise.note.startswith("The model is not yet accurate enough")


def test_as_many_rows_as_are_asked_for_mostly_earn_the_promise():
    generator = np.random.default_rng(1)

    def draw(size):
        uncertainties = generator.random(size)
        return uncertainties, (generator.random(size) < 0.95 - 0.1 * uncertainties) * 1.0

    def share_earned(size):
        return np.mean([threshold_for_target(*draw(size), 0.8) is not None for _ in range(40)])

    needed = rows_for_promise(*draw(5_000), 0.8)
    assert share_earned(needed) > 0.55 > share_earned(needed // 3)
    assert rows_for_promise(np.zeros(100), np.full(100, 0.7), 0.8) is None


def test_a_stored_summary_of_the_second_format_has_its_validation_reports(tmp_path):
    folder = DATA / "stored" / "familiarity-v2"
    stored = Familiarity.load(folder)
    texts = load(DATA / "stored" / "v1" / "made").table("validation")["text"].to_pylist()
    today = Profiles.of(texts)
    assert stored.validation_profiles.lengths.tolist() == [len(description_of(text)) for text in texts]
    assert (stored.validation_profiles.words != today.words).nnz == 0
    assert (stored.validation_profiles.device_words != today.device_words).nnz == 0
    assert stored.harmless_wording is None

    arrays = read_arrays(folder / NAME)
    for name, value in (("profile.words", arrays["profile.words"] + (1 << 22)), ("validation_keys", np.zeros(1, int))):
        write_arrays(tmp_path / NAME, arrays | {name: value})
        with pytest.raises(InputError, match="damaged"):
            Familiarity.load(tmp_path)


def test_a_stored_summary_of_the_third_format_knows_its_harmless_wording():
    """If this fails, the words are hashed in another way, and stored models would accept nothing."""
    stored = Familiarity.load(DATA / "stored" / "familiarity-v3")
    wording = HarmlessWording(stored.harmless_wording.tolist())
    text = "Synthetic report. The tip broke off. The patient came to no harm. The device was returned."
    assert wording.unaccounted(Passage(text)) == []
    assert wording.unaccounted(Passage(f"{text} RHC.")) == ["rhc"]
    assert stored.validation_accounted.shape == stored.validation_keys.shape
