"""Scores a run or a predictions file. The result has the keys of the authors' scorer, and ours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from made_dataset.building.vocabulary import multi_hot
from made_dataset.errors import InputError
from made_dataset.files import StrPath
from made_dataset.progress import log
from made_dataset.release import Release, load
from made_dataset.sampling import seeded_sample
from made_metric import accuracy_scores
from made_uq_metric import LabelValues, uncertainty_scores

from .generations import read_generations
from .gold import Gold
from .predictions import Prediction, Predictions, read_predictions
from .run import Run
from .signals import load_signal, with_signal
from .tables import score_table


@dataclass
class Paired:
    """Predictions beside their gold labels, in the gold side's order."""

    rows: list[Prediction]
    scores: LabelValues
    references: list[list[str]]
    gold: Gold
    n_missing: int

    @property
    def codes(self) -> list[list[str]]:
        return [row.predictions for row in self.rows]

    def uncertainty_scores(self) -> dict[str, Any]:
        return self._judge(self.rows, self.scores)

    def signal_scores(self, name: str) -> dict[str, Any]:
        """PRR and rho of one signal. A row that lacks it has no uncertainty: scores do not stand in."""
        found = self._judge([with_signal(row, (row.signals or {}).get(name)) for row in self.rows], None)
        return {key: value for key, value in found.items() if not key.startswith("ece_plus")}

    def scores_by_signal(self) -> dict[str, dict[str, Any]]:
        names = dict.fromkeys(name for row in self.rows for name in row.signals or ())
        return {name: self.signal_scores(name) for name in names}

    def _judge(self, rows: list[Prediction], scores: LabelValues | None) -> dict[str, Any]:
        uncertainties, uncertainty = [row.uncertainties for row in rows], [row.uncertainty for row in rows]
        return uncertainty_scores(self.codes, self.references, scores, uncertainties, uncertainty, self.gold.labels)


def pair(predictions: Predictions, gold: Gold, skip_missing: bool = False) -> Paired:
    position = {row.idx: number for number, row in enumerate(predictions.rows)}
    keys = [idx for idx in gold.references if idx in position or not skip_missing]
    if not keys:
        raise InputError(
            "No test report is left to score. Check --dataset, --release and the options that leave reports out."
        )
    rows = [predictions.rows[position[idx]] if idx in position else Prediction(idx, []) for idx in keys]
    scores = predictions.scores.take(np.array([position.get(idx, -1) for idx in keys]))
    n_missing = sum(idx not in position for idx in gold.references)
    return Paired(rows, scores, [gold.references[idx] for idx in keys], gold, n_missing)


def score_predictions(
    predictions: Predictions, gold: Gold, *, skip_missing: bool = False, signal: str | None = None
) -> dict[str, Any]:
    """A report without a row counts as an empty prediction, unless `skip_missing`. What is undefined is None."""
    paired = pair(predictions, gold, skip_missing)
    accuracy = accuracy_scores(paired.codes, paired.references, gold.labels, dict(gold.buckets))
    by_bucket = {key.removeprefix("macro_f1_"): value for key, value in accuracy.items() if key.startswith("macro_f1_")}
    by_signal = paired.scores_by_signal()
    if signal is not None and signal not in by_signal:
        saved = f"They have: {', '.join(by_signal)}" if by_signal else "Only generative models save signals"
        raise InputError(f"The predictions have no signal {signal!r}. {saved}. Give your own as my_file.py:function.")
    return {
        "n_evaluated": len(paired.rows),
        "n_missing": paired.n_missing,
        "macro_f1": {"overall": accuracy["macro_f1"], **by_bucket},
        "jaccard": accuracy["jaccard"],
        **paired.uncertainty_scores(),
        **(by_signal[signal] if signal else {}),
        "signal": signal,
        "signals": by_signal,
    }


