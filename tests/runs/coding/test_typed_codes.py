import pytest

from made_dataset.label_cells import MistypedError
from made_dataset.report import Report
from made_dataset.reviews import code_list
from made_dataset.reviews.typed_codes import completion_note, typed_codes
from made_dataset.taxonomy import Taxonomy, Term
from made_dataset.terminology import read_terminology

SUGGESTED = ["A0401", "E2403"]
TAXONOMY = Taxonomy(
    {
        "A0401": Term("Break", fda_number=1069),
        "A0404": Term("Crack", fda_number=1135),
        "A0405": Term("Erosion"),
        "A160101": Term("Alarm Not Visible"),
        "A24": Term("Adverse Event Without Identified Device or Use Problem"),
        "E2006": Term("Erosion"),
        "E2330": Term("Pain", fda_number=1994),
        "E2403": Term("No Clinical Signs, Symptoms or Conditions"),
    }
)
BOTH_READERS = [
    *((word, "A0401 E2403") for word in ("ok", " OK.", "Yes", "agreed", "✓")),
    *((cell, "A0401 E2330") for cell in ("A0401; E2330", "a0401 e2330", "1069,1994", "Break\nPain", "A0401 + E2330")),
    ("['A0401', 'E2330']", "A0401 E2330"),
    ("ok; A0404", "A0401 A0404 E2403"),
    ("ok; not A0401; A0404", "A0404 E2403"),
    ("ok but not a0401", "E2403"),
    ("ok -A0401 +A0404", "A0404 E2403"),
    ("ok; not A0401, E2403; Crack", "A0404"),
    ("ok; not A0401 Break (FDA 1069, 60%)", "E2403"),
    ("ok; not Break", "E2403"),
    ("ok; not 1069", "E2403"),
    ("A0401.", "A0401"),
    ("Break [unseen in training]; No Clinical Signs, Symptoms or Conditions (E2403)", "A0401 E2403"),
    ("Alarm Not Visible; No Clinical Signs, Symptoms or Conditions", "A160101 E2403"),
    ("Adverse Event Without Identified Device or Use Problem", "A24"),
]
UNCLEAR = ["not A0401", "ok, not A0401, A0404", "A0401; -E2403", "A0401 -> A0404", "A0401-A0404", "A0401?", "ok?"]


def as_built(typed):
    return TAXONOMY.assign(Report(0, decision=(typed, SUGGESTED)))


@pytest.mark.parametrize(("typed", "codes"), BOTH_READERS)
def test_made_review_and_made_build_read_a_cell_alike(typed, codes):
    assert typed_codes(typed, SUGGESTED, TAXONOMY) == tuple(codes.split())
    assert as_built(typed) == (codes.split(), [])


@pytest.mark.parametrize("typed", UNCLEAR)
def test_neither_learns_any_of_an_unclear_cell(typed):
    with pytest.raises(MistypedError, match=r"unclear|takes nothing away"):
        typed_codes(typed, SUGGESTED, TAXONOMY)
    assert as_built(typed)[0] == []


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("A04O1", "'A04O1' is no code. The nearest are: A0401 Break"),
        ("A0401 E233O", "'E233O' is no code. The nearest are: E2330 Pain"),
        ("A4004", "The nearest are: A0404 Crack"),
        ("Brake", "The nearest are: A0401 Break"),
        ("1096", "The nearest are: A0401 Break"),
        ("A0401 Crack", "names A0401 Break, but also A0404 Crack"),
        ("A0401 or A0404", "more than codes"),
        ("A0401 (not sure)", "more than codes"),
        ("Erosion", "in more than one annex. Type its code: A0405 Erosion; E2006 Erosion"),
        ("A0404; ok", "must come first"),
        ("ok; not A0401; not E2403", "leaves no code"),
        ("Crack (lot 1994)", "more than codes"),
        ("ok; not Brake", "The nearest are: A0401 Break"),
        ("x", "Begin with ok or type codes"),
    ],
)
def test_nothing_in_a_cell_is_passed_over(typed, message):
    with pytest.raises(MistypedError) as refusal:
        typed_codes(typed, SUGGESTED, TAXONOMY)
    assert message in str(refusal.value)
    assert as_built(typed) == ([], [typed])


def test_every_real_code_travels_in_a_cell_and_is_read_as_the_sheet_shows_it(annexes):
    labels = read_terminology(annexes)
    full = labels.all_annexes
    packed = code_list.pack_terms(full)
    carried = code_list.unpack_terms(packed)
    assert len(packed) < 32_767
    assert list(code_list.unpack_codes(code_list.pack_codes(full))) == list(labels)
    for code, term in full.items():
        assert carried.propagate([code]) == full.propagate([code])
        for typed in (f"{code} {term.term} (FDA {term.fda_number or 1}, 30%)", f"{code} {term.term}"):
            assert typed_codes(typed, [], carried) == (code,)


@pytest.mark.parametrize(("short", "long"), [("A0401", "A0401; E2330"), ("ok", "ok; not A0401")])
def test_a_decision_that_autocomplete_may_have_extended_is_pointed_out(short, long):
    assert f"{long!r} (2 times, such as row 4)" in completion_note({"row 2": long, "row 3": "A0404", "row 4": long})
    # With the short one in the column too, Excel offers neither.
    assert completion_note({"row 2": long, "row 3": short, "row 4": long, "row 5": short}) == ""
    assert typed_codes(f"{short}.", SUGGESTED, TAXONOMY) == typed_codes(short, SUGGESTED, TAXONOMY)


def test_a_repeated_answer_is_no_suspect_where_nobody_types_a_code_alone():
    assert completion_note({"row 2": "A0401; E2403", "row 3": "ok", "row 4": "A0401; E2403"}) == ""
