import json
import os
from importlib import metadata
from pathlib import Path

import pytest

from made_dataset import inspect, load
from made_dataset.fetching import client, search
from tests.helpers import contents, record
from tests.openfda_stand_in import serve_openfda, zipped

NAME = "device-event-0001-of-0001.json.zip"
FIRST, SECOND, THIRD, OTHER = (f"{folder}/{NAME}" for folder in ("2023q4", "2024q1", "2024q3", "all_other"))


@pytest.fixture
def fda(terminology, monkeypatch, tmp_path):
    monkeypatch.setattr(client, "INTERVAL", 0)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(search, "PAGE", 10)
    monkeypatch.delenv("MADE_TERMINOLOGY_URL")
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))
    with serve_openfda(terminology) as server:
        server.parts = {
            FIRST: [record(key, "20231201") for key in range(1, 400)],
            SECOND: [record(500, "20240105")],
            THIRD: [record(501, "20240705")],
            OTHER: [record(502, "20250630"), record(503, "")],
        }
        server.records = [record(key, f"2025{key % 6 + 1:02}10", event_type="Death") for key in range(1, 31)]
        yield server


@pytest.fixture
def fetch(made, fda):
    def run(*options):
        fda.requests.clear()
        return made("fetch", "--base-url", fda.url, *options)

    return run


def parts_asked(fda):
    return [request for request in fda.requests if request["path"].endswith(".zip")]


def test_from_nothing_to_a_release_with_the_newest_reports_from_all_other(made, fetch):
    assert "403 reports in 4 part(s)" in fetch().err
    assert made("build", "dumps").status == 0
    assert load().table("test")["idx"].to_pylist() == [501, 502]
    assert {entry["exported"] for entry in load().manifest["inputs"]} == {"2026-10-14"}


def test_dates_choose_quarters_and_a_dry_run_writes_nothing(fetch):
    assert "MiB" in fetch("--dry-run").err
    assert not Path("dumps").exists()
    fetch("--from", "2024-03-31", "--until", "2024-06-30")
    assert sorted(path.parent.name for path in Path("dumps").glob("*/*.zip")) == ["2024q1", "all_other"]
    fetch("--from", "2025-01-01", "--until", "2024-01-01").refused("out of order")


def test_a_cut_connection_resumes_and_errors_are_retried(fetch, fda):
    fda.faults = {FIRST: ["cut", 500, "cut", 429], SECOND: ["corrupt"], "download.json": [500]}
    assert fetch().status == 0
    assert all(Path("dumps", name).read_bytes() == zipped(records) for name, records in fda.parts.items())
    ranges = [request.get("Range") for request in parts_asked(fda) if FIRST in request["path"]]
    assert ranges[0] is None
    assert all(ranges[1:])
    assert ranges[1] != ranges[-1]


def test_a_partial_file_of_an_older_export_is_not_continued(fetch, fda):
    fda.faults = {FIRST: ["cut", *[500] * 5]}
    fetch().refused(FIRST, "HTTP 500", "goes on from here")
    fda.parts[FIRST] = fda.parts[FIRST][::-1]
    assert fetch().status == 0
    assert Path("dumps", FIRST).read_bytes() == zipped(fda.parts[FIRST])
    assert len(parts_asked(fda)) == 4


def test_only_what_changed_is_downloaded_and_replaced_parts_go(fetch, fda):
    fetch()
    assert "0 new" in fetch().out
    assert not parts_asked(fda)
    Path("dumps/2024q3/mine.zip").touch()
    fda.exported = "2026-10-21"
    fda.parts[SECOND] = [record(500, "20240106")]  # rewritten at the same size
    fda.parts["2024q3/device-event-0001-of-0002.json.zip"] = fda.parts.pop(THIRD)
    assert "2 new" in fetch().out
    assert Path("dumps", SECOND).read_bytes() == zipped(fda.parts[SECOND])
    assert not Path("dumps", THIRD).exists()
    assert Path("dumps/2024q3/mine.zip").exists()


def test_a_missing_part_is_named_after_the_others_are_fetched(fetch, fda):
    fda.faults = {SECOND: [404]}
    fetch().refused(SECOND, "404")
    assert "1 new" in fetch().out


def test_a_listing_cannot_write_outside_the_folder(fetch, fda):
    fda.parts = {"../../escape.zip": []}
    fetch().refused("not openFDA's list")


