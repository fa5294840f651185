"""Downsampling: its time on synthetic reports, and what it does to the baseline on the real slice."""

import argparse
import copy
import json
import random
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import MADE, annexes, measure, real_data, the_slice
from sklearn.feature_extraction.text import TfidfVectorizer

import made_dataset
from made_dataset.building.settings import make_settings
from made_dataset.report import description_of
from made_dataset.storage.manifest import Downsampling
from made_runs import score, score_table
from made_training.cpu.baseline import train_baseline


def write_records(path: Path, rows: list[dict]) -> Path:
    """Rows of a release, as openFDA's records again."""

    def record(row: dict) -> dict:
        codes = {annex: [code for code in row["assigned"] if code[0] == annex] for annex in "AE"}
        return {
            "mdr_report_key": row["idx"],
            "date_received": str(row["date_received"]),
            "product_problems": codes["A"],
            "patient": [{"patient_problems": codes["E"]}],
            "device": [{"device_report_product_code": row["product_code"]}],
            "mdr_text": [{"text_type_code": "D", "text": description_of(row["text"])}],
        }

    path.write_text("".join(json.dumps(record(row)) + "\n" for row in rows), encoding="utf-8")
    return path


def _thinning(release: made_dataset.Release) -> Downsampling:
    return (release.metadata.downsampling or {})["train"]


def timing(work: Path, whole: made_dataset.Release, count: int) -> None:
    """Each report is one of the slice's, with two of its sentences replaced by sentences of others."""
    rng = random.Random(0)
    train = whole.table("train").to_pylist()
    sentences = [re.split(r"(?<=\.) ", description_of(row["text"])) for row in train]
    rows = whole.table("validation").to_pylist() + whole.table("test").to_pylist()
    for key in range(count):
        own = rng.randrange(len(train))
        mixed = rng.sample(sentences[own], max(len(sentences[own]) - 2, 1))
        rows.append(
            train[own] | {"idx": key, "text": " ".join(mixed + [rng.choice(rng.choice(sentences)) for _ in "ab"])}
        )
    build = (*MADE, "build", write_records(work / "mixed.jsonl", rows), "--terminology", annexes())
    options = ("--config", "deaths-2025", "--out", work / "mixed", "--overwrite", "--no-near-duplicates")
    without = measure(*build, *options)
    thinned = measure(*build, *options, "--downsample", "--train-size", count // 4)
    account = _thinning(made_dataset.load(work / "mixed"))
    print(f"{account.before:,} to {account.after:,} reports, {account.reached_hdbscan:,} through HDBSCAN")
    print(f"dropped: {account.dropped}\nbuild without downsampling: {without}; with it: {thinned}", flush=True)


def _without(table: pa.Table, keys: set[int]) -> pa.Table:
    return table.filter([key not in keys for key in table["idx"].to_pylist()])


def quality(work: Path, whole: made_dataset.Release, embedder: str) -> None:
    settings = make_settings("deaths-2025", downsample=True, train_size=3_000, embedder=embedder)
    deaths = real_data() / "reports" / "deaths-2025"
    thinned = made_dataset.build(deaths, work / "thinned", terminology=annexes(), settings=settings, overwrite=True)
    account = _thinning(thinned)
    floors = all(own.after >= min(own.before, settings.label_floor) for own in account.labels.values())
    print(f"train {account.after:,}; {account.reached_hdbscan:,} through HDBSCAN; floors kept: {floors}")

    # The peer has a random 3,000 of the same training reports. Both are scored on all of the slice's labels.
    left_out = set(random.Random(0).sample(whole.table("train")["idx"].to_pylist(), whole.size("train") - 3_000))
    peer = copy.copy(whole)
    peer.table = lambda split, columns=None: _without(whole.table(split), left_out).select(columns)  # type: ignore[method-assign]
    runs = {
        name: train_baseline(own, work / name, model="linear", overwrite=True)
        for name, own in (("hdbscan", thinned), ("random", peer))
    }
    print(score_table({name: score(run.predictions_file("test"), whole.dataset) for name, run in runs.items()}))


def near_duplicates(whole: made_dataset.Release) -> None:
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    train = tfidf.fit_transform(whole.table("train")["text"].to_pylist())
    for split in ("validation", "test"):
        rows = whole.table(split).to_pydict()
        exact = (tfidf.transform(rows["text"]) @ train.T).toarray().max(axis=1) >= 0.8
        marked = np.array(rows["near_duplicate"])
        print(f"{split}: exact cosine {exact.sum()}, marked {marked.sum()}, both {(exact & marked).sum()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--reports", type=int, default=200_000, help="for the timing; 0 leaves it out")
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2", help="for the slice")
    options = parser.parse_args()
    whole = the_slice(options.work)
    near_duplicates(whole)
    if options.reports:
        timing(options.work, whole, options.reports)
    quality(options.work, whole, options.embedder)


if __name__ == "__main__":
    main()
