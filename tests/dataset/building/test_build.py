import hashlib
import json
import random
from datetime import date
from pathlib import Path

import datasets
import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from made_dataset import BuildSettings, InputError, build, load
from made_dataset.building import shards
from made_dataset.sampling import stratified_subset
from made_dataset.storage import store
from made_dataset.storage.layout import SPLITS
from made_dataset.vocabulary import buckets_of
from tests.helpers import SLICE, contents, one_of_each_split, record, write_json


@pytest.fixture
def built(tmp_path, terminology):
    def run(records, **options):
        options.setdefault("settings", BuildSettings(near_duplicates=False))
        reports = write_json(tmp_path / "reports.json", one_of_each_split() + records)
        return build(reports, tmp_path / "made", terminology=terminology, **options)

    return run


def keys(release, split):
    return release.table(split)["idx"].to_pylist()


def test_a_row_has_every_column(built):
    release = built([record(5, "20200202", "IT BROKE", ["Fracture", "Device Issue"], ["Headache"])])
    labels = ["A04", "A0401", "A040101", "E01", "E0116", "E23", "E2330"]
    assert release["train"][1] == {
        "idx": 5,
        "text": "Device Information: (acme; maker)\nEvent Type: injury\nDescription of Event: it broke",
        "labels": labels,
        "label_ids": list(range(7)),
        "assigned": ["A040101", "E0116"],
        "unmapped_terms": ["Device Issue"],
        "date_received": date(2020, 2, 2),
        "event_type": "Injury",
        "product_code": "ZZA",
        "near_duplicate": None,
    }
    assert release["test"].features["label_ids"].feature.names == release.labels == labels
    assert release.manifest["partly_mapped_by_year"]["2020"] == {"reports": 1, "partly_mapped": 1}


def test_dates_are_inclusive_and_rows_are_in_order_of_date_then_key(built):
    days = {1: "20231231", 2: "20150101", 3: "20240630", 4: "20240701", 999: "20150101"}
    release = built([record(key, day) for key, day in days.items()])
    assert [keys(release, split) for split in SPLITS] == [[2, 901, 999, 1], [902, 3], [4, 903], [4, 903]]
    assert release.name == "2025q2"


def test_every_dropped_report_is_counted_with_its_reason(built):
    records = [
        record(1, ""),
        record(2, "20141231"),
        record(3, "20250701"),
        record(4, text=[]),
        record(5, device=["Device Issue"], patient=[]),
        record(6, device=["Device Issue"]),
        record(901, "20150101"),
        record(7, "20250101", " event\n901. "),
    ]
    manifest = built(records, settings=BuildSettings(drop_partly_mapped=True), allow_unknown_terms=True).manifest
    reasons = ("no_date", "no_description", "no_label", "partly_mapped", "duplicate_key", "duplicate_description")
    assert {reason: n for reason, n in manifest["dropped"].items() if n} == dict.fromkeys(reasons, 1) | {
        "outside_dates": 2
    }
    assert manifest["records"] == 11
    assert manifest["unmapped_terms"] == {"Device Issue": 2}


def test_of_one_keys_rows_the_latest_then_fullest_then_longest_is_kept(built):
    two = ["Break", "Crack"]
    release = built(
        [
            record(1, text="OLD BUT LONGER", device=two, date_changed="20230101"),
            record(1, text="NEW", date_changed="20230102"),
            record(1, text="NEVER CHANGED", device=two),
            record(2, text="LONGER BUT FEWER CODES"),
            record(2, text="FULLER", device=two),
            record(3, text="THE LONGEST"),
            record(3, text="SHORT"),
        ]
    )
    assert [text.split(": ")[-1] for text in release["train"]["text"]][1:] == ["new", "fuller", "the longest"]


def test_the_vocabulary_comes_from_train_alone(built):
    records = [record(1), record(2, device=["Crack"]), record(3, "20250101", device=["Corroded"], patient=["Nausea"])]
    release = built(records, settings=BuildSettings(min_label_count=2))
    assert release.labels == ["A04", "A0401", "E23", "E2330"]
    assert (release["test"][0]["labels"], release["test"][0]["assigned"]) == (["A04"], ["A040502", "E1020"])


