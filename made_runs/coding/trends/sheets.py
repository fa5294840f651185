"""Writes the workbook of trends."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from made_dataset.taxonomy import ANNEXES, level

from ..workbook.book import MAX_ROWS, Book
from ..workbook.cells import Column, LazyRows, Link, Role, Value
from . import notes
from .charts import CHART_DATA, CHARTS, Charts
from .comparison import Comparison
from .complaints import Complaint
from .counts import ANY_CODE, OUTSIDE
from .result import PER_UNITS, Trends

RISES = "Rises"
COUNTS = "Counts"
RATES = "Rates"
AGAINST = "Against FDA"
RISE_REPORTS = "Reports in rises"
REPORTS = "Reports"
NOT_COUNTED = "Not counted"
MOST_REPORTS_A_RISE = 500
_UNCODED_ROW = "Not counted: open or without a code"
_FLAGGED = "#FCE4D6"

_CODE = Column("Code", width=12)
_TERM = Column("Term", width=58)
_ID = Column("Id", Role.OWN)
_RECEIVED = Column("Received", width=14)
_PLACE = (Column("File", width=34), Column("Row", width=10))
_PERCENT = "0.0%"
_POINTS = "+0.0;-0.0;0.0"
_RATE = "[=0]0;[>=100]#,##0;0.00#"


def _add_long_table(
    book: Book, name: str, columns: Sequence[Column], count: int, row: Callable[[int], list[Value]]
) -> None:
    """Adds a table that goes on in further sheets, such as "Reports 2", where it has more rows than Excel allows."""
    size = MAX_ROWS - 1
    for number, start in enumerate(range(0, count, size), 1):

        def shifted(index: int, start: int = start) -> list[Value]:
            return row(start + index)

        rows = LazyRows(min(size, count - start), shifted)
        book.add_table(name if number == 1 else f"{name} {number}", columns, rows, most_lines=1)


class _Writer:
    def __init__(self, trends: Trends, book: Book) -> None:
        self.trends = trends
        self.counts = trends.counts
        self.book = book
        self.periods = trends.periods
        self.product_column = Column("Product", Role.OWN, min(max(12, *map(len, trends.products)) + 5, 44))
        self.period_title = self.counts.calendar.period.capitalize()
        self.of_rises = [
            self.counts.reports_of(rise.series, rise.first_period)[-MOST_REPORTS_A_RISE:] for rise in trends.rises
        ]
        # The sheet of counts has a row for each series, and under a product's total one for its uncoded reports.
        self.count_rows = list(self._count_rows())

    def _count_rows(self) -> Iterator[tuple[int, int | None]]:
        """Yields each row's product and series."""
        counts = self.counts
        starts = np.searchsorted(counts.product_of, np.arange(len(counts.products) + 1)).tolist()
        for product in range(len(counts.products)):
            series: list[int | None] = list(range(starts[product], starts[product + 1]))
            if counts.uncoded[product].any():
                series.insert(1, None)
            yield from ((product, own) for own in series)

    def _lead(self, product: int, series: int | None) -> list[Value]:
        name = self.counts.products.names[product]
        if series is None:
            return [name, "", _UNCODED_ROW, "", None]
        code = self.counts.code(series)
        if code == ANY_CODE:
            return [name, "", self.counts.term(code), "", None]
        return [name, code, "    " * (level(code) - 1) + self.counts.term(code), ANNEXES[code[0]], level(code)]

    def _add_by_period(self, name: str, rows: LazyRows, last: Sequence[Column], number_format: str | None) -> None:
        """The latest period comes first, since it is the one that people look for."""
        headings = reversed(self.counts.calendar.headings())
        figures = [Column(heading, width=12, number_format=number_format) for heading in headings]
        columns = [
            self.product_column,
            _CODE,
            _TERM,
            Column("Annex", width=25),
            Column("Level", width=9),
            *last,
            *figures,
        ]
        sheet = self.book.add_table(name, columns, rows, most_lines=1)
        sheet.freeze_panes(1, 3)
        if len(figures) > 12:
            sheet.fit_to_pages(0, 0)
            sheet.set_print_scale(60)
            sheet.repeat_columns(0, 2)
        rule = {"type": "formula", "criteria": '=$B2=""', "format": self.book.add_fill("#EDF1F5")}
        sheet.conditional_format(1, 0, len(rows), len(columns) - 1, rule)

    def add_counts(self) -> None:
        def row(index: int) -> list[Value]:
            product, series = self.count_rows[index]
            figures = self.counts.uncoded[product] if series is None else self.counts.table[series]
            return [*self._lead(product, series), int(figures.sum()), *figures[::-1].tolist()]

        self._add_by_period(COUNTS, LazyRows(len(self.count_rows), row), [Column("Total", width=10)], None)

    def add_rates(self, units: np.ndarray) -> None:
        counts = self.counts
        is_known = (units > 0) & ~counts.is_missing
        listed: list[tuple[int, int | None]] = []
        for product, series in self.count_rows:
            if series is not None and is_known[product].any():
                listed += (
                    [(product, None), (product, series)] if counts.code(series) == ANY_CODE else [(product, series)]
                )

        def row(index: int) -> list[Value]:
            product, series = listed[index]
            known = is_known[product]
            total = units[product, known].sum()
            if series is None:
                return [
                    counts.products.names[product],
                    "",
                    "Units",
                    "",
                    None,
                    *_latest_first(units[product], known, total),
                ]
            overall = PER_UNITS * counts.table[series, known].sum() / total
            rates = PER_UNITS * counts.table[series] / units[product]
            return [*self._lead(product, series), *_latest_first(rates, known, overall)]

        overall = Column("Overall", width=12, number_format=_RATE)
        self._add_by_period(RATES, LazyRows(len(listed), row), [overall], _RATE)

    def add_rises(self) -> None:
        row_of_series = {series: number for number, (_, series) in enumerate(self.count_rows, 2)}
        rows: list[list[Value]] = []
        first_report = 2
        for rise, reports in zip(self.trends.rises, self.of_rises, strict=True):
            rows.append(
                [
                    *(rise.product, rise.code, rise.term, rise.periods),
                    Link(RISE_REPORTS, min(first_report, MAX_ROWS), rise.reports),
                    rise.expected,
                    rise.reports / rise.expected if rise.expected else "new",
                    " ".join(rise.notes),
                    rise.basis,
                    rise.earlier_periods,
                    Link(COUNTS, row_of_series[rise.series], rise.earlier_reports),
                    *(rise.share, rise.earlier_share, rise.p_value),
                ]
            )
            first_report += len(reports)
        columns = [
            *(
                self.product_column,
                _CODE,
                Column("Term", width=30),
                Column("Rose in", width=21),
                Column("Reports", width=12),
            ),
            Column("Expected", width=13, number_format="#,##0.0"),
            Column("Times as many", width=12, number_format="0.0"),
            Column("Notes", width=46),
            Column("Judged by", width=12),
            Column("Compared with", width=21),
            Column("Reports then", width=12),
            Column("Share of reports", width=13, number_format="0%"),
            Column("Share then", width=11, number_format="0%"),
            Column("p-value", width=13, number_format='[<0.0001]"< 0.0001";0.0000'),
        ]
        self.book.add_table(RISES, columns, rows).fit_to_pages(1, 0)

    def add_comparisons(self, comparisons: Sequence[Comparison]) -> None:
        def row(index: int) -> list[Value]:
            own = comparisons[index]
            low, high = own.interval
            verdict = "higher" if low > 0 else "lower" if high < 0 else "not clear"
            shares = [own.reports, own.of, own.share, own.fda_reports, own.fda_of, own.fda_share]
            term = "    " * (level(own.code) - 1) + own.term
            return [
                own.product,
                own.code,
                term,
                *shares,
                100 * (own.share - own.fda_share),
                100 * low,
                100 * high,
                verdict,
            ]

        columns = [
            *(self.product_column, _CODE, _TERM, Column("Your reports", width=12), Column("Out of", width=11)),
            Column("Your share", width=11, number_format=_PERCENT),
            *(Column("FDA's reports", width=12), Column("Out of FDA's", width=11)),
            Column("FDA's share", width=11, number_format=_PERCENT),
            Column("Difference in points", width=15, number_format=_POINTS),
            Column("95% interval: from", width=17, number_format=_POINTS),
            Column("95% interval: to", width=17, number_format=_POINTS),
            Column("Your share is", width=14),
        ]
        sheet = self.book.add_table(AGAINST, columns, LazyRows(len(comparisons), row), most_lines=1)
        sheet.fit_to_pages(1, 0)
        for verdict, colour in (("higher", _FLAGGED), ("lower", "#DDEBF7")):
            rule = {"type": "cell", "criteria": "==", "value": f'"{verdict}"', "format": self.book.add_fill(colour)}
            sheet.conditional_format(1, len(columns) - 1, max(len(comparisons), 1), len(columns) - 1, rule)

    def add_rise_reports(self) -> None:
        pairs = [(rise, report) for rise, own in zip(self.trends.rises, self.of_rises, strict=True) for report in own]

        def row(index: int) -> list[Value]:
            rise, report = pairs[index]
            complaint = self.counts.complaints[report]
            codes = "; ".join(f"{code} {self.counts.term(code)}".strip() for code in complaint.codes)
            return [f"{rise.product}: {rise.name}", *_facts(complaint), codes, complaint.file, complaint.row]

        columns = [Column("Rise", width=56), _ID, _RECEIVED, self.product_column, Column("Codes", width=100), *_PLACE]
        _add_long_table(self.book, RISE_REPORTS, columns, len(pairs), row)

    def add_reports(self) -> None:
        counts = self.counts
        products = [counts.products.names[number] for number in counts.product_of_report.tolist()]
        periods = [self.periods[index] for index in counts.period_of_report.tolist()]

        # Each ends in a semicolon, so that a filter for "E17;" does not find E1707, which is under E23.
        of_sets = ["; ".join(codes) + ";" for codes in counts.code_sets.rolled_up]
        counted_under = [of_sets[number] for number in counts.code_sets.numbers.tolist()]

        def row(index: int) -> list[Value]:
            position = len(products) - 1 - index
            own = counts.complaints[position]
            return [
                own.id,
                own.received,
                periods[position],
                products[position],
                "; ".join(own.codes),
                counted_under[position],
                own.status,
                own.file,
                own.row,
            ]

        columns = [_ID, _RECEIVED, Column(self.period_title, width=12), self.product_column, Column("Codes", width=38)]
        columns += [Column("Counted under", width=76), Column("Status", width=12), *_PLACE]
        _add_long_table(self.book, REPORTS, columns, len(products), row)

    def add_not_counted(self, listed: Sequence[tuple[str, Complaint]]) -> None:
        def row(index: int) -> list[Value]:
            reason, own = listed[index]
            return [reason, *_facts(own), "; ".join(own.codes), "; ".join(own.unread), own.file, own.row]

        columns = [Column("Why", width=28), _ID, _RECEIVED, self.product_column, Column("Codes", width=24)]
        _add_long_table(
            self.book, NOT_COUNTED, [*columns, Column("Terms without a code", width=48), *_PLACE], len(listed), row
        )


