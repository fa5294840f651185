"""Text files as people save them: encodings, separators, titles, lists of labels and odd dates."""

import json
from pathlib import Path

import pytest

from made_dataset import Columns, InputError, Report, Taxonomy, inspect, load, read_terminology
from made_dataset.decoding import decode, transcoded
from made_dataset.readers.formats import detect
from made_dataset.readers.pipe import PipeFile
from made_dataset.readers.sources import Source
from made_dataset.readers.terminology_files import read_edition
from made_dataset.records import read_records
from made_dataset.report import clean, decode_line
from made_dataset.taxonomy import Term
from tests.helpers import DATA, EXPORT_HEADER, as_csv, export_row, read_lines, record, write_json

SHEETS = DATA / "sheets"
NAMED = ("--text-column", "Description", "--label-column", "Codes", "--date-column", "Received")
TAXONOMY = Taxonomy(
    {
        "A0401": Term("Break", fda_number=1069),
        "A0404": Term("Crack", fda_number=1135),
        "E2403": Term("No Clinical Signs, Symptoms or Conditions"),
    }
)


def assigned(cell):
    return TAXONOMY.assign(Report(1, problems=[("", cell)]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["PENDING EVALUATION. éRESULT", "||1|2|||“ÄÖÜß” µ°\n" * 9, "plain " * 40 + "€5"])
def test_bytes_give_the_same_text_whole_and_in_any_chunks(text, encoding):
    data = text.encode(encoding)
    assert decode(data) == decode_line(data) == text
    for size in (5, 7, 64):
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        assert b"".join(transcoded(chunks, "a file")).decode() == text


def test_a_long_file_may_turn_out_not_to_be_utf8_and_may_hold_zeros():
    chunks = ["café and more".encode(), b"\0\0 plain", b"\x92s tip ", b"\x81 end"]
    assert clean(b"".join(transcoded(chunks, "a file")).decode()) == "café and more\0\0 plain’s tip \x81 end"


@pytest.mark.parametrize(("encoding", "text"), [("cp1250", "pęknięta łyżka"), ("mac-roman", "schläuche, café")])
def test_other_code_pages_are_right_once_named_and_unicode_stays_unicode(made, terminology, encoding, text):
    Path("export.csv").write_bytes(as_csv([EXPORT_HEADER, export_row(1, text=text)]).encode(encoding))
    Path("unicode.csv").write_bytes(as_csv([EXPORT_HEADER, export_row(2, text=text)]).encode())
    Path("lines.json").write_bytes(json.dumps(record(3, text=text), ensure_ascii=False).encode(encoding))
    files = ("export.csv", "unicode.csv", "lines.json")
    rows = made("inspect", *files, "--rows", "--encoding", encoding, "--terminology", terminology).out.splitlines()
    assert [json.loads(row)["text"].endswith(text) for row in rows] == [True] * 3
    made("inspect", "export.csv", "--encoding", "klingon").refused("--encoding klingon", "cp1250")
    made("inspect", "export.csv", "--encoding", "utf-8").refused("export.csv", "--encoding")


def test_build_refresh_and_predict_take_the_encoding(made, terminology, cpu_run):
    days = ["2023/01/05", "2024/01/05", "2025/06/30", "2025/09/30"]
    rows = [export_row(key, day, f"łyżka {'ę' * key}") for key, day in enumerate(days, 1)]
    Path("fda.csv").write_bytes(as_csv([EXPORT_HEADER, *rows]).encode("cp1250"))
    made("build", "fda.csv", "--terminology", terminology, "--encoding", "cp1250")
    made("refresh", "fda.csv", "--encoding", "cp1250")
    assert load()["train"][0]["text"].endswith("łyżka ę") and load()["test"][0]["text"].endswith("łyżka ęęęę")
    made("predict", cpu_run.folder, "fda.csv", "--encoding", "cp1250", "--out", "o.jsonl")
    assert read_lines("o.jsonl")[0]["Event Text"] == "łyżka ę"


@pytest.mark.parametrize(
    "cell",
    [
        "['Break', 'No Clinical Signs, Symptoms or Conditions']",
        '["Break","No Clinical Signs, Symptoms or Conditions", null]',
        "['Break'\n 'No Clinical Signs, Symptoms or Conditions']",
        "[1069, 'E2403', nan]",
        "[Break, No Clinical Signs, Symptoms or Conditions]",
        "('A0401', 'E2403')",
        "Break (1069); No Clinical Signs, Symptoms or Conditions [retired]",
        "A0401 Break (FDA 1069, retired, 85%)\nE2403 No Clinical Signs, Symptoms or Conditions (40%)",
    ],
)
def test_labels_as_programs_write_them(cell):
    codes, unknown = assigned(cell)
    assert codes == ["A0401", "E2403"] and unknown == []


def test_an_unknown_term_with_a_comma_is_one_term():
    assert assigned("Break, Gremlins, Large; Crack") == (["A0401", "A0404"], ["Gremlins, Large"])
    assert assigned("""["Break, Other", 'Tom\\'s']""") == ([], ["Break, Other", "Tom's"])
    assert assigned("Gremlins [no code]") == ([], ["Gremlins"])
    assert assigned("[]") == ([], [])


def test_a_history_with_lists_builds_and_one_without_codes_is_told_so(made, terminology):
    assert made("build", SHEETS / "list-labels.csv", *NAMED, "--terminology", terminology).status == 0
    assert load()["train"][0]["assigned"] == ["A0401"] and not any(load().manifest["dropped"].values())
    wrong = (*NAMED[:3], "Complaint", *NAMED[4:])
    made("build", SHEETS / "list-labels.csv", *wrong, "--terminology", terminology).refused("'L-1'", "--label-column")


def test_a_retired_term_is_read_as_we_write_it():
    taxonomy = Taxonomy({"A0203": Term("Defective Device", retired=True), "A0401": Term("Break")})
    row = list(read_records(SHEETS / "retired-roundtrip.csv", Columns("Description", labels="Codes")))[1]
    assert taxonomy.assign(row.report) == (["A0203", "A0401"], [])


def test_a_few_unreadable_dates_are_counted_and_a_column_of_them_is_refused(made, terminology):
    done = made("build", SHEETS / "one-unknown-date.csv", *NAMED, "--terminology", terminology)
    assert "row 3: 'Received' 'unknown'" in done.err and load().manifest["dropped"]["no_date"] == 1
    wrong = (*NAMED[:5], "Complaint")
    made("build", SHEETS / "one-unknown-date.csv", *wrong, "--terminology", terminology).refused("'U-1'", "5 of 5")


@pytest.mark.parametrize(
    ("content", "first"), [("#;Description\n7;broke\n", "#"), ("\tDescription\n7\tbroke\n", "Column 1")]
)
def test_a_column_whose_name_has_no_letters_is_a_column(tmp_path, content, first):
    (tmp_path / "s.csv").write_text(content)
    [row] = read_records(tmp_path / "s.csv", Columns("Description"))
    assert row.cells == {first: "7", "Description": "broke"}


@pytest.mark.parametrize("before", [[], ["7"]])
@pytest.mark.parametrize("opening", ["The MAUDE database houses reports", "Although MDRs are valuable"])
def test_an_exports_footer_may_reach_any_column(tmp_path, before, opening):
    footer = [*before, opening, *(f" clause {number}" for number in range(16))]
    (tmp_path / "s.csv").write_text(as_csv([EXPORT_HEADER, export_row(1), footer, footer[::-1]], ";"), encoding="utf-8")
    assert [row.report.description() for row in read_records(tmp_path / "s.csv")] == ["event 1."]


def test_a_header_that_is_too_low_is_told_the_limit(made):
    Path("low.csv").write_text("note\n" * 60 + "Id,Description\n1,broke\n")
    made("inspect", "low.csv", "--text-column", "Description").refused("first 50 rows")


def test_inspect_takes_the_column_options_and_a_single_path(made, terminology):
    seen = json.loads(made("inspect", SHEETS / "totals.xlsx", *NAMED, "--json", "--terminology", terminology).out)
    assert seen["files"][0]["format"] == "spreadsheet" and seen["reports"] == 3
    assert inspect(str(write_json("one.json", [record(1)])), str(terminology))["reports"] == 1


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("title", ["", "Saved on Monday\n\n"])
def test_tables_of_terms_and_pipe_files_saved_another_way(tmp_path, separator, title):
    def saved(*rows):
        (tmp_path / "saved.txt").write_bytes((title + as_csv(rows, separator)).encode("utf-16"))
        return Source(tmp_path / "saved.txt")

    renamed = saved(["CODE", "TERM"], ["a0401", "Snapped, é"], ["", ""])
    assert detect(renamed) == "terminology" and read_edition(renamed).renamed == [("Snapped, é", "A0401")]
    dictionary = saved([1069, "Break"], [2379, "Issue, é"])
    assert detect(dictionary) == "terminology" and read_edition(dictionary).numbered == {
        1069: "Break",
        2379: "Issue, é",
    }
    texts = saved(["mdr_report_key", "mdr_text_key", "text_type_code", "foi_text"], [11, 5, "D", "A, B; é"], [""] * 4)
    assert detect(texts) == "pipe-text" and list(PipeFile(texts, "text")) == [(11, ("A, B; é", "5", "D"))]
    problems = saved([11, 1069], [12, 1135])
    assert detect(problems) == "pipe-device-problems"
    assert list(PipeFile(problems, "device-problems")) == [(11, ("1069",)), (12, ("1135",))]


def test_someones_own_table_with_fdas_column_names_is_a_spreadsheet(tmp_path):
    (tmp_path / "s.csv").write_text("MDR_REPORT_KEY,MDR_TEXT_KEY,TEXT_TYPE_CODE,FOI_TEXT\n1,2,D,broke\n")
    assert [row.report.description() for row in read_records(tmp_path / "s.csv", Columns("FOI_TEXT"))] == ["broke"]


@pytest.mark.parametrize("form", ['[{"mdr_report_key": 1, "x": DEEP}]', '{"mdr_report_key": 1, "x": DEEP}\n'])
def test_json_nested_thousands_deep_gets_one_message(made, form):
    Path("deep.json").write_text(form.replace("DEEP", "[" * 50_000 + "]" * 50_000))
    made("inspect", "deep.json").refused("deep.json, record 1", "nested")
    with pytest.raises(InputError, match="nested"):
        read_terminology("deep.json")
