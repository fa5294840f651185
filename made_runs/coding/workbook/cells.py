"""The columns of a worksheet, and the values that its cells can hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from made_dataset.parsing.tables import cell_text
from made_dataset.parsing.workbooks import Cell
from made_dataset.parsing.xlsx import NumberFormat


class Role(Enum):
    """What a column is for. Its look follows from that."""

    OWN = auto()  # it comes from the user
    ADDED = auto()
    LIST = auto()  # each line of a cell belongs to a line of the cell beside it, and so must not wrap
    FLAG = auto()  # TRUE asks for attention
    TYPED = auto()  # people fill it in
    RECORD = auto()  # a long line that is only for programs
    HIDDEN = auto()  # texts for a list to choose from
    HEADING = auto()  # of a note


@dataclass(frozen=True)
class Column:
    """A column of a worksheet.

    Attributes:
        title: Its heading.
        role: What it is for.
        width: In characters. Without one, it is fitted to the first rows.
        number_format: Excel's format for its numbers and dates, such as "0.0%".
    """

    title: str
    role: Role = Role.ADDED
    width: int | None = None
    number_format: NumberFormat | None = None


@dataclass(slots=True)
class Link:
    """A cell that leads to a row of another sheet. It holds the number `shown`, or else that of the row."""

    sheet: str
    row: int
    shown: int | None = None

    def __str__(self) -> str:
        return str(self.row if self.shown is None else self.shown)


@dataclass(slots=True)
class Marked:
    """A text in which some words stand out: `words` in blue, and `alarming` ones in red."""

    text: str
    words: Sequence[str] = ()
    alarming: Sequence[str] = ()

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True)
class Formatted:
    """A number or a date with a format of its own, which `Book.add_formats` must have been given."""

    value: Cell
    number_format: NumberFormat

    def __str__(self) -> str:
        return cell_text(self.value)


Value = Cell | list[str] | Link | Marked | Formatted


@dataclass
class LazyRows:
    """Rows that are made as they are written, since all of a large sheet's would double its memory."""

    count: int
    row: Callable[[int], Sequence[Value]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Sequence[Value]]:
        return map(self.row, range(self.count))


Rows = Sequence[Sequence[Value]] | LazyRows


def shown_text(value: Value) -> str:
    """Returns the text of any cell. A list has an item a line."""
    if isinstance(value, list):
        return "\n".join(value)
    return str(value) if isinstance(value, Link | Marked | Formatted) else cell_text(value)
