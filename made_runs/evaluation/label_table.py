"""Each label's own figures."""

from pathlib import Path
from typing import Any

import numpy as np

from made_core.files import StrPath
from made_metric.accuracy import f1_of
from made_uq_metric.uncertainty import label_ece_plus

from ..outputs import LABEL_TABLE
from .csv_files import write_csv
from .pairing import Paired


def label_rows(paired: Paired) -> list[dict[str, Any]]:
    """Returns a row for each label: its term, bucket, counts, precision, recall, F1 and ECE+.

    Examples:
        >>> pandas.DataFrame(label_rows(load_paired("runs/baseline")))
    """
    predicted, gold = paired.sets
    release = paired.gold.release
    hits = predicted.within.multiply(gold.within).sum(axis=0).tolist()
    guessed = predicted.within.sum(axis=0).tolist()
    support = gold.within.sum(axis=0).tolist()
    bucket_of = {code: name for name, codes in paired.gold.buckets.items() for code in codes}
    errors = label_ece_plus(paired.scores, gold).tolist()
    return [
        {
            "label": label,
            "term": release.taxonomy[label].term if release else None,
            "bucket": bucket_of.get(label),
            "train_reports": release.manifest["train_label_counts"][label] if release else None,
            "test_reports": support[i],
            "predicted": guessed[i],
            "correct": hits[i],
            "precision": hits[i] / guessed[i] if guessed[i] else None,
            "recall": hits[i] / support[i] if support[i] else None,
            "f1": float(f1_of(hits[i], guessed[i] + support[i])),
            "ece_plus": None if np.isnan(errors[i]) else errors[i],
        }
        for i, label in enumerate(paired.gold.labels)
    ]


def write_label_table(paired: Paired, path: StrPath) -> None:
    """Writes `label_rows` as a CSV file. Only an unedited table of labels is replaced."""
    write_csv(LABEL_TABLE, Path(path), label_rows(paired))