def _add_signal(predictions: Predictions, address: str, run: StrPath) -> None:
    generations, function = read_generations(run), load_signal(address)
    values = {generation.idx: function(generation) for generation in generations}
    for row in predictions.rows:
        if row.idx in values:
            row.signals = (row.signals or {}) | {address: values[row.idx]}


def score(
    source: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    gold: Gold | None = None,
    skip_missing: bool = False,
    signal: str | None = None,
    exclude_near_duplicates: bool = False,
) -> dict[str, Any]:
    """Scores a run's folder or a predictions file against `gold`, or else against the test split of a release.

    A run is scored on its own release unless `release` names another, and on the reports that it asked for.
    `signal` names a saved signal, or `my_file.py:function`, to be judged in place of the rows' own uncertainty.
    """
    if not Path(source).exists():
        raise InputError(f"{source} does not exist. Give a run's folder or a predictions file.")
    run = Run(source) if Path(source).is_dir() else None
    if run:
        run.require_finished()
    if gold is None:
        gold = Gold.of_release(run.release(dataset, release) if run else load(dataset or "made", release))
    path = run.predictions_file("test") if run else Path(source)
    predictions, n_test = read_predictions(path, gold.labels), len(gold.references)
    if unknown := [row.idx for row in predictions.rows if row.idx not in gold.references]:
        log.warning(f"{path}: ignored {len(unknown):,} row(s) for reports outside the test set, such as {unknown[0]}.")
    if run and run.info["reports"]["test"]["idx"] is not None:
        gold = gold.only(run.info["reports"]["test"]["idx"])
    if run and (failed := run.failed("test")):
        log.warning(f"{source}: {len(failed):,} report(s) got no answer from the model, and are not scored.")
        gold = gold.only(gold.references.keys() - failed)
    if exclude_near_duplicates:
        gold = gold.without_near_duplicates()
    if signal and ":" in signal:
        _add_signal(predictions, signal, source)
    scores = score_predictions(predictions, gold, skip_missing=skip_missing, signal=signal)
    scores["signal"] = signal or (run and run.info.get("signal"))
    if scores["n_missing"]:
        fate = "are left out" if skip_missing else "count as empty predictions"
        log.warning(f"{path}: {scores['n_missing']:,} test report(s) have no row, and {fate}.")
    origin = gold.release
    return scores | {
        "n_test": n_test,
        "release": origin and origin.name,
        "synthetic": bool(origin and origin.synthetic),
    }


def frequent_labels(release: Release) -> list[str]:
    """The most frequent training labels, as many as give the best Jaccard on train when guessed for every report."""
    train = release.table("train", ["idx", "labels"])
    sample = train["labels"].take(seeded_sample(train["idx"].to_numpy(), 10_000)).to_pylist()
    ranked = sorted(release.labels, key=lambda label: -release.manifest["train_label_counts"][label])[:50]
    hits = multi_hot(sample, ranked).toarray().cumsum(axis=1)
    union = np.array([[len(codes)] for codes in sample]) + np.arange(1, len(ranked) + 1) - hits
    return ranked[: int((hits / union).mean(axis=0).argmax()) + 1]


def score_frequent_labels(run: Run, release: Release) -> dict[str, Any]:
    """The scores to beat: those of always guessing `frequent_labels`, on the reports that `run` asked for."""
    gold = Gold.of_release(release).only(
        set(run.asked(release, "test", ["idx"])["idx"].to_pylist()) - run.failed("test")
    )
    guess = frequent_labels(release)
    scores = score_predictions(Predictions.of((Prediction(idx, guess) for idx in gold.references), gold.labels), gold)
    return scores | {"n_test": release.size("test"), "release": release.name, "synthetic": release.synthetic}


def run_summary(run: Run, release: Release) -> str:
    """What a model prints when it is done: its scores beside those to beat."""
    own = score(run.folder, gold=Gold.of_release(release))
    table = score_table({run.folder.resolve().name: own, "frequent labels": score_frequent_labels(run, release)})
    return f"{table}\nThe run is in {run.folder}."
