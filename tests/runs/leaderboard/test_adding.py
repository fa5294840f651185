import math
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import made_dataset
from made_runs import compare, score, write_run
from made_runs.evaluation import flat
from made_runs.leaderboard import Declaration, add_entry, adding, folder
from made_runs.leaderboard.records import DETAILS, RANKED_METRICS
from made_training.cpu.baseline import train_baseline
from tests.board_helpers import entries, file_of, guesses
from tests.helpers import contents, read_lines, write_lines

ADD = ("leaderboard", "add")
ON_FIRST = ("--release", "first")


def scored_alone(source, **selection):
    found = flat(score(source, "made", "first", **selection))
    return pytest.approx(
        {name: found[name] for name in RANKED_METRICS + (() if selection else DETAILS) if found[name] is not None},
        abs=1e-9,
    )


def test_an_entry_has_the_figures_of_made_score():
    assert entries()["Linear"].results.scores.values == scored_alone("runs/linear")
    results = entries()["guesses"].results
    assert results.scores.values == scored_alone("guesses.jsonl")
    assert results.after_cutoff.values == scored_alone("guesses.jsonl", after="2024-09-30")
    assert results.before_cutoff.values == scored_alone("guesses.jsonl", before="2024-10-01")
    assert results.warnings == score("guesses.jsonl", "made", "first")["warnings"] != []


def test_an_entry_has_the_novelty_and_the_signals_of_made_score():
    results = entries()["Linear"].results
    scored = score("runs/linear", "made", "first", bootstrap=100)
    assert len(results.novelty) > 1
    assert {name: one.values["jaccard"] for name, one in results.novelty.items()} == pytest.approx(
        {name: group["jaccard"] for name, group in scored["novelty"].items()}
    )
    assert {name: one.values["aurc"] for name, one in results.signals.items()} == pytest.approx(
        {name: scored["other_signals"][name]["aurc"] for name in ("own", "novelty", "label_count")}
    )
    for name, signal in results.signals.items():
        expected = scored["other_signals"][name]["intervals"]["aurc"]
        assert np.ptp(signal.intervals["aurc"]) == pytest.approx(np.ptp(expected), rel=0.25)


def test_macro_f1_is_scikit_learns(first):
    encode = MultiLabelBinarizer(classes=first.labels).fit_transform
    predicted = [set(row["predictions"]) - {"A9999"} for row in read_lines("guesses.jsonl")]
    gold = first.table("test")["labels"].to_pylist()
    expected = f1_score(encode(gold), encode(predicted), average="macro", zero_division=0)
    assert entries()["guesses"].results.scores.values["macro_f1"] == pytest.approx(expected)


def test_the_stored_resamples_give_the_paired_interval_of_made_compare():
    differences = compare("runs/linear", "guesses.jsonl", bootstrap=300)["differences"]
    for metric in ("macro_f1", "jaccard", "prr_stable"):
        lowest, highest = differences[metric]["interval"]
        spread = np.nanstd(entries()["Linear"].resampled(metric) - entries()["guesses"].resampled(metric))
        assert 1.96 * spread == pytest.approx((highest - lowest) / 2, rel=0.2)


def test_resamples_are_paired_whatever_the_order_of_the_rows():
    reordered = write_lines("reordered.jsonl", read_lines("guesses.jsonl")[::-1])
    entry = add_entry(reordered, "board", release="first")
    assert entry.results.resampled == entries()["guesses"].results.resampled
    assert entry.predictions == entries()["guesses"].predictions


@pytest.mark.parametrize("form", ["classifier", "generative"])
def test_the_authors_raw_forms(made, form):
    rows = []
    for row in read_lines("guesses.jsonl"):
        scores = row.get("scores") or {"A24": 0.5}
        if form == "classifier":
            raw = {"predicted_labels": row["predictions"], "label_probabilities": scores}
        else:
            logprobs = {code: {code: [[code, math.log(scores.get(code, 0.1))]]} for code in row["predictions"]}
            raw = {"predictions": row["predictions"], "logprobs": logprobs}
        rows.append({"idx": row["idx"]} | raw)
    assert made(*ADD, write_lines("raw.jsonl", rows), *ON_FIRST).status == 0
    assert entries()["raw"].results.scores.values == scored_alone("raw.jsonl")


def test_a_release_in_the_authors_layout_has_no_sides_of_a_cutoff(first):
    made_dataset.export(first, "exported")
    imported = made_dataset.build("exported", "imported")
    results = add_entry("guesses.jsonl", "other", dataset="imported", cutoff="2024-09").results
    assert results.scores.n_reports == imported.size("test")
    assert results.after_cutoff is None
    assert results.before_cutoff is None


def test_a_file_goes_to_the_newest_release_with_what_its_author_declares(made):
    write_lines("mine.jsonl", guesses(made_dataset.load("made")))
    name = "<b>Modèle</b>: 8B/α"
    declared = ("--paradigm", "instruct", "--size", "8B", "--cutoff", "2024-02", "--link", "https://example.org/m")
    assert "for release second" in made(*ADD, "mine.jsonl", "--name", name, *declared).out
    [entry] = entries("second").values()
    assert entry.declared == Declaration(name, "instruct", "8B", date(2024, 2, 29), "https://example.org/m")
    assert entry.declared.parameters == 8e9
    assert all(path.isascii() and not set(path) & set("<>:") for path in contents("board"))


