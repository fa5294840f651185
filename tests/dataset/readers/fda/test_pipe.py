"""Each case is something that FDA's files really do, and that has broken a reader."""

import json
import zipfile
from pathlib import Path

import pytest

from made_dataset import inspect_rows, load
from made_dataset.readers.fda import pipe_join
from tests.helpers import EXPORT_HEADER, as_csv, export_row, record, write_json

HEADERS = {
    "mdrfoi": "MDR_REPORT_KEY|EVENT_KEY|DATE_RECEIVED|CONTACT_ZIP|EVENT_TYPE|DATE_CHANGED|NOE_SUMMARIZED",
    "device": "MDR_REPORT_KEY|DEVICE_SEQUENCE_NO|BRAND_NAME|GENERIC_NAME|MANUFACTURER_D_NAME|DEVICE_OPERATOR|"
    "DEVICE_REPORT_PRODUCT_CODE",
    "foitext": "MDR_REPORT_KEY|MDR_TEXT_KEY|TEXT_TYPE_CODE|PATIENT_SEQUENCE_NUMBER|DATE_REPORT|FOI_TEXT",
    "patientproblemcode": "MDR_REPORT_KEY|PATIENT_SEQUENCE_NO|PROBLEM_CODE|DATE_ADDED|DATE_CHANGED",
    "foidevproblem": None,
}
BASE = {
    "mdrfoi": ["11||01/05/2023||IN||1"],
    "device": ["11|1|ACME||MAKER||ZZA"],
    "foitext": ["11|5|D|0||IT BROKE."],
    "patientproblemcode": ["11|1|1994|2023/01/05 01:02:03.000|"],
    "foidevproblem": ["11|1069"],
}
DICTIONARY = "\ufeffFDA_CODE,TERM,NCIT_CODE,IMDRF_CODE\r\n"


@pytest.fixture
def write(tmp_path):
    """Writes a whole set of zips, of which `files` replace or add some."""

    def run(**files):
        folder = tmp_path / "pipe"
        folder.mkdir(exist_ok=True)
        for name, rows in (BASE | files).items():
            header = next(header for family, header in HEADERS.items() if name.startswith(family))
            with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                text = "".join(f"{row}\r\n" for row in filter(None, [header, *rows]))
                archive.writestr(f"{name.upper()}.txt", text.encode("latin-1"))
        device = '1069,Break,C1,A0401\r\n1135,"Crack\n",C2,A0404\r\n2379,Device Issue,,\r\n'
        (folder / "deviceproblemcodes2025.csv").write_bytes((DICTIONARY + device).encode())
        (folder / "patientproblemcodes2026.csv").write_bytes((DICTIONARY + "1994,Pain,C3,E2330\r\n").encode())
        return folder

    return run


@pytest.fixture
def read(write, terminology):
    return lambda **files: {row["idx"]: row for row in inspect_rows([write(**files)], [terminology])}


def description(row):
    return row["text"].partition("Description of Event: ")[2]


def test_one_report_is_the_same_in_all_three_formats(read, tmp_path, terminology):
    texts = ["11|7|D|1||LATER\nON.", "11|6|N|1||NOT THIS.", "11|5|D|1||THE MONITOR\x92S TIP BROKE."]
    from_pipe = read(foitext=texts, foidevproblem=["11|1069", "11|2379"])[11]
    terms = ["Break", "Device Issue"]
    write_json(tmp_path / "a.json", [record(11, text=["THE MONITOR\x92S TIP BROKE.", "LATER ON."], device=terms)])
    text = "Event Description: THE MONITOR’S TIP BROKE. Manufacturer Narrative: NO. Event Description: LATER\nON."
    (tmp_path / "b.csv").write_bytes(
        as_csv([EXPORT_HEADER, export_row(11, "2023/01/05", text, ";".join(terms))]).encode()
    )
    assert list(inspect_rows([tmp_path / "a.json", tmp_path / "b.csv"], [terminology])) == [from_pipe] * 2
    assert description(from_pipe) == "the monitor’s tip broke. later on."


def test_a_quote_is_ordinary_text_and_surplus_pipes_belong_to_the_narrative(read):
    rows = read(foitext=['11|5|D|1||"A 5" PIN | BROKE\x00 \x81', "12|6|D|1||NEXT"])
    assert [description(row) for row in rows.values()] == ['"a 5" pin | broke \x81', "next"]


def test_line_breaks_within_fields_also_before_digits_and_a_pipe(read):
    rows = read(
        mdrfoi=["11||01/05/2023|SAN DIEGO\r\n92121|IN||1", "12||01/06/2023||D||1"],
        device=["11|1|AC\nME|PUMP\r\n\r\n|MAKER|NA|ZZA"],
        foitext=["11|5|D|1||CALL\n5551234|EXT 2\r\nTODAY"],
    )
    assert (rows[11]["event_type"], rows[12]["event_type"], description(rows[11])) == (
        "Injury",
        "Death",
        "call 5551234|ext 2 today",
    )
    assert rows[11]["text"].startswith("Device Information: pump (ac me; maker) operated by not applicable\n")