def test_requests_keep_to_the_rate_limit_and_to_retry_after(fetch, fda, monkeypatch):
    monkeypatch.setattr(client, "INTERVAL", 0.05)
    fda.faults, fda.fault_headers = {"download.json": [429]}, {"Retry-After": "0.3"}
    slept = []
    monkeypatch.setattr(client.time, "sleep", slept.append)
    fetch()
    assert 0.3 in slept
    assert any(0 < seconds <= 0.05 for seconds in slept)
    fda.faults, fda.fault_headers = {"download.json": [429]}, {"Retry-After": "40000"}
    fetch().refused("OVER_RATE_LIMIT", "OPENFDA_API_KEY")


@pytest.mark.parametrize("count", [7, 10, 25, 30])
def test_a_search_follows_the_links_to_its_end(fetch, fda, count):
    fda.records, fda.faults = fda.records[:count], {"search_after=10": ["cut", 429]}
    assert f"{count} reports match" in fetch("--search", "event_type:Death").err
    assert inspect(["dumps"])["reports"] == count


def test_a_search_keeps_plus_signs_and_its_or(fetch, fda):
    fetch("--search", 'event_type:Death+OR brand:"A&B"', "--from", "2025-02-01", "--until", "2025-03-31")
    path = fda.requests[1]["path"].replace("%5B", "[").replace("%5D", "]")
    assert "search=(event_type:Death+OR+brand:%22A%26B%22)+AND+date_received:[2025-02-01+TO+2025-03-31]&" in path
    assert inspect(["dumps"])["reports"] == 10
    fetch("--search", "event_type:Nothing").refused("No report matches")


def test_a_search_resumes_and_is_not_repeated_until_fda_updates(fetch, fda):
    fda.faults = {"search_after=20": [500] * 6}
    fetch("--search", "Death").refused("goes on from here")
    assert not list(Path("dumps").glob("search-*"))
    assert "1 new" in fetch("--search", "Death").out
    assert "0 new" in fetch("--search", "Death").out
    fda.records = fda.records[:12]
    assert "2 new" in fetch("--search", "Death").out
    assert inspect(["dumps"])["reports"] == 12


def test_the_key_goes_to_the_api_alone_and_is_never_shown_or_saved(fetch, fda, monkeypatch):
    monkeypatch.setenv("OPENFDA_API_KEY", "s3cret")
    outcomes = fetch(), {request["user"] for request in fda.requests}, fetch("--search", "Death")
    assert outcomes[1] == {""}
    assert [request["user"] for request in fda.requests[:2]] == ["", "s3cret"]
    assert "s3cret" not in repr((outcomes, contents("dumps"), [request["path"] for request in fda.requests]))
    monkeypatch.setenv("OPENFDA_API_KEY", "wrong")
    fetch("--search", "Death").refused("Check the key")


@pytest.mark.slow
def test_the_real_demo_needs_no_key(made, fda, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 999)
    outcome = made("demo", "--real", "--base-url", fda.url)
    assert outcome.status == 0
    assert "Macro-F1" in outcome.out
    assert "synthetic" not in outcome.out
    assert [load().size(split) for split in ("train", "validation", "test")] == [20, 5, 5]
    assert made("demo", "--real", "--base-url", fda.url).status == 0


WORKBOOK = Path("dumps/fda-annexes.xlsx")
SEARCH = ("--search", "Death")


def search_folder():
    [folder] = Path("dumps").glob("search-*")
    return folder


def new_export(fda):
    fda.exported = "2026-10-21"
    fda.parts[SECOND] = [record(500, "20240106")]
    fda.records = fda.records[:12]
    fda.terminology += b"\n"


@pytest.mark.parametrize("options", [(), SEARCH])
def test_every_request_names_the_program_and_the_workbook_comes_first(fetch, fda, options):
    fetch(*options)
    agents = {request["User-Agent"] for request in fda.requests}
    assert agents == {f"made-benchmark/{metadata.version('made-benchmark')}"}
    assert fda.requests[0]["path"].startswith("/media/")
    assert WORKBOOK.read_bytes() == fda.terminology


def test_a_refused_workbook_shows_the_status_and_the_way_by_browser(fetch, fda):
    fda.faults = {"/media/": [403]}
    outcome = fetch()
    assert outcome.status == 0
    assert Path("dumps", FIRST).exists()
    assert outcome.err.index("HTTP 403") < outcome.err.index("in a browser") < outcome.err.index("403 reports")


def test_the_workbook_is_updated_until_someone_edits_it(fetch, fda, tmp_path):
    fetch()
    new_export(fda)
    assert "is kept" not in fetch().err
    assert WORKBOOK.read_bytes() == fda.terminology
    WORKBOOK.write_bytes(b"edited")
    assert (tmp_path / "cache" / WORKBOOK.name).read_bytes() == fda.terminology
    assert "is kept" in fetch().err
    assert WORKBOOK.read_bytes() == b"edited"


