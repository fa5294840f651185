"""Each report's own result, for error analysis."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from made_core.files import StrPath, require_not_input
from made_metric import report_jaccard

from ..outputs import REPORT_TABLE
from .csv_files import write_csv
from .groups import groups_by_training
from .pairing import Paired

MAX_TEXT = 32_000  # characters, since a longer cell spills into the next row in Excel


def report_rows(paired: Paired) -> list[dict[str, Any]]:
    """Returns a row for each report: what it is about, its Jaccard and uncertainty, and its right and wrong codes.

    Examples:
        >>> worst = min(report_rows(load_paired("runs/mine", split="validation")), key=lambda row: row["jaccard"])
    """
    described = {name: paired.gold.column(name) for name in ("date_received", "event_type", "product_code")}
    texts = paired.gold.column("text")
    in_training = {number: name for name, rows in groups_by_training(paired).items() for number in rows.tolist()}
    jaccards = report_jaccard(*paired.sets).tolist()
    uncertainties = paired.uncertainty[1].tolist()
    rows = []
    for number, row in enumerate(paired.rows):
        gold = dict.fromkeys(paired.gold.references[row.idx])
        predicted = dict.fromkeys(row.predictions)
        rows.append(
            {
                "idx": row.idx,
                **{name: values[row.idx] for name, values in described.items()},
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


def _as_cell(value: Any) -> Any:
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
    by_report: dict[int, list[dict[str, Any]]] = {}
    for name, rows in tables.items():
        for row in rows:
            cells: dict[str, Any] = {"model": name}
            for key, value in row.items():
                cells[key] = _as_cell(value)
                if key == "jaccard" and len(models) > 1:
                    cells["jaccard_gain"] = value - of_first[row["idx"]] if row["idx"] in of_first else None
            by_report.setdefault(row["idx"], []).append(cells)
    write_csv(REPORT_TABLE, Path(path), [cells for rows in by_report.values() for cells in rows])
