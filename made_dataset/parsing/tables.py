"""Spreadsheets and delimited text as rows of cells, whatever the file's name says."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice

from made_core.errors import InputError
from made_core.progress import log

from ..report import clean
from .json_tables import is_json, json_rows
from .sources import CHUNK, MAX_TABLE, Source, damaged, numbered_places
from .workbooks import Formats, Merge, Row, Sheet, Workbook, is_workbook, open_workbook
from .xlsx import NumberFormat

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
SEPARATORS = "".join(_SEPARATOR_NAMES)
HEADER_WITHIN = 50  # rows; titles and notes may stand above the header

IsHeader = Callable[[set[str]], bool]


def column_name(cell: object) -> str:
    """Only letters and digits, so that "Web Address", " WEB ADDRESS" and "web_address" are one name."""
    return re.sub(r"[\W_]", "", str(cell)).casefold()


def cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def distinct_titles(titles: Sequence[str]) -> list[str]:
    found: dict[str, None] = {}
    for title in titles:
        found[next(own for own in chain([title], (f"{title} ({n})" for n in count(2))) if own not in found)] = None
    return list(found)


@dataclass
class Table:
    name: str  # the file and, in a workbook, the sheet
    rows: list[Row]
    header: int  # the index of the header row
    ends_mid_row: bool = False  # text whose last row has neither all its cells nor a line end
    merges: list[Merge] = field(default_factory=list)
    groups: dict[int, str] = field(default_factory=dict)  # by column, the merged heading above its own
    is_hidden: bool = False
    encoding: str = ""  # that its text was read in; a workbook has none
    formats: Formats = field(default_factory=dict)
    sheet: str | None = None  # its name, in a workbook

    @property
    def columns(self) -> list[str]:
        return [column_name(cell) for cell in self.rows[self.header]]

    @property
    def titles(self) -> list[str]:
        """The header as people read it, with a distinct name for each column."""
        titles = []
        for column, cell in enumerate(self.rows[self.header]):
            title = clean(f"{self.groups.get(column, '')} {cell_text(cell)}")
            titles.append(title or f"Column {column + 1}")
        return distinct_titles(titles)

    def body(self) -> Iterator[tuple[int, Row]]:
        """The rows under the header that have cells, each with the number that a spreadsheet shows."""
        rows = enumerate(islice(self.rows, self.header + 1, None), self.header + 2)
        return ((number, row) for number, row in rows if row)

    def placed_cells(self) -> Iterator[tuple[str, str]]:
        """Yields the text of each cell from the header on, after its place as a message names it."""
        titles = self.titles
        for number, row in enumerate(islice(self.rows, self.header, None), self.header + 1):
            for title, cell in zip(titles, row, strict=False):
                yield f"row {number}, column {title!r},", cell_text(cell)

    def formats_in(self, number: int, titles: Sequence[str]) -> tuple[tuple[str, NumberFormat], ...]:
        """Returns the formats of a row's numbers and dates, each after its column's title."""
        return tuple((titles[column], own) for column, own in self.formats.get(number - 1, {}).items())

    def continued_rows(self, column: int) -> set[int]:
        """Returns the numbers of the rows whose cell in this column is merged with the one above."""
        merged = (merge.rows for merge in self.merges if column in merge.columns)
        return {index + 1 for rows in merged for index in rows[1:]}

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        columns = self.columns
        for number, row in self.body():
            yield number, {name: clean(cell_text(cell)) for name, cell in zip(columns, row, strict=False)}


def read_text(source: Source) -> str:
    """Returns a file's whole text, with a warning if its encoding is in doubt."""
    text, encoding = source.decoded()
    source.warn_of_encoding(encoding, numbered_places(text))
    return text


def _header_index(rows: Sequence[Row], is_header: IsHeader) -> int | None:
    return next((i for i, row in enumerate(rows[:HEADER_WITHIN]) if is_header(set(map(column_name, row)))), None)


