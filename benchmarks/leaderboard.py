"""A board of 200 entries on 10,000 reports: what one more entry costs, and the page's size. Synthetic."""

import argparse
import json
import sys
import time
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measuring import MADE, measure
from msgspec.structs import replace
from scoring import LABELS, SHARES

import made_dataset
from made_core.progress import progress
from made_dataset.building.settings import BuildSettings
from made_runs import Prediction, write_predictions
from made_runs.leaderboard import add_entry, read_board
from made_runs.leaderboard.folder import predictions_file, store_entry
from made_runs.leaderboard.scoring import EntryScorer

PARADIGMS = ("discriminative", "generative", "instruct", "thinking")
TEST_FROM = date(2025, 4, 1)
TEST_DAYS = 91
MAX_PAGE = 2_000_000


def write_release(work: Path, n_test: int) -> made_dataset.Release:
    """Builds a release with the paper's number of labels. Its texts say nothing, since no model reads them."""
    rng = np.random.default_rng(0)
    days = [date(2023, 1, 1)] * (len(LABELS) + 10_000) + [date(2024, 1, 1)] * 100
    days += [TEST_FROM + timedelta(number * TEST_DAYS // n_test) for number in range(n_test)]
    records = []
    for key, day in enumerate(days):
        # The first reports bring each label into the vocabulary.
        codes = [LABELS[key]] if key < len(LABELS) else LABELS[rng.random(len(LABELS)) < SHARES].tolist() or LABELS[:1]
        terms = {annex: [f"Term {code}" for code in codes if code[0] == annex] for annex in "AE"}
        record = {
            "mdr_report_key": str(key + 1),
            "date_received": f"{day:%Y%m%d}",
            "product_problems": terms["A"],
            "patient": [{"patient_problems": terms["E"]}],
            "mdr_text": [{"text_type_code": "Description of Event or Problem", "text": f"Synthetic report {key}."}],
        }
        records.append(record)
    terminology = [{"code": code, "term": f"Term {code}", "codehierarchy": code} for code in LABELS.tolist()]
    (work / "reports.json").write_text(json.dumps({"results": records}))
    (work / "terminology.json").write_text(json.dumps(terminology))
    settings = BuildSettings(test_from=TEST_FROM, downsample=False, near_duplicates=False, min_label_count=1)
    return made_dataset.build(
        work / "reports.json", work / "made", terminology=work / "terminology.json", settings=settings, synthetic=True
    )


def write_model(path: Path, release: made_dataset.Release, seed: int) -> Path:
    """Writes the predictions of a made-up model of random skill, with a score for each code that it gives."""
    rng = np.random.default_rng(seed)
    recall = rng.uniform(0.3, 0.8)
    test = release.table("test", ["idx", "labels"]).to_pydict()
    guesses = rng.choice(LABELS, (len(test["idx"]), 3), p=SHARES / SHARES.sum()).tolist()
    rows = []
    for idx, labels, guessed in zip(test["idx"], test["labels"], guesses, strict=True):
        scores = {code: rng.beta(2, 2) for code in guessed}
        scores |= {code: rng.beta(2 + 4 * recall, 2) for code in labels if rng.random() < recall}
        rows.append(Prediction(idx, list(scores), {code: round(score, 4) for code, score in scores.items()}))
    write_predictions(path, rows)
    return path


def fill(board: Path, release: made_dataset.Release, n_entries: int, n_models: int, work: Path) -> None:
    """Scores `n_models` models, and enters them under further names until there are `n_entries` entries."""
    scored = []
    for number in progress(range(min(n_models, n_entries)), "Adding", unit="entry"):
        entry = add_entry(
            write_model(work / "model.jsonl", release, number),
            board,
            dataset=release.address,
            name=f"Synthetic model {number + 1}",
            paradigm=PARADIGMS[number % len(PARADIGMS)],
            size=f"{number % 70 + 1}B",
            cutoff="2025-05" if number % 10 == 0 else "2024-12",  # the first is within the test window
            link=f"https://example.org/models/{number + 1}",
        )
        scored.append(entry)
    [on_board] = read_board(board).releases
    for number in range(len(scored), n_entries):
        entry = scored[number % len(scored)]
        declared = replace(entry.declared, name=f"Synthetic model {number + 1}")
        predictions = predictions_file(on_board.folder, entry).read_bytes()
        store_entry(board, on_board.facts, replace(entry, declared=declared), predictions)


def add_one(board: Path, release: made_dataset.Release, predictions: Path) -> str:
    """Adds an entry, and says what that took and touched."""
    opened: set[str] = set()
    is_watching = True

    def watch(event: str, arguments: tuple[object, ...]) -> None:
        if is_watching and event == "open":
            opened.add(str(arguments[0]))

    others = {str(path) for path in board.glob("releases/*/*/synthetic-model-*")}
    sys.addaudithook(watch)
    started = time.process_time()
    with patch.object(EntryScorer, "results", autospec=True, side_effect=EntryScorer.results) as scorer:
        add_entry(predictions, board, dataset=release.address, name="One more")
    seconds = time.process_time() - started
    is_watching = False
    return (
        f"{seconds:.1f} s of processor time; it scored {scorer.call_count} entry, and opened "
        f"{len(opened & others)} of the others' {len(others)} files"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new scratch folder, with 300 MB free")
    parser.add_argument("--entries", type=int, default=200)
    parser.add_argument("--models", type=int, default=40, help="how many differ; the other entries repeat them")
    parser.add_argument("--reports", type=int, default=10_000)
    options = parser.parse_args()
    work = options.work
    work.mkdir(parents=True)
    release = write_release(work, options.reports)
    print(f"{release.size('test'):,} test reports, {len(release.labels):,} labels", flush=True)

    board = work / "board"
    fill(board, release, options.entries, options.models, work)
    newcomer = write_model(work / "model.jsonl", release, options.entries)
    print(f"Adding to an empty board: {add_one(work / 'empty-board', release, newcomer)}")
    print(f"Adding to {options.entries} entries: {add_one(board, release, newcomer)}")
    print(f"The board takes {sum(path.stat().st_size for path in board.rglob('*')) / 1e6:.0f} MB")
    page = work / "leaderboard.html"
    writing = measure(*MADE, "leaderboard", "page", "--board", board, "--out", page)
    print(f"The page takes {page.stat().st_size / 1e6:.2f} MB (target: under {MAX_PAGE / 1e6:.0f}), and {writing}")


if __name__ == "__main__":
    main()
