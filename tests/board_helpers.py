"""For the leaderboard's tests, which work in a folder that holds `board` and `made`."""

import gzip
import hashlib
import json
import random
from pathlib import Path

from made_runs.leaderboard import read_board
from made_runs.leaderboard.migrations import checksum_of
from tests.helpers import write_json


def guesses(release, seed=0, recall=0.7):
    """A made-up model's rows, with scores for a few labels. Some rows have none, or a code that is no label."""
    rng = random.Random(seed)
    rows = []
    for report in release.table("test", ["idx", "labels"]).to_pylist():
        scores = {code: rng.uniform(0, 0.7) for code in rng.sample(release.labels, 3)}
        scores |= {code: rng.uniform(0.3, 1) for code in report["labels"] if rng.random() < recall}
        row = {"idx": report["idx"], "predictions": [code for code in scores if scores[code] > 0.5]}
        if rng.random() < 0.1:
            row["predictions"].append("A9999")
        if rng.random() < 0.9:
            row["scores"] = scores
        rows.append(row)
    return rows


def entries(release="first", board="board"):
    """Returns a release's entries by name."""
    [found] = [one for one in read_board(board).releases if one.facts.name == release]
    return {entry.name: entry for entry in found.entries}


def file_of(name, kind="entries"):
    [path] = Path("board").glob(f"releases/first-*/{kind}/{name}-*")
    return path


def edit_entry(name, change, cover_up=False):
    """Edits an entry's JSON. To cover that up is to compute its checksum again."""
    path = file_of(name)
    content = json.loads(path.read_bytes())
    change(content)
    if cover_up:
        content["checksum"] = checksum_of(content)
    write_json(path, content)


def edit_predictions(name, change, cover_up=False):
    """Edits an entry's stored rows. To cover that up is to make its hash, file name and checksum fit."""
    path = file_of(name, "predictions")
    rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    change(rows)
    path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))
    if cover_up:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        path.rename(path.with_name(f"{path.name.partition('.')[0]}.{digest[:12]}.jsonl.gz"))
        edit_entry(name, lambda entry: entry.update(predictions=digest), cover_up=True)
