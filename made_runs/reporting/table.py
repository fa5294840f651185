"""The one form of a table of figures, and how it is written for the console, Markdown, CSV and LaTeX.

The pages show it through the macro `show` in `page/templates/parts.html`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from made_core.csv_cells import csv_text
from made_core.text_tables import text_table

from ..evaluation.metrics import Metric, metric_of
from ..evaluation.results import Interval, Scores

_RHO = "\N{GREEK SMALL LETTER RHO}"
_PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # which would be an option of the line break before it
    "*": "{*}",
    _RHO: r"$\rho$",
    _PLUS_MINUS: r"$\pm$",
}


@dataclass(frozen=True)
class Figure:
    """A number in a table, which is None where it is undefined."""

    value: float | None
    metric: str = ""  # the key of the metric, which decides the number of digits
    interval: Interval | None = None
    spread: float | None = None  # follows a plus-minus sign
    is_signed: bool = False
    is_percent: bool = False
    footnote: str = ""

    @classmethod
    def of(cls, scores: Scores | None, key: str) -> "Figure":
        """Returns one of some scores, with its interval."""
        return cls(scores.values.get(key), key, scores.intervals.get(key)) if scores else cls(None)

    @property
    def margin(self) -> float | None:
        """Its spread, or else the longer side of its interval. The pages show this."""
        if self.value is None or self.interval is None:
            return self.spread
        return max(abs(end - self.value) for end in self.interval)

    def format(self, number: float | None) -> str:
        if self.is_percent and number is not None:
            return f"{number:.1%}"
        return metric_of(self.metric).format(number, "+" if self.is_signed else "")

    def __str__(self) -> str:
        text = self.format(self.value)
        if self.spread is not None:
            text += f" {_PLUS_MINUS} {metric_of(self.metric).format(self.spread)}"
        if self.interval:
            text += f" [{', '.join(map(self.format, self.interval))}]"
        return text + self.footnote


@dataclass(frozen=True)
class Name:
    """What a row is about. Only the pages show more than its `text`."""

    text: str
    details: str = ""
    facts: Mapping[str, object] = field(default_factory=dict)  # about the row, for a page's filters

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Column:
    """A column's heading. Only the pages show more than that."""

    heading: str
    hint: str = ""  # under the heading
    group: str = ""  # above the headings of neighbouring columns
    meaning: str = ""
    lower_is_better: bool = False  # so that a first click sorts it in ascending order
    style: str = "number"  # its classes in page.css

    @classmethod
    def of(cls, metric: Metric, *, heading: str = "") -> "Column":
        hint = f"{metric.hint}\N{NO-BREAK SPACE}{arrow(metric)}" if metric.hint else ""
        return cls(heading or metric.heading, hint, meaning=metric.meaning, lower_is_better=metric.lower_is_better)


Cell = str | int | date | Name | Figure


def arrow(metric: Metric) -> str:
    """Returns the direction in which a metric is better."""
    return "↓" if metric.lower_is_better else "↑"


def _as_text(cell: Cell) -> str:
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


@dataclass
class Table:
    """Rows under a header.

    Attributes:
        header: Each column, or only its heading.
        rows: The cells of each row.
        name: Names its files, and its element in a page.
        title: Stands above it in a file or a page.
        note: Explains it.
        n_names: How many columns at the left say what a row is about.
        spread: What follows the plus-minus sign, such as "sd", for the headings of CSV.
    """

    header: Sequence[str | Column]
    rows: list[list[Cell]]
    name: str = ""
    title: str = ""
    note: str = ""
    n_names: int = 1
    spread: str = ""

    @property
    def columns(self) -> list[Column]:
        return [Column(column) if isinstance(column, str) else column for column in self.header]

    def _lines(self) -> list[list[str]]:
        return [[column.heading for column in self.columns], *(list(map(_as_text, row)) for row in self.rows)]

    def _figure_columns(self) -> list[bool]:
        return [isinstance(cell, Figure) for cell in self.rows[0]]

    def text(self) -> str:
        """Returns the table for the console, without its title and note."""
        return text_table(self._lines(), left=self.n_names)

    def markdown(self) -> str:
        """Returns the table under a heading, with its note."""
        header, *rows = self._lines()
        alignments = ["--:" if is_figure else "---" for is_figure in self._figure_columns()]
        lines = [f"| {' | '.join(map(_in_markdown, row))} |" for row in (header, alignments, *rows)]
        return "\n".join([f"## {self.title}", "", *lines, "", self.note, ""])

    def latex(self) -> str:
        """Returns the table as a float, with its note as the caption."""
        header, *rows = (" & ".join(map(_in_latex, row)) + r" \\" for row in self._lines())
        alignments = "".join("r" if is_figure else "l" for is_figure in self._figure_columns())
        caption = _in_latex(f"{self.title}. {self.note}")
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table*}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrinks, and never enlarges
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{self.name}}}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """Returns the table with all digits. Spreads and the ends of intervals get columns of their own."""
        has_intervals = any(isinstance(cell, Figure) and cell.interval for row in self.rows for cell in row)
        endings = [self.spread] if self.spread else []
        if has_intervals:
            endings += ["low", "high"]

        def numbers(cell: Cell) -> list[object]:
            if not isinstance(cell, Figure):
                return [cell if isinstance(cell, int) else str(cell)]
            low, high = cell.interval or (None, None)
            beside = {self.spread: cell.spread, "low": low, "high": high}
            return [cell.value, *(beside[ending] for ending in endings)]

        header = []
        for column, is_figure in zip(self.columns, self._figure_columns(), strict=True):
            heading = column.heading.replace(_RHO, "Spearman rho")
            header += [heading, *(f"{heading} {ending}" for ending in endings if is_figure)]
        return csv_text([header, *([number for cell in row for number in numbers(cell)] for row in self.rows)])

    def files(self) -> dict[str, bytes]:
        """Returns the table in each format, by its file's name."""
        formats = {".md": self.markdown(), ".csv": self.csv(), ".tex": self.latex()}
        return {self.name + suffix: text.encode() for suffix, text in formats.items()}


def _in_markdown(text: str) -> str:
    """A bracket before a number opens an interval, and can make no link."""
    return re.sub(r"[\\|<`*]|\[(?![-+]?[\d.]+, [-+]?[\d.]+\]$)", r"\\\g<0>", " ".join(text.split()))


def _in_latex(text: str) -> str:
    return re.sub(r"(?:^|(?<=\{\[\})|(?<=\d, ))-(?=\d)", "$-$", text.translate(str.maketrans(_LATEX)))
