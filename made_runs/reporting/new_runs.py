"""What a command prints about the run that it has made: its scores beside a plain guess, or beside its sources."""

import os
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from made_core.progress import log
from made_dataset.sampling import seeded_sample
from made_dataset.storage.release import Release
from made_dataset.text.multi_hot import multi_hot
from made_metric.inputs import BUCKETS

from ..evaluation.gold import SCORED_SPLITS, Gold
from ..evaluation.metrics import METRICS
from ..evaluation.pairing import Paired, load_paired, pair, short_names
from ..evaluation.results import Result
from ..evaluation.sample import Contributions
from ..evaluation.scoring import overall_result, result_of
from ..predictions import Prediction, Predictions
from ..run import Run
from .console import ceiling_of, score_table
from .result_tables import CEILING
from .table import Cell, Figure, Table

# Set to "validation" while settings are being chosen, so that no script shows a test score.
SUMMARY_SPLIT = "MADE_SUMMARY_SPLIT"


def frequent_labels(release: Release) -> list[str]:
    """The most frequent training labels, as many as give the best Jaccard on train when guessed for every report."""
    train = release.table("train", ["idx", "labels"])
    sample = train["labels"].take(seeded_sample(train["idx"].to_numpy(), 10_000)).to_pylist()
    ranked = sorted(release.labels, key=lambda label: -release.metadata.train_label_counts[label])[:50]
    hits = multi_hot(sample, ranked).toarray().cumsum(axis=1)
    union = np.array([[len(codes)] for codes in sample]) + np.arange(1, len(ranked) + 1) - hits
    return ranked[: int((hits / union).mean(axis=0).argmax()) + 1]


def score_frequent_labels(run: Run, release: Release, split: str = "test") -> Result:
    """Scores that guess on the reports that `run` answered."""
    keys = set(run.asked(release, split, ["idx"])["idx"].to_pylist()) - run.failed(split)
    gold = Gold.of_release(release, split).only(keys)
    guess = frequent_labels(release)
    predictions = Predictions.of((Prediction(idx, guess) for idx in gold.references), gold.labels)
    return overall_result(Contributions(pair(predictions, gold)))


def run_summary(run: Run, release: Release) -> str:
    """Returns what a model prints when it is done: its scores, beside those of the frequent labels."""
    place = f"The run is in {run.folder}."
    split = os.environ.get(SUMMARY_SPLIT) or "test"
    if split not in SCORED_SPLITS:  # no reason to fail a finished run, nor to show what may be unwanted
        log.warning(f"No scores are shown: {SUMMARY_SPLIT} is {split!r}. Set it to {' or '.join(SCORED_SPLITS)}.")
        return place
    if not run.metadata.n_rows(split):
        return f"It has no {split} report to score.\n{place}"
    scores = result_of(load_paired(run.folder, gold=Gold.of_release(release, split)))
    to_beat = score_frequent_labels(run, release, split)
    table = score_table({short_names([str(run.folder)])[0]: scores, "frequent labels": to_beat})
    return f"{table}\n{place}"


def _on_validation(run: Run, keys: set[int]) -> Paired:
    """Pairs a run's validation rows with the gold labels that it holds, so that no dataset is needed."""
    task = run.task()
    predictions, references = run.validation(task.labels)
    signal = run.metadata.signal if any(row.signals for row in predictions.rows) else None
    return pair(predictions, Gold(references, task.labels, task.buckets).only(keys), signal=signal)


def _mean_recall(paired: Paired) -> float:
    """Returns the mean over reports, which is what a rule for label sets promises."""
    pairs = ((set(row.predictions), set(paired.gold.references[row.idx])) for row in paired.rows)
    return fmean(len(predicted & true) / len(true) if true else 1 for predicted, true in pairs)


def validation_table(sources: Sequence[str]) -> str:
    """Returns a table with a column for each run, on the validation reports of the last one."""
    runs = [Run(source) for source in sources]
    keys = {row.idx for row in runs[-1].validation_rows()}
    models = [_on_validation(run, keys) for run in runs]
    results = [overall_result(Contributions(paired)) for paired in models]

    def row_of(key: str) -> list[Cell]:
        return [METRICS[key].title, *(Figure.of(result, key) for result in results), ceiling_of(results, key)]

    by_bucket = [f"{metric}_{bucket}" for metric in ("macro_f1", "recall") for bucket in BUCKETS]
    rows: list[list[Cell]] = [
        ["Reports", *(result.n_reports for result in results), ""],
        *map(row_of, ("macro_f1", "jaccard")),
        ["Mean recall", *(Figure(_mean_recall(paired)) for paired in models), ""],
        ["Labels a report", *(f"{fmean(len(row.predictions) for row in paired.rows):.1f}" for paired in models), ""],
        *map(row_of, ("prr_stable", "aurc")),
        *(row_of(key) for key in by_bucket if key in results[-1].values),
    ]
    return Table(["Validation", *short_names(list(sources)), CEILING], rows).text()