def test_keys_of_any_length_padding_and_decimal_spelling_join(read):
    rows = read(device=[" 11.0 |1.0|ACME||MAKER||ZZB"], patientproblemcode=["11.0|0.0|1994.0||"])
    assert (list(rows), rows[11]["product_code"], rows[11]["assigned"]) == ([11], "ZZB", ["A0401", "E2330"])


def test_a_text_row_in_two_years_counts_once_and_problems_from_every_file_count(read):
    row = read(foitext2022=BASE["foitext"], foidevproblem_thru2025=["11|1135|2020/01/01", "11|9999"])[11]
    assert (description(row), row["assigned"]) == ("it broke.", ["A0401", "A0404", "E2330"])
    assert row["unmapped_terms"] == ["FDA device problem 9999"]


def test_change_wins_over_add_which_wins_over_the_base(read):
    rows = read(
        mdrfoi=["11||01/05/2023||M||1", "12||01/05/2023||M||1"],
        mdrfoiAdd=["11||01/05/2023||O||1", "12||01/05/2023||O||1"],
        mdrfoiChange=["11||01/05/2023||D|03/01/2023|1", "11||01/05/2023||IN|02/01/2023|1"],
        deviceChange=["11|3|THIRD||||C", "11|2|RENUMBERED||||B"],
        foitextAdd=["11|6|D|1||ADDED.", "11|7|D|1||KEPT."],
        foitextChange=["11|6|D|1||CHANGED.", "11|7|D|1||"],
    )
    assert (rows[11]["event_type"], rows[12]["event_type"], rows[11]["product_code"]) == ("Death", "Other", "B")
    assert description(rows[11]) == "it broke. changed. kept."


def test_a_narrative_of_ten_million_characters(read):
    assert len(description(read(foitext=["11|5|D|1||" + "WORD " * 2_000_000])[11])) == 9_999_999


def test_a_build_joins_across_shares_and_counts_what_it_cannot_use(made, write, terminology, monkeypatch):
    monkeypatch.setattr(pipe_join, "PARTITION_BYTES", 300)
    keys = {11: "01/05/2023", 12: "01/05/2024", 13: "01/05/2025", 14: "01/06/2023"}
    folder = write(
        mdrfoi=["10||01/05/2023|A|B|M||1", *(f"{key}||{day}||M||1" for key, day in keys.items())],
        foitext=[f"{key}|{key}|D|1||EVENT {key}" for key in (10, 11, 12, 13)],
        foidevproblem=[f"{key}|1069" for key in keys],
    )
    outcome = made("build", folder, "--terminology", terminology)
    assert outcome.status == 0
    assert "left out 1 row(s) with the wrong number of fields, the first at line 2" in outcome.err
    manifest = load().manifest
    assert (manifest["dropped"]["no_date"], manifest["dropped"]["no_description"], load().size("train")) == (1, 1, 1)
    assert sum(entry["malformed_rows"] for entry in manifest["inputs"]) == 1


def test_an_incomplete_set_names_what_is_missing(made, write, terminology):
    folder = write()
    for dictionary in folder.glob("*.csv"):
        dictionary.unlink()
    made("build", folder, "--terminology", terminology).refused("FDA's numbers")
    (folder / "foidevproblem.zip").unlink()
    made("build", folder, "--terminology", terminology).refused("missing: device problems (foidevproblem*).")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_any_line_end_gives_the_same_rows(terminology, tmp_path, end):
    rows = [HEADERS["mdrfoi"], "11||01/05/2023|SAN\rDIEGO|M||1", "12||01/06/2023||D||1", ""]
    (tmp_path / "mdrfoi.txt").write_bytes(end.join(rows).encode())
    found = [(row["idx"], row["event_type"]) for row in inspect_rows([tmp_path / "mdrfoi.txt"], [terminology])]
    assert found == [(11, "Malfunction"), (12, "Death")]


def test_a_cut_off_file_is_refused(made):
    Path("mdrfoi.txt").write_text(f"{HEADERS['mdrfoi']}\n11||01/05/2023||M||1\n12||01/0")
    made("inspect", "mdrfoi.txt").refused("mdrfoi.txt", "cut off", "line 3")


def test_real_files_give_their_counts(made, real, annexes):
    seen = json.loads(made("inspect", real / "reports" / "pipe", "--json").out)
    assert [(file["format"], file["records"]) for file in seen["files"]] == [
        ("pipe-device", 53_113),
        ("pipe-text", 32_058),
        ("pipe-master", 9),
    ]
    made("build", real / "reports" / "pipe", "--terminology", annexes).refused("patient problems", "device problems")
