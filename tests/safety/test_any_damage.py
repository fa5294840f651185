"""Whichever file of a release or run is damaged, a command gives the same result or a clear refusal.

MADE_TEST_SEEDS sets how many seeds are tried.
"""

import json
import os
import random
import re
import shutil
from itertools import cycle
from pathlib import Path

import pytest

from tests.helpers import contents

SEEDS = range(int(os.environ.get("MADE_TEST_SEEDS", 1)))
PREDICT = "predict {} in.csv --text-column Description --review-rate 0.3 --out out/coded.jsonl"
ON_A_RUN = [
    "score {} --dataset made --output out/scores.json",
    "calibrate {} --out out/run",
    "publish me/model --run {} --dataset made --with-text --dry-run --out out/up",
]
COMMANDS = {
    "made": [
        "verify {}",
        "score linear/test.jsonl --dataset {} --output out/scores.json --per-label out/labels.csv",
        "export --dataset {} --out out/export",
        "baseline --model linear --dataset {} --out out/run",
        "publish me/made --dataset {} --with-definitions --dry-run --out out/up",
    ],
    "stack": [*ON_A_RUN, PREDICT],
    "linear": [*ON_A_RUN, PREDICT, "compare {} stack --dataset made --bootstrap 20 --output out/differences.json"],
    "calibrated": [ON_A_RUN[0], PREDICT],
    "prompted": ON_A_RUN,
}


def cut(data, rng):
    line_ends = [found.end() for found in re.finditer(b"\n", data[:-1])]
    return data[: rng.choice(line_ends) if line_ends and rng.random() < 0.7 else rng.randrange(len(data))]


def edit(data, rng):
    """Changes one digit, so that a text file stays well-formed."""
    place = rng.choice([found.start() for found in re.finditer(rb"[0-8]", data)])
    return data[:place] + bytes([data[place] + 1]) + data[place + 1 :]


def flip(data, rng):
    place = rng.randrange(len(data))
    return data[:place] + bytes([data[place] ^ 1 << rng.randrange(8)]) + data[place + 1 :]


def drop_a_key(data, rng):
    content = json.loads(data)
    del content[rng.choice(list(content))]
    return json.dumps(content).encode()


def damages(path, rng):
    """Yields the file's content after each kind of damage; None for deleting it."""
    data = path.read_bytes()
    yield from (None, b"", cut(data, rng), edit(data, rng), flip(data, rng))
    if path.suffix == ".json" and data.startswith(b"{"):
        yield drop_a_key(data, rng)


def result(made, command):
    """Runs the command, and returns its status, its message, and what it printed and wrote but for times."""
    shutil.rmtree("out", ignore_errors=True)
    outcome = made(*command.split())
    has_times = ("run.json", ".made-files.json")
    written = {name: data for name, data in contents("out").items() if not name.endswith(has_times)}
    return outcome, (outcome.out, written)


def stored_files(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file() and "sqlite" not in path.name)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("folder", COMMANDS)
def test_a_command_gives_the_same_result_or_names_the_damaged_file(made, new, folder, seed):
    commands = [command.format(folder) for command in COMMANDS[folder]]
    expected = {}
    for command in commands:
        outcome, expected[command] = result(made, command)
        assert outcome.status == 0, outcome
    refusals = 0
    in_turn = cycle(commands[seed % len(commands) :] + commands[: seed % len(commands)])
    for path in (path for path in stored_files(folder) if path.stat().st_size):
        rng = random.Random(f"{seed} {folder} {path.name}")
        sound = path.read_bytes()
        for content in list(damages(path, rng)):
            path.unlink(missing_ok=True)
            if content is not None:
                path.write_bytes(content)
            command = next(in_turn)
            outcome, found = result(made, command)
            if outcome.status:
                outcome.refused()
                assert path.name in outcome.err or path.name == "README.md", (path, outcome.err)
                refusals += 1
            else:
                assert found == expected[command], (path, command, content and content[-80:])
        path.write_bytes(sound)
    assert refusals > len(stored_files(folder))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("folder", ["baseline", "stack", "prompted"])
def test_a_run_without_hashes_is_checked_by_its_counts(made, old, folder, seed):
    commands = [command.format(folder) for command in (*ON_A_RUN[:2], *([PREDICT] if folder != "prompted" else []))]
    expected = {command: result(made, command)[0].out for command in commands}
    for path in stored_files(folder):
        rng = random.Random(f"{seed} {folder} {path.name}")
        sound = path.read_bytes()
        for content, tried in ((b"", commands[-1:]), (cut(sound, rng), commands)):
            path.write_bytes(content)
            for command in tried:
                outcome, _ = result(made, command)
                if outcome.status:
                    outcome.refused(path.name)
                else:
                    assert outcome.out == expected[command], (path, command)
        path.write_bytes(sound)