def test_buckets_include_their_lower_bounds():
    counts = {"a": 1000, "b": 999, "c": 100, "d": 99, "e": 10, "f": 9}
    assert buckets_of(counts, 100_000) == {
        "head": ["a"],
        "medium": ["b", "c"],
        "tail": ["d", "e"],
        "extreme_tail": ["f"],
    }


def test_the_test_subset_keeps_shares_and_rare_labels():
    rng = np.random.default_rng(0)
    matrix = rng.random((20_000, 300)) < 0.4 / np.arange(1, 301) ** 1.5
    labels, idx = sparse.csr_array(matrix), np.arange(20_000)
    chosen = stratified_subset(labels, idx, 2_000, seed=0)
    whole, drawn = matrix.sum(axis=0), matrix[chosen].sum(axis=0)
    assert len(set(chosen)) == 2_000
    assert ((drawn > 0) == (whole > 0)).all()
    assert (whole == 1).any()
    at_random = matrix[rng.choice(20_000, 2_000, replace=False)].sum(axis=0)
    assert np.abs(drawn - whole / 10)[whole > 50].sum() < np.abs(at_random - whole / 10)[whole > 50].sum() / 2
    assert np.array_equal(chosen, stratified_subset(labels, idx, 2_000, seed=0))
    assert not np.array_equal(chosen, stratified_subset(labels, idx, 2_000, seed=1))


def test_the_order_of_files_and_the_workers_change_nothing(tmp_path, sample, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", 100)
    records = json.loads(sample[0].read_text())["results"]
    records += [record(1, text="A TIE"), record(1, text="B TIE")] * 2
    settings = BuildSettings(test_size=40)
    whole = build(write_json(tmp_path / "all.json", records), tmp_path / "a", terminology=sample[1], settings=settings)
    random.Random(0).shuffle(records)
    files = [write_json(tmp_path / f"[{n}].json", records[n::3]) for n in (2, 0, 1)]
    parts = build(files, tmp_path / "b[1]", terminology=sample[1], settings=settings, workers=2)
    assert whole.digest == parts.digest
    assert len(whole.files("train")) > 1
    assert whole.size("test") == 40
    assert set(keys(whole, "test")) < set(keys(whole, "test_full"))


def test_split_auto_takes_the_dates_from_the_input(made, terminology):
    write_json("r.json", [record(day, f"202601{day:02}") for day in range(1, 21)])
    made("build", "r.json", "--terminology", terminology).refused(
        "train split", "2026-01-01 to 2026-01-20", "--split auto"
    )
    assert not Path("made").exists()
    assert not Path(".made.work").exists()
    assert made("build", "r.json", "--terminology", terminology, "--split", "auto").status == 0
    assert (load().name, [load().size(split) for split in SPLITS]) == ("2026q1", [14, 3, 3, 3])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--validation-from", "2025-01-01"], ["out of order", "--test-from 2024-07-01 (its default)"]),
        (["--train-from", "01/02/2020"], ["--train-from", "2025-04-30"]),
        (["--min-label-count", "0"], ["--min-label-count"]),
        (["--min-label-count", "9"], ["Lower --min-label-count"]),
        (["--release", "../up"], ["cannot name a release"]),
        (["--config", "typo.yaml"], ["typo.yaml", "train_form"]),
        (["--config", "nothing"], ["paper"]),
        (["--out", "."], ["not a MADE dataset"]),
        (["missing.json"], ["missing.json does not exist"]),
    ],
)
def test_bad_settings_are_refused(made, terminology, options, words):
    Path("typo.yaml").write_text("train_form: 2020-01-01")
    write_json("r.json", one_of_each_split())
    made("build", "r.json", "--terminology", terminology, *options).refused(*words)