def test_a_users_workbook_stays_even_if_it_once_equalled_fdas(fetch, fda):
    WORKBOOK.parent.mkdir()
    WORKBOOK.write_bytes(mine := fda.terminology)
    assert "is kept" not in fetch().err
    new_export(fda)
    assert "is kept" in fetch().err
    assert WORKBOOK.read_bytes() == mine


@pytest.mark.parametrize("name", [SECOND, f"2024q1/.{NAME}.part", f"2024q1/.{NAME}.json", "2024q1"])
@pytest.mark.parametrize("kind", ["file", "link", "dangling link"])
def test_what_sits_in_the_place_of_a_part_is_refused_before_any_is_fetched(fetch, fda, name, kind):
    path, mine = Path("dumps", name), Path("mine.txt").resolve()
    path.parent.mkdir(parents=True)
    if kind != "file":
        path.symlink_to(mine)
    if kind != "dangling link":
        path.write_text("mine")
    fetch().refused(str(path))
    assert not parts_asked(fda)
    assert path.is_symlink() == (kind != "file")
    assert not mine.exists() if kind == "dangling link" else path.read_text() == "mine"


def test_a_changed_part_is_neither_replaced_nor_removed(fetch, fda):
    fetch()
    mine = b"x" * Path("dumps", SECOND).stat().st_size
    Path("dumps", SECOND).write_bytes(mine)
    new_export(fda)
    fetch().refused(str(Path(SECOND)), "Move it away")
    fda.parts["2024q1/device-event-0001-of-0002.json.zip"] = fda.parts.pop(SECOND)
    assert "It is kept" in fetch().err
    assert Path("dumps", SECOND).read_bytes() == mine


def test_a_search_replaces_only_its_own_pages(fetch, fda):
    fetch(*SEARCH)
    folder = search_folder()
    mine = [folder / "notes.md", folder / "page-notes.md", folder.with_name(f".{folder.name}.part") / "notes.md"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert "0 new" in fetch(*SEARCH).out
    new_export(fda)
    assert "2 new" in fetch(*SEARCH).out
    assert inspect(["dumps"])["reports"] == 12
    assert [path.read_text() for path in mine] == ["mine"] * 3
    (page := folder / "page-00002.json.gz").write_text("mine")
    fda.exported = "2026-10-28"
    fetch(*SEARCH).refused(str(page))
    assert page.read_text() == "mine"


@pytest.mark.parametrize("options", [(), SEARCH])
def test_a_damaged_note_is_named(fetch, options):
    fetch(*options)
    note = search_folder() / ".search.json" if options else Path(f"dumps/2024q1/.{NAME}.json")
    for path in (note, Path("dumps/.fda-annexes.xlsx.json")):
        whole = path.read_text()
        wrong_types = json.dumps(dict.fromkeys(json.loads(whole), 1))
        for damaged in ("", whole[:30], "[]", "{}", wrong_types, '{"a":' * 100_000):
            path.write_text(damaged)
            fetch(*options).refused(str(path), "damaged")
        path.write_text(whole)


def test_a_folder_whose_notes_have_no_digests_is_still_updated(fetch, fda, tmp_path):
    fetch()
    fetch(*SEARCH)
    Path("dumps/.fda-annexes.xlsx.json").unlink()
    WORKBOOK.unlink()
    os.link(tmp_path / "cache" / WORKBOOK.name, WORKBOOK)
    for path in Path("dumps").glob("*/.*.json"):
        note = json.loads(path.read_text())
        del note["digests"]
        path.write_text(json.dumps(note))
    assert "0 new" in fetch().out
    new_export(fda)
    assert "1 new" in fetch().out
    assert "2 new" in fetch(*SEARCH).out
    assert WORKBOOK.read_bytes() == fda.terminology


@pytest.mark.parametrize(("options", "method", "name"), [((), "replace", ".zip.part"), (SEARCH, "rename", "1.json.gz")])
def test_a_fetch_that_is_killed_while_it_swaps_files_goes_on(fetch, fda, monkeypatch, options, method, name):
    fetch(*options)
    new_export(fda)
    move = getattr(Path, method)

    def move_and_die(path, target):
        move(path, target)
        if path.name.endswith(name):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, method, move_and_die)
        assert fetch(*options).status != 0
    assert fetch(*options).status == 0
    assert inspect(["dumps"])["reports"] == (12 if options else 403)