def _groups_above(sheet: Sheet, index: int) -> dict[int, str]:
    """Returns, by column, the merged headings that row `index` divides, as Device and Patient divide Codes."""
    row = sheet.rows[index] if index < len(sheet.rows) else ()
    groups: dict[int, str] = {}
    for merge in sheet.merges if row else ():
        if merge.rows.stop == index and len({cell_text(row[column]) for column in merge.columns} - {""}) > 1:
            groups |= dict.fromkeys(merge.columns, clean(cell_text(sheet.rows[merge.rows.start][merge.columns.start])))
    # One heading over all the columns is a title.
    is_title = len(set(groups.values())) == 1 and all(cell == "" or i in groups for i, cell in enumerate(row))
    if is_title and len(set(sheet.rows[index - 1]) - {""}) == 1:
        return {}
    return groups


def _sheet_table(name: str, sheet: Sheet, is_header: IsHeader) -> Table | None:
    for index, row in enumerate(sheet.rows[:HEADER_WITHIN]):
        groups = _groups_above(sheet, index)
        joined = [f"{group} {row[column]}" for column, group in groups.items()]
        if is_header(set(map(column_name, [*row, *groups.values(), *joined]))):
            break
    else:
        return None
    # The header goes on in the next row if that has nothing of its own but subheadings.
    if lower_groups := _groups_above(sheet, index + 1):
        lower = sheet.rows[index + 1]
        if all(column in lower_groups or cell in ("", row[column]) for column, cell in enumerate(lower)):
            sheet.rows[index + 1] = [cell if i in lower_groups else row[i] for i, cell in enumerate(lower)]
            return Table(name, sheet.rows, index + 1, merges=sheet.merges, groups=lower_groups)
    return Table(name, sheet.rows, index, merges=sheet.merges, groups=groups)


def _workbook_tables(source: Source, is_header: IsHeader, only: str | None, unread: Collection[str]) -> Iterator[Table]:
    workbook = Workbook(source, unread)
    names = [name for name in workbook.sheet_names if only in (None, name)]
    for name in names or [name for name in workbook.sheet_names if column_name(name) == column_name(only)]:
        sheet = workbook.sheet(name)
        if table := _sheet_table(f"{source.name}, sheet {name!r}", sheet, is_header):
            table.sheet = name
            table.formats = sheet.formats
            table.is_hidden = only is None and name in workbook.hidden
            yield table


def _lines(text: str) -> Iterator[str]:
    """Yields the lines with their ends. A piece at a time, since `StringIO` takes four bytes for each character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + CHUNK) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline="")
        start = end


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _require_one_separator(table: Table, separator: str) -> None:
    """A row that the header's separator does not part would be read as a report without a text."""
    width = len(table.rows[table.header])
    body = list(table.body())
    misfits = [(number, separator.join(map(cell_text, row))) for number, row in body if len(row) != width]
    for other in SEPARATORS.replace(separator, "") if width > 1 else "":
        fitting = [number for number, line in misfits if len(_split([re.sub(r"[\r\n]", " ", line)], other)[0]) == width]
        # With two columns, a remark that has one comma would fit.
        if fitting and (width > 2 or len(fitting) > len(body) / 2):
            raise InputError(
                f"{table.name}, row {fitting[0]}: its cells are parted by {_SEPARATOR_NAMES[other]}, but those of the "
                f"header by {_SEPARATOR_NAMES[separator]}. Use one separator throughout the file."
            )


