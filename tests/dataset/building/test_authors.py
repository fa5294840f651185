import json
from pathlib import Path

import pytest

from made_core.files import sha256
from made_dataset import load
from made_dataset.building import authors
from tests.helpers import contents, write_json, write_lines
from tests.hub_stand_in import Repo

TRAIN = [{"idx": 9, "text": "Nine", "labels": ["E0116", "E01"]}, {"idx": 2, "text": "two", "labels": ["E01"]}]
REPO = "ragarwal/MADE-Multilabel-Benchmark"


@pytest.fixture
def layout(tmp_path):
    """A stand-in for the authors' gated data."""
    folder = tmp_path / "theirs"
    write_json(folder / "labels.json", ["E0116", "E01", "A04"])
    write_json(
        folder / "imdrf_terminology.json", {"E0116": {"Term": "Headache", "Definition": "It hurts."}, "E01": "N"}
    )
    write_json(folder / "code_to_parent_codes.json", {"E0116": [["E01", "E0116"], ["E23", "E2330", "E0116"]]})
    write_lines(folder / "train.jsonl", TRAIN)
    write_lines(folder / "val.jsonl", [{"idx": 3, "text": "three", "labels": []}])
    write_lines(folder / "test.jsonl", [{"idx": 4, "text": "four", "labels": ["A04"]}])
    return folder


def test_rows_and_order_are_kept_with_null_for_what_they_lack(made, layout):
    assert made("build", layout).status == 0
    release = load()
    lacking = dict.fromkeys(
        ["assigned", "unmapped_terms", "date_received", "event_type", "product_code", "near_duplicate"]
    )
    assert release["train"][0] == {"idx": 9, "text": "Nine", "labels": ["E01", "E0116"], "label_ids": [1, 0], **lacking}
    assert list(release["train"]["idx"]) == [9, 2]
    assert list(release["test_full"]["idx"]) == [4]
    assert release.buckets == {"head": ["E0116", "E01"], "medium": [], "tail": [], "extreme_tail": ["A04"]}
    assert release.taxonomy.propagate(["E0116"]) == ["E01", "E0116", "E23", "E2330"]
    assert (release.taxonomy["E0116"].term, release.taxonomy["E0116"].definition) == ("Headache", "It hurts.")
    assert made("baseline").status == 0


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("val.jsonl", None, ["lacks val.jsonl"]),
        ("val.jsonl", "", ["val.jsonl is empty"]),
        ("test.jsonl", '{"idx": 1, "text": "x", "labels": []}\n{"idx": 2, "te', ["test.jsonl, line 2"]),
        ("test.jsonl", '{"idx": 1, "text": "x", "labels": ["A99"]}', ["line 1", "A99"]),
        ("labels.json", "{}", ["labels.json", "a list of codes"]),
    ],
)
def test_a_broken_layout_is_refused(made, layout, name, content, words):
    (layout / name).unlink() if content is None else (layout / name).write_text(content)
    made("build", layout).refused(*words)


def test_the_papers_files_are_recognised_by_their_hashes(made, layout, monkeypatch):
    monkeypatch.setattr(authors, "PAPER_TRAIN_SHA256", sha256(layout / "train.jsonl"))
    monkeypatch.setattr(authors, "PAPER_VALIDATION_SHA256", sha256(layout / "val.jsonl"))
    done = made("build", layout)
    assert "by their hashes: train, validation." in done.out
    assert "but not test.jsonl" in done.err
    assert load().manifest["paper_splits"] == ["train", "validation"]
    assert not load().manifest["is_paper_test_set"]


def test_their_longest_report_and_labels_that_the_test_set_lacks(made, layout):
    longest = ("the pump leaked and the patient felt a pain. " * 110_000)[:4_583_994]
    write_lines(layout / "test.jsonl", [{"idx": 4, "text": longest, "labels": ["E01"]}])
    write_lines(layout / "train.jsonl", [*TRAIN, {"idx": 5, "text": longest[:200_000], "labels": ["A04"]}])
    assert made("build", layout).status == 0
    assert load().table("test")["text"].to_pylist() == [longest]
    assert made("baseline").status == 0
    write_lines("perfect.jsonl", [{"idx": 4, "predictions": ["E01"]}])
    assert made("score", "perfect.jsonl", "--output", "scores.json").status == 0
    # One of the three labels occurs, and the average is over all three.
    assert json.loads(Path("scores.json").read_text())["macro_f1"]["overall"] == pytest.approx(1 / 3)
    # The page shows the text of mistakes.
    write_lines("wrong.jsonl", [{"idx": 4, "predictions": ["A04"], "scores": {"A04": 0.9}}])
    assert made("report", "runs/baseline", "wrong.jsonl", "--bootstrap", 0, "--out", "page.html").status == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "the pump leaked" in page
    assert len(page) < 1_000_000


def test_settings_that_would_be_ignored_are_refused(made, layout):
    made("build", layout, "--min-label-count", "5").refused("imported as it is")


def test_from_the_hub_once_its_terms_are_accepted(made, layout, online):
    repo = online.repos[f"datasets/{REPO}"] = Repo(contents(layout), gated=True)
    made("build", f"hf://{REPO}").refused(f"accept its terms at {online.url}/datasets/{REPO}")
    repo.gated = False
    assert made("build", f"hf://{REPO}").status == 0
    assert load().table("train")["idx"].to_pylist() == [9, 2]
