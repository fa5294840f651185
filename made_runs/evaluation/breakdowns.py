"""Each label's figures and each report's result, for error analysis."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TypedDict

import numpy as np

from made_core.csv_cells import csv_text
from made_core.files import StrPath, require_not_input
from made_core.outputs import OutputKind
from made_metric.accuracy import f1_of
from made_metric.inputs import ratio_or_none
from made_uq_metric.uncertainty import label_ece_plus

from ..outputs import LABEL_TABLE, REPORT_TABLE
from .groups import groups_by_training
from .pairing import Paired

MAX_TEXT = 32_000  # characters, since a longer cell spills into the next row in Excel


class LabelRow(TypedDict):
    """A label's figures. What is undefined or unknown is None.

    Attributes:
        label: Its code.
        term: Its name in the terminology.
        bucket: Its frequency bucket.
        train_reports: How many training reports have it.
        test_reports: How many of the scored reports have it.
        predicted: How many of them the model gave it to.
        correct: How many of those have it.
        precision: `correct` over `predicted`.
        recall: `correct` over `test_reports`.
        f1: The harmonic mean of the two.
        ece_plus: One minus its mean score on the reports that have it.
    """

    label: str
    term: str | None
    bucket: str | None
    train_reports: int | None
    test_reports: int
    predicted: int
    correct: int
    precision: float | None
    recall: float | None
    f1: float
    ece_plus: float | None


class ReportRow(TypedDict):
    """A model's result on one report. What is unknown is None.

    Attributes:
        idx: The report's key.
        date_received: The day on which FDA received it.
        event_type: Such as Death, Injury or Malfunction.
        product_code: FDA's code for its type of device.
        product_code_in_training: "seen" if a training report has that code, and otherwise "unseen".
        jaccard: The overlap of its predicted and its true codes.
        uncertainty: The model's uncertainty about it.
        right: The predicted codes that are true.
        wrong: The predicted codes that are not.
        missed: The true codes that were not predicted.
        text: What the model read.
    """

    idx: int
    date_received: date | None
    event_type: str | None
    product_code: str | None
    product_code_in_training: str | None
    jaccard: float
    uncertainty: float | None
    right: list[str]
    wrong: list[str]
    missed: list[str]
    text: str | None


def _write_csv(kind: OutputKind, path: StrPath, rows: Sequence[Mapping[str, object]]) -> None:
    """Writes rows under a header of their keys, and with a byte-order mark, without which Excel reads Windows-1252."""
    text = csv_text([rows[0], *(row.values() for row in rows)], "\r\n")
    with kind.replacing(Path(path)) as temporary:
        temporary.write_text(text, encoding="utf-8-sig", newline="")


def label_rows(paired: Paired) -> list[LabelRow]:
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
            "train_reports": release.metadata.train_label_counts[label] if release else None,
            "test_reports": support[i],
            "predicted": guessed[i],
            "correct": hits[i],
            "precision": ratio_or_none(hits[i], guessed[i]),
            "recall": ratio_or_none(hits[i], support[i]),
            "f1": float(f1_of(hits[i], guessed[i] + support[i])),
            "ece_plus": None if np.isnan(errors[i]) else errors[i],
        }
        for i, label in enumerate(paired.gold.labels)
    ]


def write_label_table(paired: Paired, path: StrPath) -> None:
    """Writes `label_rows` as a CSV file. Only an unedited table of labels is replaced."""
    _write_csv(LABEL_TABLE, path, label_rows(paired))


def report_rows(paired: Paired) -> list[ReportRow]:
    """Returns a row for each report: what it is about, its Jaccard and uncertainty, and its right and wrong codes.

    Examples:
        >>> worst = min(report_rows(load_paired("runs/mine", split="validation")), key=lambda row: row["jaccard"])
    """
    dates, event_types, product_codes, texts = map(
        paired.gold.column, ("date_received", "event_type", "product_code", "text")
    )
    in_training = {number: name for name, rows in groups_by_training(paired).items() for number in rows.tolist()}
    jaccards = paired.jaccard.tolist()
    uncertainties = paired.uncertainty[1].tolist()
    rows: list[ReportRow] = []
    for number, row in enumerate(paired.rows):
        gold = dict.fromkeys(paired.gold.references[row.idx])
        predicted = dict.fromkeys(row.predictions)
        rows.append(
            {
                "idx": row.idx,
                "date_received": dates[row.idx],
                "event_type": event_types[row.idx],
                "product_code": product_codes[row.idx],
                "product_code_in_training": in_training.get(number),
                "jaccard": jaccards[number],
                "uncertainty": None if np.isnan(uncertainties[number]) else uncertainties[number],
                "right": [code for code in predicted if code in gold],
                "wrong": [code for code in predicted if code not in gold],
                "missed": [code for code in gold if code not in predicted],
                "text": texts[row.idx],
            }
        )
    return rows


def _as_cell(value: object) -> object:
    text = "; ".join(value) if isinstance(value, list) else value
    return f"{text[:MAX_TEXT]} [...]" if isinstance(text, str) and len(text) > MAX_TEXT else text


def require_report_table(path: StrPath | None, inputs: Iterable[StrPath | None]) -> None:
    """Refuses, before the work, a path that the table may not replace."""
    if path:
        require_not_input(path, inputs)
        REPORT_TABLE.require_replaceable(Path(path))


def write_report_table(models: Mapping[str, Paired], path: StrPath) -> None:
    """Writes `report_rows` as a CSV file, with the models' rows for one report together.

    Args:
        models: By name. With several, `jaccard_gain` is a row's Jaccard minus that of the first model.
        path: Only an unedited table of reports is replaced.

    Examples:
        >>> write_report_table({"mine": load_paired("runs/mine", split="validation")}, "reports.csv")
    """
    tables = {name: report_rows(paired) for name, paired in models.items()}
    of_first = {row["idx"]: row["jaccard"] for row in next(iter(tables.values()))}
    by_report: dict[int, list[dict[str, object]]] = {}
    for name, rows in tables.items():
        for row in rows:
            cells: dict[str, object] = {"model": name}
            for key, value in row.items():
                cells[key] = _as_cell(value)
                if key == "jaccard" and len(models) > 1:
                    cells["jaccard_gain"] = row["jaccard"] - of_first[row["idx"]] if row["idx"] in of_first else None
            by_report.setdefault(row["idx"], []).append(cells)
    _write_csv(REPORT_TABLE, path, [cells for rows in by_report.values() for cells in rows])
