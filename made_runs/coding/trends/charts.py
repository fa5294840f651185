"""Native charts, and the sheet of figures that they are drawn from.

That sheet is their own, since sorting or filtering the counts would otherwise change the charts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from xlsxwriter.chart import Chart
from xlsxwriter.worksheet import Worksheet

from ..workbook.book import Book
from ..workbook.cells import Column, Value
from .counts import ANY_CODE
from .result import PER_UNITS, Trends
from .rises import Rise

CHARTS = "Charts"
CHART_DATA = "Chart data"
MOST_RISES = 10
MOST_PRODUCTS = 8
_MOST_PERIODS = 36
_MOST_LINES = 5
_LONGEST_NAME = 48  # characters, in a title or a legend
_WIDTH = 640  # pixels
_HEIGHT = 320
_ROWS_A_CHART = 18
_FIRST_ROW = 2
_GREY = "#A6B1BD"
_ORANGE = "#D55E00"
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9")  # which colour-blind readers can tell apart
_DATA_COLUMNS = 2  # before the periods'


@dataclass
class _Line:
    name: str
    values: np.ndarray
    colour: str


@dataclass
class _Plot:
    title: str
    unit: str
    kind: Literal["column", "line"]
    lines: list[_Line]


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))  # XML cannot hold the others
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "\u2026"


class Charts:
    """The charts of some trends. Every text in one comes from a cell, so that none is taken for a formula."""

    def __init__(self, trends: Trends) -> None:
        self._trends = trends
        self._counts = trends.counts
        self._shown = slice(-_MOST_PERIODS, None)
        self._headings = trends.counts.calendar.headings()[self._shown]
        self._plots = list(self._all_plots())

    def _figures(self, series: int, as_rate: bool) -> tuple[np.ndarray, str]:
        counts = self._counts
        values = np.where(counts.is_missing, np.nan, counts.table[series])
        if not (as_rate and self._trends.sales):
            return values, "Reports"
        return PER_UNITS * values / self._trends.sales.units[counts.product_of[series]], "Reports per 1,000 units"

    def _rise(self, rise: Rise) -> _Plot:
        values, unit = self._figures(rise.series, rise.basis == "units")
        is_recent = np.arange(len(values)) >= rise.first_period
        lines = [
            _Line("Before", np.where(is_recent, np.nan, values), _GREY),
            _Line("The rise", np.where(is_recent, values, np.nan), _ORANGE),
        ]
        return _Plot(f"{_short(rise.product)}: {_short(rise.name)}", unit, "column", lines)

    def _commonest(self, product: int) -> _Plot | None:
        """The device problems that most reports were given, without the broader codes that only gather them."""
        counts = self._counts
        own = np.flatnonzero(counts.product_of == product).tolist()
        totals = {counts.code(series): (int(counts.table[series, self._shown].sum()), series) for series in own}
        annex = min((code[0] for code in totals if code), default="")
        direct = {code: total for code, (total, _) in totals.items() if code[:1] == annex and code != ANY_CODE}
        for code in list(direct):
            for parent in {path[-2] for path in counts.taxonomy.paths(code) if len(path) > 1} & set(direct):
                direct[parent] -= totals[code][0]
        codes = sorted((code for code in direct if direct[code] > 0), key=lambda code: -direct[code])[:_MOST_LINES]
        sales = self._trends.sales
        as_rate = sales is not None and bool((sales.units[product, self._shown] > 0).mean() > 0.5)
        lines = []
        unit = ""
        for code, colour in zip(codes, _COLOURS, strict=False):
            values, unit = self._figures(totals[code][1], as_rate)
            lines.append(_Line(_short(f"{code} {counts.term(code)}"), values, colour))
        return (
            _Plot(f"{_short(counts.products.names[product])}: commonest codes", unit, "line", lines) if lines else None
        )

    def _all_plots(self) -> Iterator[_Plot]:
        counts = self._counts
        yield from map(self._rise, [rise for rise in self._trends.rises if not rise.is_echo][:MOST_RISES])
        lines = [_Line("Counted", counts.totals[0].astype(float), _COLOURS[0])]
        if counts.uncoded[0].any():
            lines.append(_Line("Open or without a code", counts.uncoded[0].astype(float), _GREY))
        yield _Plot(f"{_short(counts.products.names[0])}: all reports", "Reports", "column", lines)
        yield from filter(None, map(self._commonest, range(min(len(counts.products), MOST_PRODUCTS + 1))))

    def _cells(self, line: _Line) -> list[float | None]:
        return [None if np.isnan(value) else round(value, 4) for value in line.values[self._shown].tolist()]

    def _chart(self, book: Book, plot: _Plot, first_row: int) -> Chart:
        is_columns = plot.kind == "column"
        chart = book.add_chart({"type": "column", "subtype": "stacked"} if is_columns else {"type": "line"})
        last_column = _DATA_COLUMNS + len(self._headings) - 1
        for row, line in enumerate(plot.lines, first_row):
            series: dict[str, object] = {
                "name": [CHART_DATA, row, 1],
                "name_data": [line.name],
                "categories": [CHART_DATA, 0, _DATA_COLUMNS, 0, last_column],
                "categories_data": self._headings,
                "values": [CHART_DATA, row, _DATA_COLUMNS, row, last_column],
                "values_data": self._cells(line),
            }
            if is_columns:
                series |= {"fill": {"color": line.colour}, "gap": 40}
            else:
                marker = {"type": "circle", "size": 4, "fill": {"color": line.colour}, "border": {"color": line.colour}}
                series |= {"line": {"color": line.colour, "width": 1.75}, "marker": marker}
            chart.add_series(series)
        font = {"size": 9, "color": "#404040"}
        chart.set_title({"name": [CHART_DATA, first_row, 0], "data": [plot.title], "name_font": {"size": 12}})
        chart.set_x_axis({"num_font": font | {"rotation": -45}, "line": {"color": _GREY}, "text_axis": True})
        y_axis = {"name": plot.unit, "name_font": font | {"bold": False}, "num_font": font, "min": 0}
        y_axis |= {"major_gridlines": {"visible": True, "line": {"color": "#E5E5E5"}}, "line": {"none": True}}
        highest = max(np.nan_to_num(line.values[self._shown]).max() for line in plot.lines)
        chart.set_y_axis(y_axis | ({"major_unit": 1} if plot.unit == "Reports" and highest <= 5 else {}))
        chart.set_legend(
            {"position": "bottom", "font": font} if len(plot.lines) > 1 or not is_columns else {"none": True}
        )
        chart.set_size({"width": _WIDTH, "height": _HEIGHT})
        return chart

    def add_charts(self, book: Book) -> Worksheet:
        """Adds the sheet of charts, two abreast."""
        about = f"Any rises come first, in orange. The figures are on the sheet {CHART_DATA}."
        sheet = book.add_notes(CHARTS, [("Charts", about)])
        row = 1
        for number, plot in enumerate(self._plots):
            down, across = divmod(number, 2)
            position = {"x_offset": 5 + across * (_WIDTH + 10), "description": plot.title}
            sheet.insert_chart(_FIRST_ROW + down * _ROWS_A_CHART, 0, self._chart(book, plot, row), position)
            row += len(plot.lines)
        rows_of_charts = (len(self._plots) + 1) // 2
        sheet.set_h_pagebreaks([_FIRST_ROW + down * _ROWS_A_CHART for down in range(2, rows_of_charts, 2)])
        return sheet

    def add_data(self, book: Book) -> None:
        """Adds the sheet that the charts are drawn from."""
        rows: list[Sequence[Value]] = [
            [plot.title, line.name, *self._cells(line)] for plot in self._plots for line in plot.lines
        ]
        columns = [Column("Chart", width=50), Column("Series", width=36), *map(Column, self._headings)]
        book.add_table(CHART_DATA, columns, rows)
