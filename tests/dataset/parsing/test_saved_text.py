"""Text files as people save them: encodings, separators, titles, lists of labels and odd dates."""

import json
from pathlib import Path

import pytest

from made_dataset import Columns, InputError, Taxonomy, inspect, load, read_terminology
from made_dataset.parsing.sources import CHUNK, Source
from made_dataset.readers.fda.pipe import PipeFile
from made_dataset.readers.formats import detect
from made_dataset.readers.records import read_records
from made_dataset.readers.terminology_files import read_edition
from made_dataset.report import clean
from made_dataset.taxonomy import Term
from made_training import load_model
from tests.helpers import DATA, EXPORT_HEADER, as_csv, export_row, read_lines, record, write_json

SHEETS = DATA / "sheets"
NAMED = ("--text-column", "Description", "--label-column", "Codes", "--date-column", "Received")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["PENDING EVALUATION. éRESULT", "||1|2|||“ÄÖÜß” µ°\n" * 9, "plain " * 40 + "€5"])
def test_bytes_give_the_same_text_whole_and_streamed(tmp_path, text, encoding):
    (tmp_path / "t.txt").write_bytes(text.encode(encoding))
    source = Source(tmp_path / "t.txt")
    assert source.decoded()[0] == text
    assert b"".join(source.utf8_chunks()).decode() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_character_may_lie_across_two_chunks(tmp_path, encoding):
    for padding in range(CHUNK - 6, CHUNK):
        text = "a" * padding + "€😀é end"
        (tmp_path / "t.txt").write_bytes(text.encode(encoding))
        assert b"".join(Source(tmp_path / "t.txt").utf8_chunks()).decode() == text


def test_fdas_pipe_files_have_one_encoding_whatever_their_beginning_looks_like(tmp_path, caplog):
    filler = b"".join(b"%d|1|D|1||%s\r\n" % (key, b"X" * 1000) for key in range(10, 610))
    header = b"MDR_REPORT_KEY|MDR_TEXT_KEY|TEXT_TYPE_CODE|PATIENT_SEQUENCE_NUMBER|DATE_REPORT|FOI_TEXT\r\n"
    (tmp_path / "foitext.txt").write_bytes(header + b"1|1|D|1||\xc2\xae\r\n" + filler + b"2|1|D|1||IT\x92S \x81\r\n")
    texts = {key: clean(fields[0]) for key, fields in PipeFile(Source(tmp_path / "foitext.txt"), "text")}
    assert (texts[1], texts[2]) == ("Â®", "IT’S \x81")
    assert not caplog.text


def test_json_that_stops_being_utf8_is_refused_with_its_line(made):
    Path("r.jsonl").write_bytes((json.dumps(record(1)) + "\n").encode() * 2000 + b'{"x": "caf\xe9"}')
    made("inspect", "r.jsonl").refused("r.jsonl, line 2,001", "not utf-8", "--encoding")


@pytest.mark.parametrize(("encoding", "text"), [("cp1250", "pęknięta łyżka"), ("mac-roman", "schläuche, café")])
def test_other_code_pages_are_right_once_named_and_a_marked_file_stays_unicode(made, terminology, encoding, text):
    Path("export.csv").write_bytes(as_csv([EXPORT_HEADER, export_row(1, text=text)]).encode(encoding))
    Path("unicode.csv").write_bytes(as_csv([EXPORT_HEADER, export_row(2, text=text)]).encode("utf-8-sig"))
    Path("lines.json").write_bytes(json.dumps(record(3, text=text), ensure_ascii=False).encode(encoding))
    files = ("export.csv", "unicode.csv", "lines.json")
    done = made("inspect", *files, "--rows", "--encoding", encoding, "--terminology", terminology)
    assert [json.loads(row)["text"].endswith(text) for row in done.out.splitlines()] == [True] * 3
    assert not done.err
    made("inspect", "export.csv", "--encoding", "klingon").refused("--encoding klingon", "cp1250")
    made("inspect", "export.csv", "--encoding", "utf-8").refused("export.csv, line 1", "--encoding")


@pytest.mark.parametrize(("encoding", "text"), [("cp1250", "Łucja Żółć"), ("cp1251", "Пациент скончался")])
def test_a_file_that_is_not_unicode_is_told_the_encoding_and_its_first_affected_cell(made, encoding, text):
    Path("s.csv").write_bytes(f"Description,Reporter\nIt leaked.,Ann\nIt broke.,{text}\n{text},Bo\n".encode(encoding))
    told = made("inspect", "s.csv", "--text-column", "Description").err
    assert told.count("s.csv is not Unicode, and was read as cp1252") == 1
    assert f"row 3, column 'Reporter', reads {text.encode(encoding).decode('cp1252')!r}" in told


