import json
from itertools import permutations

import pytest

from made_dataset import InputError, Report, read_terminology
from made_dataset.terminology import RENAMED_TERMS
from tests.helpers import as_csv, one_of_each_split, write_json
from tests.servers import Handler, serving


def entry(path, term, year=None, **fields):
    note = f"See the Change Log (Release Number {year})." if year else ""
    return {"code": path.split("|")[-1], "term": term, "codehierarchy": path, "status description": note} | fields


@pytest.mark.parametrize(
    ("code", "labels"),
    [
        ("E0116", ["E01", "E0116", "E23", "E2330"]),
        ("E1707", ["E1707", "E23"]),
        ("E120203", ["E12", "E1202", "E120203"]),
        ("E1202", ["E03", "E12", "E1202"]),
    ],
)
def test_propagation_follows_a_codes_own_paths_once(terminology, code, labels):
    assert read_terminology(terminology).propagate([code]) == labels


def test_terms_are_looked_up_in_their_own_field(tmp_path):
    entries = [entry("A26", "Insufficient Device Problem Information"), entry("E24|E2401", "Insufficient Information")]
    taxonomy = read_terminology(write_json(tmp_path / "terms.json", entries))
    both = ["insufficient\xa0 INFORMATION"]
    assert taxonomy.assign(Report(1, device_problems=both)) == (["A26"], [])
    assert taxonomy.assign(Report(1, patient_problems=[*both, "Device Issue"])) == (["E2401"], ["Device Issue"])


def test_the_newest_file_wins_in_any_order_and_old_spellings_still_map(tmp_path):
    old = write_json(tmp_path / "z.json", [entry("E01|E0116", "Sore Head", 2021), entry("E01|E0199", "Gone")])
    new = write_json(tmp_path / "a.json", [entry("E|E23|E0116", "Headache", 2024, Status="Retired")])
    for files in permutations([old, new]):
        taxonomy = read_terminology(*files)
        assert (taxonomy["E0116"].term, taxonomy["E0116"].paths) == ("Headache", (("E23", "E0116"),))
        assert taxonomy["E0116"].retired
        assert taxonomy.release == "2024"
        assert [taxonomy.lookup(term, "E") for term in ("Sore Head", "Gone")] == ["E0116", "E0199"]


def test_a_user_can_extend_the_renamed_terms(tmp_path, terminology):
    (tmp_path / "mine.csv").write_text(as_csv([["Term", "Code"], ["Snapped, Badly", "a0401"]], ";"))
    assert read_terminology(terminology, tmp_path / "mine.csv").lookup("snapped, badly", "A") == "A0401"
    (tmp_path / "mine.csv").write_text("term,code\nSnapped,A9999\n")
    with pytest.raises(InputError, match=r"mine.csv.*A9999"):
        read_terminology(terminology, tmp_path / "mine.csv")


def test_fdas_dictionaries_link_numbers_and_spellings_to_codes(tmp_path, terminology):
    (tmp_path / "new.csv").write_text("FDA_CODE,TERM,NCIT_CODE,IMDRF_CODE\n1069,Break,C1,A0401\n2379,Device Issue,,\n")
    (tmp_path / "old.txt").write_text("1069|Breakage\n1135|Crack\n")
    taxonomy = read_terminology(terminology, tmp_path / "new.csv", tmp_path / "old.txt")
    found = [taxonomy.lookup(term, "A") for term in ("1069", "Breakage", "1135", "2379", "Device Issue")]
    assert found == ["A0401", "A0401", "A0404", None, None]
    assert taxonomy.lookup("1069", "E") is None


def test_a_list_without_hierarchy_cannot_build(made, tmp_path):
    (tmp_path / "nci.csv").write_text("CDRH Preferred Term,CDRH Source Code,IMDRF Code\nBreak,1069,IMDRF:A0401\n")
    write_json("reports.json", one_of_each_split())
    made("build", "reports.json", "--terminology", "nci.csv").refused("nci.csv", "no hierarchy")


def test_the_terminology_comes_from_the_environment_the_cache_or_a_download(made, terminology, monkeypatch, tmp_path):
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))
    write_json("reports.json", one_of_each_split())
    made("build", "reports.json").refused("https://www.fda.gov/media/192166", "--terminology")

    class Site(Handler):
        def do_GET(self):
            self.reply(self.server.page)

    with serving(Site, page=b"<html>Access denied</html>") as site:
        monkeypatch.setenv("MADE_TERMINOLOGY_URL", site.url)
        made("build", "reports.json").refused("not the workbook")
        site.page = terminology.read_bytes()
        assert made("build", "reports.json").status == 0
    assert made("build", "reports.json", "--out", "from-cache").status == 0

    monkeypatch.setenv("MADE_TERMINOLOGY", str(write_json("small.json", [entry("A04|A0401", "Break")])))
    assert json.loads(made("inspect", "reports.json", "--json").out)["unmapped_terms"] == {"Pain": 3}


def test_fdas_workbook_covers_the_papers_labels(real, annexes):
    taxonomy = read_terminology(annexes)
    buckets = json.loads((real / "terminology" / "paper-buckets.json").read_text())
    labels = [code for codes in buckets.values() for code in codes]
    assert len(labels) == 1154
    assert all(taxonomy[code].paths for code in labels)
    assert sum(len(term.paths) > 1 for code, term in taxonomy.items() if code[0] == "E") == 195
    assert sum(not taxonomy[code].selectable for code in labels) == 24
    assert sum(taxonomy[code].retired for code in labels) == 8
    assert "MedDRA" not in json.dumps(taxonomy.to_json())


def test_the_shipped_renamed_terms_cover_every_older_file(real, annexes):
    alone, together = read_terminology(annexes), read_terminology(real / "terminology")
    assert together.terms == alone.terms
    for annex, aliases in together.aliases.items():
        spellings = {key: code for key, code in aliases.items() if not key.isdigit()}
        assert {key: alone.lookup(key, annex) for key in spellings} == spellings
    assert "Central Regurgitation,A050406" in RENAMED_TERMS.read_text()


def test_the_demos_codes_and_paths_are_real(annexes, terminology):
    real_terms = read_terminology(annexes).all_annexes
    for code, term in read_terminology(terminology).all_annexes.items():
        assert (term.term, term.paths) == (real_terms[code].term, real_terms[code].paths)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("imdrf-annexes-2025.xlsx", "A0401"),
        ("imdrf-annex-a-2024.json", "A0401"),
        ("imdrf-annex-e-2022.json", "E0116"),
        ("FDA-CDRH_NCIt_Subsets.csv", "E0116"),
    ],
)
def test_each_real_format_reads_alone(real, name, code):
    assert read_terminology(real / "terminology" / name)[code].term in ("Break", "Headache")
