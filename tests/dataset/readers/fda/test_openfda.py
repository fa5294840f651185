import gzip
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_dataset import inspect, inspect_rows
from made_dataset.parsing import json_stream, sources
from tests.helpers import record, write_json

RECORDS = [record(key, text=f'É {key} "results": [\\" }},\n    }},{{ \\') for key in range(1, 8)]
PAGE = {"meta": {"results": {"total": 7}, "note": '"results": ['}, "results": RECORDS}
FORMS = {
    "indented page": json.dumps(PAGE, indent=2),
    "compact page": json.dumps(PAGE, separators=(",", ":"), ensure_ascii=False),
    "results first": json.dumps(dict(reversed(PAGE.items())), indent=4).replace("\n", "\r\n"),
    "bare list": json.dumps(RECORDS, indent=0),
    "lines": "\n\n".join(map(json.dumps, RECORDS)),
    "jq output": "\n".join(json.dumps(one, indent=2) for one in RECORDS),
    "two pages": "\n".join(json.dumps({"results": part}, indent=2) for part in (RECORDS[:3], [], RECORDS[3:])),
}


@pytest.fixture
def rows(terminology, tmp_path):
    def read(content):
        path = content if isinstance(content, Path) else write_json(tmp_path / "in.json", content)
        return list(inspect_rows([path], [terminology]))

    return read


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunk", [37, 900, 1 << 19])
def test_every_form_gives_the_same_reports_wherever_chunks_end(tmp_path, rows, monkeypatch, form, chunk):
    expected = rows(RECORDS)
    assert [row["idx"] for row in expected] == list(range(1, 8))
    monkeypatch.setattr(sources, "CHUNK", chunk)
    (tmp_path / "dump.txt").write_bytes(FORMS[form].encode())
    assert rows(tmp_path / "dump.txt") == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_that_windows_writes(tmp_path, rows, encoding):
    (tmp_path / "dump.json").write_bytes(FORMS["compact page"].encode(encoding))
    assert rows(tmp_path / "dump.json") == rows(RECORDS)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, "gzip"])
def test_packed_files(tmp_path, rows, method):
    if method == "gzip":
        (tmp_path / "packed").write_bytes(gzip.compress(FORMS["lines"].encode()))
    else:
        with zipfile.ZipFile(tmp_path / "packed", "w", method) as archive:
            archive.writestr("part.json", FORMS["indented page"])
            archive.writestr("__MACOSX/._part.json", b"\0\5")
    assert rows(tmp_path / "packed") == rows(RECORDS)


values = st.recursive(
    st.text('"\\{}[],: \nx') | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\x'), inner),
    max_leaves=8,
)


@given(st.lists(st.fixed_dictionaries({"a": values}), max_size=6), st.sampled_from([None, 0, 2]), st.integers(1, 60))
def test_streaming_agrees_with_json_loads(items, indent, size):
    data = json.dumps({"meta": {"results": [1]}, "results": items}, indent=indent).encode()

    class Chunks:
        name = "test"

        def utf8_chunks(self):
            return (data[start : start + size] for start in range(0, len(data), size))

    assert [item for batch in json_stream.RecordStream(Chunks(), dict, "a dict") for item in batch] == items


def test_only_distinct_descriptions_enter_the_text_in_the_order_of_their_keys(rows):
    kinds = {"D": "Description of Event or Problem", "N": "Additional Manufacturer Narrative"}
    blocks = [("100", "D", "SECOND\x92S."), ("99", "D", "FIRST."), ("5", "N", "NOT THIS."), ("101", "D", "first.")]
    texts = [{"mdr_text_key": key, "text_type_code": kinds[kind], "text": text} for key, kind, text in blocks]
    devices = [
        {"device_sequence_number": "2", "generic_name": "B"},
        {"device_sequence_number": "1", "device_operator": "2"},
    ]
    [row] = rows([record(1, mdr_text=texts, device=(), event_type="") | {"device": devices}])
    assert row["text"] == "Device Information: operated by nurse\nDescription of Event: first. second’s."


def test_absent_null_and_repeated_values(rows):
    patients = [{"patient_problems": ["Pain", None]}, {"patient_problems": ["Pain"]}, {"patient_sequence_number": "3"}]
    bare, stub = rows([{"mdr_report_key": 7.0, "device": None}, record(8, device=()) | {"patient": patients}])
    assert (bare["idx"], bare["text"], bare["labels"], bare["date_received"]) == (7, "", [], None)
    assert (stub["assigned"], stub["unmapped_terms"]) == (["E2330"], ["(a problem that openFDA does not name)"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (FORMS["indented page"][:-600], ["cut off", "after record 6"]),
        (FORMS["indented page"][:-1], ["cut off"]),
        (FORMS["lines"][:-9], ["cut off", "after record 6"]),
        (FORMS["bare list"].replace('"3"', "oops", 1), ["record 3"]),
        (FORMS["bare list"].replace('"3"', '"MW3"', 1), ["record 3", "MW3"]),
        ('{"results": [{"safetyreportid": "1"}]}', ["record 1", "mdr_report_key"]),
        ('{"error": {"code": "NOT_FOUND"}}', ["NOT_FOUND"]),
        ('{"results": []}', ["holds no reports"]),
    ],
    ids=range(8),
)
def test_bad_json_is_refused_with_its_place(made, content, words):
    Path("bad.json").write_text(content)
    made("inspect", "bad.json").refused("bad.json", *words)


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:99] + b"\xff\xff" + data[101:]])
def test_a_damaged_zip_is_refused(made, damage):
    with zipfile.ZipFile("part.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("part.json", FORMS["indented page"])
    Path("part.zip").write_bytes(damage(Path("part.zip").read_bytes()))
    made("inspect", "part.zip").refused("part.zip", "damaged")


def test_fdas_longest_narrative_is_read_and_a_record_over_the_limit_is_not(made, rows, monkeypatch):
    long = [record(1), record(2, text="WORD " * 2_000_000)]
    assert len(rows(long)[1]["text"]) > 9_999_000
    monkeypatch.setattr(json_stream, "MAX_RECORD", sources.MIB)
    made("inspect", write_json("long.json", long)).refused("record 2", "limit of 1 MiB")


def test_a_zip_that_expands_too_far_is_refused_unread(made, monkeypatch):
    monkeypatch.setattr(sources, "EXPANSION_FREE_BELOW", 1000)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bomb.json", "[" + " " * 5_000_000 + "]")
    made("inspect", "bomb.zip").refused("bomb.zip", "200 times")


def test_folders_and_patterns_are_expanded_and_each_file_is_read_once(tmp_path, caplog):
    write_json(tmp_path / "2023q1" / "part.json", RECORDS[:4])
    write_json(tmp_path / "2023q2" / "part.json", RECORDS[2:])
    for litter in ("README.md", ".DS_Store", "~$open.xlsx"):
        (tmp_path / litter).write_text("no reports")
    seen = inspect([tmp_path, tmp_path / "*" / "*.json"])
    assert ([file["records"] for file in seen["files"]], seen["reports"], seen["unmapped_terms"]) == ([4, 5], 7, None)
