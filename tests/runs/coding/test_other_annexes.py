"""Codes of Annexes B, C, D, F and G, which people type and no model learns. The reports are made up."""

import shutil

import pytest

from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_dataset.readers.sheets.joining import holding_records
from made_dataset.reviews.log import read_decisions
from made_dataset.taxonomy import Taxonomy
from made_runs.coding.review import review
from tests.coded_sheets import COMPLAINTS, fill, write_coded, write_csv
from tests.helpers import DATA

LOG = "decisions.csv"
HISTORY = [[*COMPLAINTS[0], "Codes"], *([*row, "A24"] for row in COMPLAINTS[1:3])]


@pytest.fixture
def labels(taxonomy):
    """The terminology of a model that was stored with only A and E."""
    return Taxonomy({code: term for code, term in taxonomy.items() if code[0] in "AE"})


def learned(labels, *inputs):
    write_csv("history.csv", HISTORY)
    records = read_records(["history.csv", *inputs], Columns("Description", id="Complaint", labels="Codes"))
    return {row.id: labels.assign(row.report) for row in holding_records(records, labels)}


@pytest.mark.parametrize("name", ["coded.xlsx", "coded.csv"])
def test_they_are_typed_as_codes_or_terms_checked_and_logged(taxonomy, name):
    write_coded(name, taxonomy)
    fill(name, {0: "ok; f26; G02002", 1: "ok; No Health Consequences or Impact", 2: "ok; F62"})
    result = review(name, LOG, reviewer="QA")
    assert [row.answer for row in read_decisions(LOG)] == ["A0401; E2330; F26; G02002", "A050401; E2403; F26"]
    assert "'F62' is no code. The nearest are: F26" in result.mistakes[0]
    assert "2 agree with the suggestion" in result.findings()["Decisions"]
    assert result.warnings == []


def test_they_do_not_count_against_the_model_in_the_audit(taxonomy):
    write_coded("coded.csv", taxonomy)
    fill("coded.csv", {2: "ok; F26", 3: "ok"})
    [audit] = review("coded.csv", LOG).audits.values()
    assert audit.jaccards == [1, 1]


@pytest.mark.parametrize("name", ["coded-v1/coded.xlsx", "coded-v2/coded.csv"])
def test_an_older_sheet_takes_them_from_the_terminology_at_hand(made, all_annexes, monkeypatch, name):
    monkeypatch.setenv("MADE_CACHE", "empty")
    coded = shutil.copyfile(DATA / "stored" / name, name.partition("/")[2])
    fill(coded, {0: "ok; F26"})
    assert "does not list Annex F. Give FDA's terminology with --terminology" in made("review", coded).err
    assert made("review", coded, "--terminology", all_annexes).status == 0
    assert read_decisions(LOG)[-1].answer == "A0401; E2330; F26"


def test_a_build_ignores_them_and_keeps_the_rest_of_the_decision(labels, all_annexes):
    write_coded("ann.csv", labels)
    shutil.copy("ann.csv", "bob.csv")
    fill("ann.csv", {0: "ok; F26", 1: "F26"})
    fill("bob.csv", {0: "ok; G02002"})
    result = review(["ann.csv", "bob.csv"], LOG, terminology=all_annexes)
    assert len(result.conflicts) == 1
    assert "no code of Annex A or E" in result.warnings[0]
    expected = {"000101": (["A0401", "E2330"], []), "000102": (["A24"], [])}
    for inputs in ([LOG], ["ann.csv"], ["ann.csv", "bob.csv", LOG]):
        assert learned(labels, *inputs) == expected
