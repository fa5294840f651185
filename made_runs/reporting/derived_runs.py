"""How a new run compares on validation with the runs that it was made from."""

from collections.abc import Sequence
from statistics import fmean

from ..evaluation.gold import Gold
from ..evaluation.pairing import short_names
from ..evaluation.scoring import numbers_of, score_predictions
from ..predictions import Predictions
from ..run import Run
from ..signals import with_signal
from .console import figure, text_table


def _column(run: Run, keys: set[int]) -> dict[str, str]:
    task = run.task()
    predictions, references = run.validation(task.labels)
    rows = predictions.rows
    if signal := run.metadata.signal:
        rows = [with_signal(row, (row.signals or {}).get(signal)) for row in rows]
    gold = Gold(references, task.labels, task.buckets).only(keys)
    scores = numbers_of(score_predictions(Predictions(rows, predictions.scores, task.labels), gold))
    pairs = [(set(row.predictions), set(references[row.idx])) for row in rows if row.idx in keys]
    recall = fmean(len(predicted & real) / len(real) if real else 1 for predicted, real in pairs)
    return {
        "Reports": f"{len(pairs):,}",
        "Macro-F1": figure(scores.get("macro_f1")),
        "Jaccard": figure(scores.get("jaccard")),
        "Mean recall": figure(recall),
        "Labels a report": f"{fmean(len(predicted) for predicted, _ in pairs):.1f}",
        "PRR, stable": figure(scores.get("prr_stable")),
    }


def validation_table(sources: Sequence[str]) -> str:
    """Returns a table with a column for each run, on the validation reports of the last one."""
    runs = [Run(source) for source in sources]
    keys = {row.idx for row in runs[-1].validation_rows()}
    columns = [_column(run, keys) for run in runs]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return text_table([["Validation", *short_names(list(sources))], *rows])
