"""All seven annexes are known, while labels and a release's digest stay with A and E."""

import json
from pathlib import Path

import pytest

from made_dataset import Columns, Report, Taxonomy, build, inspect_rows, load, read_terminology, verify
from made_dataset.label_cells import MistypedError, read_cell, read_decision
from made_dataset.readers.records import read_records
from made_dataset.taxonomy import Term, level
from made_dataset.terminology import with_other_annexes
from tests.helpers import DATA, as_csv, one_of_each_split, write_json

OTHERS = {
    "B01": Term("Testing", fda_number=10),
    "C07": Term("Fracture", fda_number=3252),
    "D0108": Term("Poor Design.", fda_number=4301),
    "F26": Term("No Impact", fda_number=2199),
    "G02002": Term("Battery", fda_number=420),
}
LABELS = {"A0401": Term("Break"), "A040101": Term("Fracture"), "E2330": Term("Pain")}
TAXONOMY = Taxonomy(LABELS, other_annexes=Taxonomy(OTHERS))


@pytest.mark.parametrize(
    ("typed", "codes"),
    [
        ("ok; F26; g02002", "A0401 F26 G02002"),
        ("ok F26, Battery", "A0401 F26 G02002"),
        ("2199; FDA 420; Testing (10)", "B01 F26 G02002"),
        ("G02002 Battery (FDA 420)", "G02002"),
        ("Fracture", "A040101"),
        ("C07 Fracture; Fracture (3252)", "C07"),
        ("D0108 Poor Design.; poor design", "D0108"),
    ],
)
def test_a_code_of_any_annex_can_be_typed(typed, codes):
    assert read_decision(typed, ["A0401"], TAXONOMY) == tuple(codes.split())


@pytest.mark.parametrize("typed", ["ok; 10", "ok; F99", "F26 Battery", "F26 - F27", "ok; not F26"])
def test_a_slip_or_a_bare_low_number_is_no_code(typed):
    with pytest.raises(MistypedError):
        read_decision(typed, ["A0401"], TAXONOMY)


def test_other_annexes_are_neither_labels_nor_unmapped_terms():
    report = Report(1, problems=[("", "Break; F26; Battery; F99; B17")])
    assert TAXONOMY.assign(report) == (["A0401"], ["B17", "F99"])
    assert TAXONOMY.assign_all(report) == (["A0401", "F26", "G02002"], ["B17", "F99"])
    # Without those annexes a code cannot be checked, and a term cannot be known.
    assert Taxonomy(LABELS).assign(report) == (["A0401"], ["Battery"])


def test_a_term_in_one_of_fdas_fields_is_never_of_another_annex():
    assert TAXONOMY.assign_all(Report(1, device_problems=["Battery"])) == ([], ["Battery"])


def test_a_column_is_read_in_the_annex_that_it_names(tmp_path):
    titles = ["Health Effect - Impact Code", "Device component", "Investigation findings", "Annex B"]
    (tmp_path / "s.csv").write_text(as_csv([["Text", *titles], ["It broke.", "No Impact", "420", "Fracture", "10"]]))
    [row] = read_records(tmp_path / "s.csv", Columns("Text", labels=titles))
    assert TAXONOMY.assign_all(row.report) == (["B01", "C07", "F26", "G02002"], [])


def test_levels():
    assert [level(code) for code in ("F26", "G02", "G02002", "G0200201", "C010101")] == [1, 1, 2, 3, 3]


def test_a_release_carries_them_outside_its_digest(made, terminology):
    entries = json.loads(terminology.read_text())
    write_json("two.json", [entry for entry in entries if entry["code"][0] in "AE"])
    write_json("r.json", one_of_each_split())
    whole = build("r.json", "made", terminology=terminology)
    assert whole.digest == build("r.json", "bare", terminology="two.json").digest
    assert {code[0] for code in whole.taxonomy} == {"A", "E"}
    assert Taxonomy.from_json(whole.taxonomy.to_json()).all_annexes.propagate(["G02002"]) == ["G02", "G02002"]
    assert "F26" in with_other_annexes(load("bare").taxonomy, [terminology]).all_annexes
    made("publish", "me/made", "--dry-run", "--out", "up")
    assert load("up").taxonomy.other_annexes is None


def test_a_historys_other_codes_do_not_reach_its_labels(made, terminology):
    Path("s.csv").write_text("Text,Codes\nIt broke.,Break; F26; Battery\n")
    [row] = inspect_rows("s.csv", terminology, columns=Columns("Text", labels="Codes"))
    assert (row["labels"], row["unmapped_terms"]) == (["A04", "A0401"], [])


def test_a_stored_release_with_other_annexes_opens():
    dataset = DATA / "stored" / "other-annexes-v1" / "made"
    assert load(dataset).taxonomy.all_annexes["F26"].term == "No Health Consequences or Impact"
    assert verify(dataset) == {"2025q2": []}


@pytest.mark.parametrize(
    ("name", "number", "paths"),
    [
        ("fda-annexes-2025.xlsx", 420, (("G02", "G02002"),)),
        ("imdrf-annexes-2025.xlsx", None, (("G02", "G02002"),)),
        ("FDA-CDRH_NCIt_Subsets.csv", 420, ()),
    ],
)
def test_each_real_format_gives_what_it_has_of_them(real, name, number, paths):
    taxonomy = read_terminology(real / "terminology" / name).all_annexes
    assert taxonomy.annexes == set("ABCDEFG")
    assert (taxonomy["G02002"].term, taxonomy["G02002"].fda_number) == ("Battery", number)
    assert taxonomy["G02002"].paths == paths


def test_every_real_term_of_theirs_is_read_beside_its_code_and_in_its_column(annexes):
    taxonomy = read_terminology(annexes)
    for code, term in taxonomy.other_annexes.items():
        number = f" (FDA {term.fda_number})" if term.fda_number else ""
        assert read_decision(f"{code} {term.term}{number}", [], taxonomy) == (code,)
        [entry] = read_cell(term.term, taxonomy, code[0])
        assert taxonomy.all_annexes[entry.code].term.casefold() == term.term.casefold()