def test_a_name_may_hold_any_visible_text_but_cannot_turn_the_writing_round():
    for name in ("Llama\xa03", "\U0001f469\u200d\U0001f52c Lab", "\U0001fae9"):  # the last is newer than Python 3.11
        assert Declaration(name).name == name
    with pytest.raises(ValueError, match="printable"):
        Declaration("model\u202e")


def test_only_a_model_without_pretraining_gets_its_cutoff_from_its_run(made, first):
    assert str(entries()["Linear"].declared.cutoff) == first.metadata.splits["train"].last
    write_run("runs/mine", first, name="Mine", test=[["A24"]] * first.size("test"))
    assert "no --cutoff" in made(*ADD, "runs/mine").out
    assert entries()["Mine"].declared.cutoff is None


def test_adding_one_neither_reads_nor_changes_the_others(made):
    for kind in ("entries", "predictions"):
        file_of("linear", kind).write_text("unreadable")
    before = contents("board")
    assert made(*ADD, "guesses.jsonl", *ON_FIRST, "--name", "Another").status == 0
    after = contents("board")
    assert before.items() <= after.items()
    assert len(after) == len(before) + 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["guesses.jsonl"], ["another release", "--release first"]),
        (["runs/linear", "--release", "second"], ["predicts release first", "refresh"]),
        (["few.jsonl", *ON_FIRST], ["too few reports: 10 of"]),
        (["runs/linear", "--name", " LINEAR "], ["already has an entry", "--overwrite"]),
        (["runs/linear", "--name", "New", "--cutoff", "2020-01"], ["learned from reports up to"]),
        (["runs/linear", "--name", "New", "--cutoff", "June"], ["no date"]),
        (["runs/linear", "--name", "New", "--link", "javascript:alert(1)"], ["https://"]),
        (["runs/linear", "--name", "two\nlines"], ["one line"]),
        (["runs/linear", "--name", "New", "--repository", "../x"], ["OWNER/NAME"]),
        (["guesses.jsonl", "--repository", "lab/model"], ["is no run"]),
        (["runs/linear", "--board", "made"], ["not a board"]),
        (["runs/linear", "--board", "hf://lab/board"], ["cannot be written"]),
        (["absent.jsonl"], ["does not exist"]),
    ],
)
def test_what_is_refused_changes_nothing(made, arguments, words):
    write_lines("few.jsonl", read_lines("guesses.jsonl")[:10])
    before = contents(".")
    made(*ADD, *arguments).refused(*words)
    assert contents(".") == before


def test_a_capped_run_is_refused(made, first):
    train_baseline(first, "runs/capped", model="linear", max_eval_samples=20)
    made(*ADD, "runs/capped").refused("too few reports: 20 of", "--max_eval_samples")


def test_uncertainties_whose_sum_overflows_are_refused(made):
    rows = read_lines("guesses.jsonl")
    rows[3] |= {"predictions": ["A04", "A24"], "uncertainties": {"A04": 1.7e308, "A24": 1.7e308}}
    made(*ADD, write_lines("huge.jsonl", rows), *ON_FIRST).refused(f"report {rows[3]['idx']} are too large")


def test_terms_in_place_of_codes_get_a_warning(made):
    rows = [{"idx": row["idx"], "predictions": ["Break"]} for row in read_lines("guesses.jsonl")]
    assert "such as 'Break'" in made(*ADD, write_lines("terms.jsonl", rows), *ON_FIRST).err


def test_a_replacement_that_fails_leaves_the_old_entry_and_one_that_ends_leaves_nothing_of_it(made, monkeypatch):
    replace = (*ADD, "guesses.jsonl", *ON_FIRST, "--name", "Linear", "--overwrite")
    old = entries()["Linear"]
    notes = file_of("linear", "predictions").with_name("notes.txt")
    notes.write_text("mine")

    def interrupt(path, content):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_json", interrupt)
        assert made(*replace).status != 0
    assert entries()["Linear"] == old
    assert len(list(notes.parent.glob("linear-*"))) == 2
    assert made(*replace).status == 0
    assert entries()["Linear"].predictions[:12] in file_of("linear", "predictions").name
    assert notes.read_text() == "mine"


def test_of_two_additions_of_one_name_at_once_one_is_refused(monkeypatch):
    monkeypatch.setattr(adding, "require_free", lambda *_: None)  # as if both had passed the early check
    with ThreadPoolExecutor(2) as pool:
        attempts = [pool.submit(add_entry, "guesses.jsonl", "board", release="first", name="Twin") for _ in range(2)]
    [error] = [attempt.exception() for attempt in attempts if attempt.exception()]
    assert "already has an entry" in str(error)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_what_is_added_to_a_shared_board_is_open_to_its_group_whatever_the_umask():
    shared = Path("shared")
    shared.mkdir()
    shared.chmod(0o770)
    before = os.umask(0o077)
    try:
        add_entry("guesses.jsonl", shared, release="first")
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in shared.rglob("*")}
    assert modes.pop(".lock", 0o666) == 0o666
    assert [modes.pop(name) for name in ("releases", "entries", "predictions")] == [0o770] * 3
    assert sorted(modes.values()) == [0o660] * 6 + [0o770]


def test_a_board_names_no_folder_of_this_machine(board_home):
    assert not any(board_home.name.encode() in data for data in contents("board").values())