def test_a_flag_overrides_the_config(made, terminology):
    Path("c.yaml").write_text("train-from: 2016-01-01\nseed: 4\ndrop_partly_mapped: true")
    write_json("r.json", one_of_each_split())
    made("build", "r.json", "--terminology", terminology, "--config", "c.yaml", "--train-from", "2015-01-01")
    settings = load().manifest["settings"]
    assert (settings["train_from"], settings["seed"], settings["drop_partly_mapped"]) == ("2015-01-01", 4, True)


def test_a_rebuild_needs_overwrite_and_then_loads_with_its_new_rows(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    built([record(1)])
    before = contents("made")
    assert list(datasets.load_dataset("made")["train"]["idx"]) == [901, 1]
    built([record(1)])
    with pytest.raises(InputError, match="--overwrite"):
        built([record(2)])
    assert contents("made") == before
    built([record(2)], overwrite=True)
    assert list(datasets.load_dataset("made")["train"]["idx"]) == [901, 2]
    assert len(contents("made")) == len(before)


def test_releases_load_by_name_stream_and_share_their_files(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = built([], release="2024"), built([record(2, "20250101")], release="b")
    assert first.files("train") == second.files("train")
    assert len(datasets.load_dataset("made")["test"]) == 2
    assert len(datasets.load_dataset("made", "2024")["test"]) == 1
    assert next(iter(datasets.load_dataset("made", split="test", streaming=True)))["idx"] == 2
    for name, digest in second.manifest["outputs"].items():
        assert hashlib.sha256(Path("made", name).read_bytes()).hexdigest() == digest
    assert str(tmp_path) not in json.dumps(second.manifest)
    with pytest.raises(InputError, match="It has: b, 2024"):
        load("made", "c")


def test_a_build_that_fails_at_its_last_step_leaves_the_old_release(built, tmp_path, monkeypatch):
    old = built([record(1)])
    before = contents(tmp_path / "made")
    monkeypatch.setattr(store, "card_text", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        built([record(2)], overwrite=True)
    assert contents(tmp_path / "made").items() >= before.items()
    assert load(tmp_path / "made").digest == old.digest


def test_a_folder_can_be_built_again_with_its_dataset_and_runs_inside_it(made, terminology):
    write_json("r.json", one_of_each_split())
    for _ in range(2):
        assert made("build", ".", "--terminology", terminology).status == 0
        assert made("baseline", "--model", "linear").status == 0


def test_two_builds_cannot_write_one_dataset_at_once(built, tmp_path):
    with store.workspace(tmp_path / "made"), pytest.raises(InputError, match="Another process"):
        built([])


@pytest.mark.slow
def test_the_slice(made, real, annexes):
    assert made("build", real / "reports" / "deaths-2025", "--terminology", annexes, *SLICE).status == 0
    release = load()
    assert [release.size(split) for split in SPLITS] == [4289, 848, 1007, 1007]
    assert [len(codes) for codes in release.buckets.values()] == [89, 219, 267, 0]
    train = {row["idx"]: row for row in release.table("train").to_pylist()}
    assert train[21891570]["assigned"] == ["A150208", "E2008", "E2328"]
    assert train[21891570]["labels"] == ["A15", "A1502", "A150208", "E20", "E2008", "E21", "E23", "E2328"]
    # These two spill into the rows below. Read whole, each repeats an earlier report; cut short, train has 4,291.
    assert {21084391, 21188698} <= train.keys()
    assert not {21084608, 21195317} & train.keys()

    assert made("baseline").status == made("score", "runs/baseline", "--output", "s.json").status == 0
    scores = json.loads(Path("s.json").read_text())
    assert scores["macro_f1"]["overall"] >= 0.14
    assert scores["jaccard"] >= 0.52

    # The index of near-copies finds what the exact cosine does.
    train, test = load().table("train").to_pydict(), load().table("test").to_pydict()
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    known = tfidf.fit_transform(train["text"])
    nearest, marked = (tfidf.transform(test["text"]) @ known.T).toarray().max(axis=1), np.array(test["near_duplicate"])
    assert marked[nearest >= 0.8].mean() >= 0.9
    assert nearest[marked].min() > 0.75