def _facts(complaint: Complaint) -> list[Value]:
    return [complaint.id, complaint.received, complaint.product]


def _latest_first(figures: np.ndarray, is_known: np.ndarray, overall: float) -> list[float | None]:
    by_period = [figure if known else None for figure, known in zip(figures.tolist(), is_known.tolist(), strict=True)]
    return [float(overall), *reversed(by_period)]


def _not_counted(trends: Trends) -> list[tuple[str, Complaint]]:
    """Lists what was left out, but for what the user's own dates leave out, and the terms that were."""
    left_out = trends.counts.left_out
    listed = [(reason, complaint) for reason in left_out if reason != OUTSIDE for complaint in left_out[reason]]
    return listed + [
        ("Counted, but for a term", complaint) for complaint in trends.counts.complaints if complaint.unread
    ]


def _guide(trends: Trends, has_not_counted: bool) -> notes.Notes:
    """Returns the sheets that the workbook has, each with what it is for."""
    period = trends.counts.calendar.period
    sheets = {
        RISES: trends.rises and "The codes that rose by more than chance. Click a number of reports to see them.",
        CHARTS: "The rises, all reports, and the commonest codes of the largest products.",
        COUNTS: f"The reports of each product, code and {period}, the latest first. A code includes those below it.",
        RATES: trends.sales and f"The same as reports for each {PER_UNITS:,} units.",
        AGAINST: trends.against and "Each code's share of your reports, beside its share of FDA's.",
        RISE_REPORTS: trends.rises and f"The reports behind each rise, up to the latest {MOST_REPORTS_A_RISE}.",
        REPORTS: f"The reports behind every figure. Filter Product and {period.capitalize()}, and under Counted under "
        'search for the code with a semicolon, such as "A04;".',
        NOT_COUNTED: has_not_counted and "The reports and the terms that could not be counted, each with the reason.",
        CHART_DATA: "The figures that the charts show. Do not sort or filter it.",
        "Method": "How reports are counted and rises are found, and what a rise does and does not mean.",
    }
    return [(name, text) for name, text in sheets.items() if isinstance(text, str)]


def write_workbook(trends: Trends, path: Path, inputs: Sequence[Path]) -> None:
    """Writes the workbook. It holds the reports' ids, and none of their texts."""
    book = Book(path)
    writer = _Writer(trends, book)
    charts = Charts(trends)
    not_counted = _not_counted(trends)
    book.add_notes("Summary", notes.summary(trends, _guide(trends, bool(not_counted))))
    if trends.rises:
        writer.add_rises()
    charts.add_charts(book)
    writer.add_counts()
    if trends.sales:
        writer.add_rates(trends.sales.units)
    if trends.against:
        writer.add_comparisons(trends.comparisons)
    writer.add_rise_reports()
    writer.add_reports()
    writer.add_not_counted(not_counted)
    charts.add_data(book)
    book.add_notes("Method", notes.method(trends, inputs))
    book.close()
