import itertools
from pathlib import Path

import pytest

from made_dataset import Columns
from made_runs.coding.trends import trends
from tests.helpers import as_csv

HEADER = ["Id", "Received", "Product", "Codes", "Text"]
COLUMNS = Columns("Text", id="Id", device="Product", labels="Codes", date="Received")


class Histories:
    """Synthetic coded histories. A row is an id, a date, a product, codes and, if it matters, a text."""

    flags = ("--id-column", "Id", "--date-column", "Received", "--device-column", "Product", "--label-column", "Codes")

    def __init__(self, terminology):
        self.terminology = terminology
        self.ids = itertools.count(1)

    def write(self, name, rows):
        Path(name).write_text(as_csv([HEADER, *([*row, "It failed."][:5] for row in rows)]), encoding="utf-8")
        return name

    def monthly(self, counts, codes="Break", product="Pump", year=2023):
        """So many reports in each month from January on, spread over its first 28 days."""
        return [
            [next(self.ids), f"{year + month // 12}-{month % 12 + 1:02}-{28 - 28 * n // count:02}", product, codes]
            for month, count in enumerate(counts)
            for n in range(count)
        ]

    def trends(self, rows, *more, **options):
        inputs = [self.write("history.csv", rows), *more]
        return trends(inputs, **{"columns": COLUMNS, "terminology": self.terminology} | options)


@pytest.fixture
def history(terminology, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Histories(terminology)
