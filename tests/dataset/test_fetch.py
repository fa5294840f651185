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
    assert "MiB" in fetch("--dry-run").err and not Path("dumps").exists()
    fetch("--from", "2024-03-31", "--until", "2024-06-30")
    assert sorted(path.parent.name for path in Path("dumps").glob("*/*.zip")) == ["2024q1", "all_other"]
    fetch("--from", "2025-01-01", "--until", "2024-01-01").refused("out of order")


def test_a_cut_connection_resumes_and_errors_are_retried(fetch, fda):
    fda.faults = {FIRST: ["cut", 500, "cut", 429], SECOND: ["corrupt"], "download.json": [500]}
    assert fetch().status == 0
    assert all(Path("dumps", name).read_bytes() == zipped(records) for name, records in fda.parts.items())
    ranges = [request.get("Range") for request in parts_asked(fda) if FIRST in request["path"]]
    assert ranges[0] is None and all(ranges[1:]) and ranges[1] != ranges[-1]


def test_a_partial_file_of_an_older_export_is_not_continued(fetch, fda):
    fda.faults = {FIRST: ["cut", *[500] * 5]}
    fetch().refused(FIRST, "HTTP 500", "goes on from here")
    fda.parts[FIRST] = fda.parts[FIRST][::-1]
    assert fetch().status == 0
    assert Path("dumps", FIRST).read_bytes() == zipped(fda.parts[FIRST]) and len(parts_asked(fda)) == 4


def test_only_what_changed_is_downloaded_and_replaced_parts_go(fetch, fda):
    fetch()
    assert "0 new" in fetch().out and not parts_asked(fda)
    Path("dumps/2024q3/mine.zip").touch()
    fda.exported = "2026-10-21"
    fda.parts[SECOND] = [record(500, "20240106")]  # rewritten at the same size
    fda.parts["2024q3/device-event-0001-of-0002.json.zip"] = fda.parts.pop(THIRD)
    assert "2 new" in fetch().out
    assert Path("dumps", SECOND).read_bytes() == zipped(fda.parts[SECOND])
    assert not Path("dumps", THIRD).exists() and Path("dumps/2024q3/mine.zip").exists()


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
    assert 0.3 in slept and any(0 < seconds <= 0.05 for seconds in slept)
    fda.faults, fda.fault_headers = {"download.json": [429]}, {"Retry-After": "40000"}
    fetch().refused("OVER_RATE_LIMIT", "OPENFDA_API_KEY")


@pytest.mark.parametrize("count", [7, 10, 25, 30])
def test_a_search_follows_the_links_to_its_end(fetch, fda, count):
    fda.records, fda.faults = fda.records[:count], {"search_after=10": ["cut", 429]}
    assert f"{count} reports match" in fetch("--search", "event_type:Death").err
    assert inspect(["dumps"])["reports"] == count


def test_a_search_keeps_plus_signs_and_its_or(fetch, fda):
    fetch("--search", 'event_type:Death+OR brand:"A&B"', "--from", "2025-02-01", "--until", "2025-03-31")
    path = fda.requests[0]["path"].replace("%5B", "[").replace("%5D", "]")
    assert "search=(event_type:Death+OR+brand:%22A%26B%22)+AND+date_received:[2025-02-01+TO+2025-03-31]&" in path
    assert inspect(["dumps"])["reports"] == 10
    fetch("--search", "event_type:Nothing").refused("No report matches")


def test_a_search_resumes_and_is_not_repeated_until_fda_updates(fetch, fda):
    fda.faults = {"search_after=20": [500] * 6}
    fetch("--search", "Death").refused("goes on from here")
    assert not list(Path("dumps").glob("search-*"))
    assert "1 new" in fetch("--search", "Death").out and "0 new" in fetch("--search", "Death").out
    fda.records = fda.records[:12]
    assert "2 new" in fetch("--search", "Death").out and inspect(["dumps"])["reports"] == 12


def test_the_key_goes_to_the_api_alone_and_is_never_shown_or_saved(fetch, fda, monkeypatch):
    monkeypatch.setenv("OPENFDA_API_KEY", "s3cret")
    outcomes = fetch(), {request["user"] for request in fda.requests}, fetch("--search", "Death")
    assert outcomes[1] == {""} and fda.requests[0]["user"] == "s3cret"
    assert "s3cret" not in repr((outcomes, contents("dumps"), [request["path"] for request in fda.requests]))
    monkeypatch.setenv("OPENFDA_API_KEY", "wrong")
    fetch("--search", "Death").refused("Check the key")


def test_the_real_demo_needs_no_key(made, fda, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 999)
    outcome = made("demo", "--real", "--base-url", fda.url)
    assert outcome.status == 0 and "Macro-F1" in outcome.out and "synthetic" not in outcome.out
    assert [load().size(split) for split in ("train", "validation", "test")] == [20, 5, 5]
    assert made("demo", "--real", "--base-url", fda.url).status == 0