def _delimited_table(name: str, text: str, is_header: IsHeader) -> Table | None:
    first_lines = list(islice(_lines(text), HEADER_WITHIN))
    csv.field_size_limit(MAX_TABLE)
    tops = {}
    for separator in SEPARATORS:
        # Titles are split one line at a time, so that a stray quote in one cannot swallow the header.
        top = [_split([line], separator)[0] for line in first_lines]
        if (header := _header_index(top, is_header)) is not None:
            tops[separator] = top[: header + 1]
    # Names match without their punctuation, so "#;Text" would also pass as one column. The widest header is right.
    separators = sorted(tops, key=lambda separator: -len(tops[separator][-1]))
    for separator in separators:
        header = len(tops[separator]) - 1
        # The extra line ends up inside a cell if a quote is left open.
        lines = chain(islice(_lines(text), header + 1, None), ["\0"])
        rows: list[Row] = [*tops[separator], *_split(lines, separator)]
        if rows.pop() != ["\0"]:
            raise damaged(name, f"a quote opened in row {len(rows) + 1} is never closed")
        if len(rows[header]) == 1 and separator != separators[-1] and any(len(row) > 1 for row in rows[header:]):
            continue  # a single column, whose text has this character in it
        cut = not text.endswith(("\n", "\r")) and len(rows[-1]) < len(rows[header])
        table = Table(name, rows, header, cut)
        _require_one_separator(table, separator)
        return table
    return None


def _text_tables(source: Source, is_header: IsHeader) -> Iterator[Table]:
    text, encoding = source.decoded()
    if is_json(text):
        rows = json_rows(text, source.name)
        table = Table(source.name, rows, 0) if _header_index(rows[:1], is_header) == 0 else None
    else:
        table = _delimited_table(source.name, text, is_header)
    if table:
        table.encoding = encoding
        source.warn_of_encoding(encoding, table.placed_cells())
        yield table


def read_tables(
    source: Source, is_header: IsHeader, sheet: str | None = None, unread: Collection[str] = ()
) -> list[Table]:
    """Each sheet, or the one text table, in which `is_header` accepts the column names of some row.

    Only the named `sheet` is read, if there is one, and none of the `unread` sheets.
    """
    in_workbook = is_workbook(next(source.chunks(), b""))
    return list(_workbook_tables(source, is_header, sheet, unread) if in_workbook else _text_tables(source, is_header))


def without_hidden(tables: Sequence[Table], advice: str) -> list[Table]:
    """Leaves out hidden sheets with a note, since people hide old versions and drafts."""
    shown = [table for table in tables if not table.is_hidden]
    if not shown:
        raise InputError(f"{tables[0].name} is hidden, and no other sheet has the columns. {advice}")
    for table in tables:
        if table.is_hidden:
            log.warning(f"{table.name} is hidden, and was left out. {advice}")
    return shown


def _likely_header(rows: Sequence[Row]) -> list[str]:
    """The first of the fullest rows, but for those with a long text."""
    filled = [[text for cell in row if (text := clean(cell_text(cell)))] for row in rows[:HEADER_WITHIN]]
    return max((row for row in filled if all(len(text) < 80 for text in row)), key=len, default=[])


def listed_columns(source: Source, sheet: str | None = None) -> str:
    """For a message: what the user can choose from."""
    if is_workbook(next(source.chunks(), b"")):
        if not (tables := read_tables(source, lambda _: True, sheet)) and sheet:
            return f"It has no filled sheet {sheet!r}. Its sheets are: {', '.join(open_workbook(source).sheet_names)}."
        by_sheet = {table.sheet: ", ".join(_likely_header(table.rows)) for table in tables}
        listed = " ".join(f"The columns of sheet {name!r} are: {columns}." for name, columns in by_sheet.items())
        height = max((len(table.rows) for table in tables), default=0)
    elif is_json(text := source.decoded()[0]):
        return f"Its columns are: {', '.join(map(cell_text, json_rows(text, source.name)[0][:100]))}."
    else:
        lines = text.splitlines()
        csv.field_size_limit(MAX_TABLE)
        splits = ([_split([line], separator)[0] for line in lines[:HEADER_WITHIN]] for separator in SEPARATORS)
        widest: list[str] = max(map(_likely_header, splits), key=len)
        listed = f"Its columns are: {', '.join(widest)}."
        height = len(lines)
    if height > HEADER_WITHIN:
        listed += f" The header must be within the first {HEADER_WITHIN} rows: if it is lower, delete rows above it."
    return listed
