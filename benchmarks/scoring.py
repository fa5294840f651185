"""Scoring at the paper's size, beside `json.loads` and scikit-learn, and the intervals' coverage. Synthetic."""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import evaluate
import msgspec
import numpy as np
from measuring import MADE, measure
from sklearn import metrics

from made_metric import accuracy_scores
from made_runs import Gold, Paired, Prediction, load_paired
from made_runs.evaluation.intervals import intervals
from made_uq_metric import LabelValues

REPORTS = 10_288
LABELS = np.array([f"{'AE'[n % 2]}{n // 100 + 1:02}{n % 100:02}" + "01" * (n % 3 == 0) for n in range(1154)])
BUCKETS = {"head": slice(144), "medium": slice(144, 625), "tail": slice(625, 973), "extreme_tail": slice(973, None)}
NAMED_BUCKETS = {name: LABELS[part].tolist() for name, part in BUCKETS.items()}
# The share of reports with each label, which puts the paper's number of labels in each bucket.
SHARES = np.exp(np.interp(np.arange(1154), [0, 20, 144, 625, 973, 1153], np.log([0.5, 0.06, 1e-2, 1e-3, 1e-4, 1e-5])))
PLAIN_PASS = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def draw(rng: np.random.Generator, reports: int) -> tuple[np.ndarray, np.ndarray]:
    """Gold labels, and the guesses of a model that is worse on rare ones."""
    gold, luck = rng.random((2, reports, len(LABELS)))
    return gold < SHARES, luck < np.where(gold < SHARES, np.linspace(0.75, 0.2, len(LABELS)), SHARES / 3)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def write_files(folder: Path, gold: np.ndarray, scores: np.ndarray, copies: int) -> tuple[object, ...]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.json").write_text(json.dumps(LABELS.tolist()))
    (folder / "buckets.json").write_text(json.dumps(NAMED_BUCKETS))
    with (folder / "test.jsonl").open("wb") as test, (folder / "dense.jsonl").open("wb") as dense:
        for number, (truth, own) in enumerate(zip(gold, scores, strict=True)):
            row = {
                "predictions": LABELS[own > 0.5].tolist(),
                "scores": dict(zip(LABELS.tolist(), own.tolist(), strict=True)),
            }
            for file, content in ((test, {"labels": LABELS[truth].tolist()}), (dense, row)):
                rest = msgspec.json.format(msgspec.json.encode(content), indent=0)[1:]  # spaced as `json.dumps` does
                file.writelines(b'{"idx": %d, %s\n' % (number * copies + copy, rest) for copy in range(copies))
    return (*MADE, "score", folder / "dense.jsonl", "--data-dir", folder)


def files(work: Path, gold: np.ndarray, scores: np.ndarray) -> None:
    commands = (
        write_files(work / "once", gold, scores, 1),
        (sys.executable, "-c", PLAIN_PASS, work / "once" / "dense.jsonl"),
    )
    # The best of three each, in turns.
    ours, plain = map(min, zip(*([measure(*command) for command in commands] for _ in range(3)), strict=True))
    print(f"{(work / 'once' / 'dense.jsonl').stat().st_size / 1e6:.0f} MB: json.loads {plain}; made score {ours}")
    print(f"made score takes {ours.seconds / plain.seconds:.2f} x that pass", flush=True)
    tenfold = measure(*write_files(work / "tenfold", gold, scores, 10))
    (work / "tenfold" / "dense.jsonl").unlink()
    print(f"ten times the rows: {tenfold}, {tenfold.seconds / ours.seconds:.1f} x as long")
    paired = load_paired(work / "once" / "dense.jsonl", gold=Gold.of_files(work / "once"))
    print(f"1,000 resamples: {seconds(lambda: intervals(paired, 1000)):.1f} s", flush=True)


def in_memory(gold: np.ndarray, scores: np.ndarray) -> None:
    sets = {"predictions": (scores > 0.5).astype(int), "references": gold.astype(int)}

    def peer() -> None:
        metrics.f1_score(sets["references"], sets["predictions"], average=None, zero_division=0)
        metrics.jaccard_score(sets["references"], sets["predictions"], average="samples", zero_division=0)

    ours = seconds(lambda: accuracy_scores(sets["predictions"], sets["references"], LABELS.tolist(), NAMED_BUCKETS))
    print(f"F1 by bucket and Jaccard: {ours:.3f} s, {seconds(peer) / ours:.0f} x as fast as scikit-learn")
    for name in ("made_metric", "made_uq"):
        module = evaluate.load(str(Path(__file__).parents[1] / name))
        inputs = sets | {"scores": scores, "labels": LABELS.tolist(), "buckets": NAMED_BUCKETS}
        print(f"{name}.compute: {seconds(partial(module.compute, **inputs)):.2f} s", flush=True)


def coverage(simulations: int, reports: int) -> None:
    """The truth is the mean score over the simulated test sets."""
    rng, found, estimates = np.random.default_rng(1), [], []
    for _ in range(simulations):
        gold, guess = draw(rng, reports)
        rows = [Prediction(n, LABELS[own].tolist()) for n, own in enumerate(guess)]
        truth = Gold({n: LABELS[own].tolist() for n, own in enumerate(gold)}, LABELS.tolist(), NAMED_BUCKETS)
        paired = Paired(rows, LabelValues.absent(*gold.shape), truth)
        found.append(intervals(paired, 50))
        estimates.append(accuracy_scores(*paired.sets, buckets=NAMED_BUCKETS))
    for name in ("macro_f1", *(f"macro_f1_{bucket}" for bucket in BUCKETS), "jaccard"):
        expected = np.mean([own[name] for own in estimates])
        print(f"{name}: covered in {np.mean([own[name][0] <= expected <= own[name][1] for own in found]):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder with 5 GB free")
    parser.add_argument("--simulations", type=int, default=500)
    parser.add_argument("--simulated-reports", type=int, default=1000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore")
    gold, guess = draw(rng, REPORTS)
    scores = np.where(guess, 0.5 + rng.random(gold.shape) / 2, rng.random(gold.shape) / 100)
    files(options.work, gold, scores)
    in_memory(gold, scores)
    if options.simulations:
        coverage(options.simulations, options.simulated_reports)


if __name__ == "__main__":
    main()