def test_a_named_encoding_is_obeyed_where_the_bytes_are_also_utf8(tmp_path, caplog):
    (tmp_path / "s.csv").write_bytes("Description\nPÓŁ\n".encode("cp1250"))
    [unnamed] = read_records(tmp_path / "s.csv", Columns("Description"))
    [named] = read_records(tmp_path / "s.csv", Columns("Description"), "cp1250")
    assert (unnamed.cells["Description"], named.cells["Description"]) == ("Pӣ", "PÓŁ")
    assert "may be UTF-8: row 2" in caplog.text


def test_half_a_character_is_replaced_and_two_halves_are_joined(cpu_run):
    assert clean("cut \ud83d and \ud83d\ude00") == "cut \ufffd and 😀"
    texts = ["It broke \ud83d", "Description of Event: it broke \ud83d", "It broke \ufffd"]
    first, *others = load_model(cpu_run.folder).predict(texts)
    assert [row.scores for row in others] == [first.scores] * 2


def test_build_refresh_and_predict_take_the_encoding(made, terminology, cpu_run):
    days = ["2023/01/05", "2024/01/05", "2025/06/30", "2025/09/30"]
    rows = [export_row(key, day, f"łyżka {'ę' * key}") for key, day in enumerate(days, 1)]
    Path("fda.csv").write_bytes(as_csv([EXPORT_HEADER, *rows]).encode("cp1250"))
    made("build", "fda.csv", "--terminology", terminology, "--encoding", "cp1250")
    made("refresh", "fda.csv", "--encoding", "cp1250")
    assert load()["train"][0]["text"].endswith("łyżka ę")
    assert load()["test"][0]["text"].endswith("łyżka ęęęę")
    made("predict", cpu_run.folder, "fda.csv", "--encoding", "cp1250", "--out", "o.jsonl")
    assert read_lines("o.jsonl")[0]["Event Text"] == "łyżka ę"


def test_a_history_with_lists_builds_and_one_without_codes_is_told_so(made, terminology):
    assert made("build", SHEETS / "list-labels.csv", *NAMED, "--terminology", terminology).status == 0
    assert load()["train"][0]["assigned"] == ["A0401"]
    assert not any(load().manifest["dropped"].values())
    wrong = (*NAMED[:3], "Complaint", *NAMED[4:])
    made("build", SHEETS / "list-labels.csv", *wrong, "--terminology", terminology).refused("'L-1'", "--label-column")


def test_a_retired_term_is_read_as_we_write_it():
    taxonomy = Taxonomy({"A0203": Term("Defective Device", retired=True), "A0401": Term("Break")})
    row = list(read_records(SHEETS / "retired-roundtrip.csv", Columns("Description", labels="Codes")))[1]
    assert taxonomy.assign(row.report) == (["A0203", "A0401"], [])


def test_a_few_unreadable_dates_are_counted_and_a_column_of_them_is_refused(made, terminology):
    done = made("build", SHEETS / "one-unknown-date.csv", *NAMED, "--terminology", terminology)
    assert "row 3: 'Received' 'unknown'" in done.err
    assert load().manifest["dropped"]["no_date"] == 1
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
    assert seen["files"][0]["format"] == "spreadsheet"
    assert seen["reports"] == 3
    assert inspect(str(write_json("one.json", [record(1)])), str(terminology))["reports"] == 1


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("title", ["", "Saved on Monday\n\n"])
def test_tables_of_terms_and_pipe_files_saved_another_way(tmp_path, separator, title):
    def saved(*rows):
        (tmp_path / "saved.txt").write_bytes((title + as_csv(rows, separator)).encode("utf-16"))
        return Source(tmp_path / "saved.txt")

    renamed = saved(["CODE", "TERM"], ["a0401", "Snapped, é"], ["", ""])
    assert detect(renamed) == "terminology"
    assert read_edition(renamed).renamed == [("Snapped, é", "A0401")]
    dictionary = saved([1069, "Break"], [2379, "Issue, é"])
    assert detect(dictionary) == "terminology"
    assert read_edition(dictionary).numbered == {
        1069: "Break",
        2379: "Issue, é",
    }
    texts = saved(["mdr_report_key", "mdr_text_key", "text_type_code", "foi_text"], [11, 5, "D", "A, B; é"], [""] * 4)
    assert detect(texts) == "pipe-text"
    assert list(PipeFile(texts, "text")) == [(11, ("A, B; é", "5", "D"))]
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
