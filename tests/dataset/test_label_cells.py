"""The parser for codes reads a cell's part whole, or reports it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_dataset import Columns, Report, Taxonomy, read_terminology
from made_dataset.readers.records import read_records
from made_dataset.taxonomy import Term
from tests.helpers import as_csv

NO_SIGNS = "No Clinical Signs, Symptoms or Conditions"
TAXONOMY = Taxonomy(
    {
        "A0401": Term("Break", fda_number=1069),
        "A040101": Term("Fracture", fda_number=1260),
        "A0404": Term("Crack", fda_number=1135),
        "A0405": Term("Erosion"),
        "E1704": Term("Burn(s)", fda_number=1757),
        "E2006": Term("Erosion"),
        "E2330": Term("Pain", fda_number=1994),
        "E2403": Term(NO_SIGNS, fda_number=4582),
    }
)


def assigned(cell, annex=""):
    return TAXONOMY.assign(Report(1, problems=[(annex, cell)]))


@pytest.mark.parametrize(
    "cell",
    [
        *("A0401; E2403", "a0401,e2403", "A0401 E2403", "A0401 and E2403.", "1069/4582", "1069.0, FDA 4582"),
        *(f"Break\n{NO_SIGNS.lower()}", f"A0401 - Break | {NO_SIGNS} (4582)", "Break, 4582,", f"Break,{NO_SIGNS}"),
        *(f"['Break', '{NO_SIGNS}']", f'["Break","{NO_SIGNS}", null]', f"['Break'\n '{NO_SIGNS}']"),
        *("[1069, 'E2403', nan]", f"[Break, {NO_SIGNS}]", "('A0401', 'E2403')"),
        f"IMDRF:A0401: Break E2403 {NO_SIGNS}",
        f"Break [unseen in training]; {NO_SIGNS} [retired]",
        f"A0401 Break (FDA 1069, retired, 85%)\nE2403 {NO_SIGNS} (40%)",
        f"Device Problems Break (1069); Patient Problem {NO_SIGNS} (4582)",
    ],
)
def test_labels_as_people_and_programs_write_them(cell):
    assert assigned(cell) == (["A0401", "E2403"], [])


@pytest.mark.parametrize("cell", ["Burn(s)", "Burn(s) (1757)", "E1704 (Burn(s))", "E1704 - Burn(s) [1757]"])
def test_a_term_may_have_brackets_of_its_own(cell):
    assert assigned(cell) == (["E1704"], [])


@pytest.mark.parametrize(
    "part",
    [
        *("Crack (lot 1994)", "Crack (1994)", "Crack 1994", "Crack (FDA 1994)", "Tired heart (now 1135)"),
        *("A0401 - Break (old; 1994; see there)", "Gremlins (Retired - use 1135)", "Gremlins (1135)", "12/1994"),
        *("Fracture, Slow To Knit", "Break/Crack", "A0401 Crack", "A0401-A0404", "not A0401", "A0401?", "Erosion"),
    ],
)
def test_a_part_that_is_not_read_whole_is_reported_whole(part):
    assert assigned(f"{part}; E2403") == (["E2403"], [part])


def test_a_code_or_number_that_is_unknown_is_reported_by_itself():
    assert assigned("A0401, B0X, 2379, A9999") == (["A0401"], ["2379", "A9999", "B0X"])


def test_lists_and_notes_are_not_part_of_an_unknown_term():
    assert assigned("""["Break, Other", 'Tom\\'s']""") == ([], ["Break, Other", "Tom's"])
    assert assigned("Gremlins [no code]") == ([], ["Gremlins"])
    assert assigned("[]") == ([], [])


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Patient problems", (["A0404", "E2006"], ["1069", "Fracture"])),
        ("Device problems", (["A0401", "A040101", "A0404", "A0405"], [])),
        ("Device and patient codes", (["A0401", "A040101", "A0404"], ["Erosion"])),
    ],
)
def test_a_column_for_one_annex_takes_only_imdrf_codes_of_the_other(tmp_path, title, expected):
    (tmp_path / "s.csv").write_text(as_csv([["Text", title], ["It broke.", "Erosion; Fracture; 1069; A0404 Crack"]]))
    [row] = read_records(tmp_path / "s.csv", Columns("Text", labels=title))
    assert TAXONOMY.assign(row.report) == expected


@given(st.lists(st.sampled_from(["A0401", "1994", "Crack", "(", ")", ",", "-", "/", "and"]), max_size=30), st.data())
def test_an_unknown_word_anywhere_in_a_part_leaves_it_without_codes(words, data):
    words.insert(data.draw(st.integers(0, len(words))), "lot")
    codes, unread = assigned(" ".join(words))
    assert codes == []
    assert len(unread) == 1


def test_every_real_term_is_read_alone_and_in_a_list(annexes):
    taxonomy = read_terminology(annexes)
    for code, term in taxonomy.items():
        cell = f"{code} - {term.term}, {term.term} ({code}), {code}"
        assert taxonomy.assign(Report(1, problems=[(code[0], cell)])) == ([code], [])
