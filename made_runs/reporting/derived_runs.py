"""How a new run compares on validation with the runs that it was made from."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from made_core.text_tables import text_table
from made_metric.inputs import BUCKETS

from ..evaluation.gold import Gold
from ..evaluation.metrics import METRICS
from ..evaluation.pairing import pair, short_names
from ..evaluation.scoring import flat, metrics_of
from ..run import Run
from .console import CEILING, ceiling_of, figure

_BY_BUCKET = [f"{metric}_{bucket}" for metric in ("macro_f1", "recall") for bucket in BUCKETS]


def _scores(run: Run, keys: set[int]) -> dict[str, Any]:
    """Returns flat scores, with the two means over reports that a rule for label sets promises and costs."""
    task = run.task()
    predictions, references = run.validation(task.labels)
    signal = run.metadata.signal if any(row.signals for row in predictions.rows) else None
    paired = pair(predictions, Gold(references, task.labels, task.buckets).only(keys), signal=signal)
    pairs = [(set(row.predictions), set(references[row.idx])) for row in paired.rows]
    return flat(metrics_of(paired)) | {
        "mean_recall": fmean(len(predicted & real) / len(real) if real else 1 for predicted, real in pairs),
        "mean_labels": fmean(len(predicted) for predicted, _ in pairs),
    }


def validation_table(sources: Sequence[str]) -> str:
    """Returns a table with a column for each run, on the validation reports of the last one."""
    runs = [Run(source) for source in sources]
    keys = {row.idx for row in runs[-1].validation_rows()}
    columns = [_scores(run, keys) for run in runs]

    def row_of(key: str) -> list[str]:
        return [METRICS[key].title, *(figure(scores[key], key) for scores in columns), ceiling_of(columns, key)]

    rows = [
        ["Validation", *short_names(list(sources)), CEILING],
        ["Reports", *(f"{scores['n_evaluated']:,}" for scores in columns), ""],
        *map(row_of, ("macro_f1", "jaccard")),
        ["Mean recall", *(figure(scores["mean_recall"]) for scores in columns), ""],
        ["Labels a report", *(f"{scores['mean_labels']:.1f}" for scores in columns), ""],
        *map(row_of, ("prr_stable", "aurc")),
        *(row_of(key) for key in _BY_BUCKET if columns[-1][key] is not None),
    ]
    return text_table(rows)
