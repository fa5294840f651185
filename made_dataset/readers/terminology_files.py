"""Reads one terminology file, in any form that IMDRF, FDA or NCI ships, or a user's table of renamed terms."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from made_core.errors import InputError

from ..parsing.sources import Source, damaged, nested_too_deeply
from ..parsing.tables import HEADER_WITHIN, SEPARATORS, cell_text, column_name, read_tables
from ..parsing.workbooks import is_workbook
from ..report import clean
from ..taxonomy import CODE, LABEL_ANNEXES, Term, spelling
from .fda.openfda import parse_key

_TERM_COLUMNS = ("level1term", "level2term", "level3term", "term", "cdrhpreferredterm")
_NUMBERED_LINE = re.compile(rf'\s*"?(?P<number>\d+(?:\.0)?)"? *(?P<separator>[{SEPARATORS}]) *"?[^"]')
_FIRST_FDA_NUMBER = 1000


@dataclass
class Edition:
    """What one file says. MedDRA's column is licensed, and is never read."""

    name: str
    year: int = 0
    terms: dict[str, Term] = field(default_factory=dict)  # of Annexes A and E
    renamed: list[tuple[str, str]] = field(default_factory=list)  # spelling, code
    numbered: dict[int, str] = field(default_factory=dict)  # FDA's number to its term, with no code
    other_terms: dict[str, Term] = field(default_factory=dict)  # of the other five annexes

    @property
    def bears_on_labels(self) -> bool:
        return bool(self.terms or self.renamed or self.numbered)


def _first(row: Mapping[str, str], *columns: str) -> str:
    return next((row[column] for column in columns if row.get(column)), "")


def _add_row(edition: Edition, row: Mapping[str, str], place: str) -> None:
    code = _first(row, "imdrfcode", "code").upper().removeprefix("IMDRF:")
    term = _first(row, *_TERM_COLUMNS)
    number = parse_key(_first(row, "fdacode", "cdrhsourcecode"))
    if not code and number and term:
        edition.numbered[number] = term
    if not CODE.fullmatch(code):
        return  # a note
    # The consolidated JSON puts the annex itself at the root of each path.
    path = tuple(step for step in map(str.strip, row.get("codehierarchy", "").upper().split("|")) if len(step) > 1)
    is_label = code[0] in LABEL_ANNEXES
    if not term or ("codehierarchy" in row and (path[-1:] != (code,) or not all(map(CODE.fullmatch, path)))):
        if is_label:
            raise InputError(f"{place}: {code} needs a term, and a CodeHierarchy that ends in it. Get the file again.")
        path = ()  # a slip in another annex must not stop a build
    status = spelling(row.get("status", ""))
    entry = (edition.terms if is_label else edition.other_terms).setdefault(
        code,
        Term(term, _first(row, "definition", "cdrhdefinition"), (), number, "not selectable" not in status),
    )
    entry.retired |= "retired" in status
    entry.paths = tuple(sorted({*entry.paths, path} - {()}))


def _latest_year(pattern: str, texts: Iterable[str]) -> int:
    return max((int(year) for text in texts for year in re.findall(pattern, text, re.IGNORECASE)), default=0)


def _read_json(source: Source, text: str) -> Edition:
    try:
        items = json.loads(text)
    except RecursionError:
        raise nested_too_deeply(source.name) from None
    except ValueError as error:
        raise damaged(source.name, error) from None
    edition = Edition(source.name)
    notes = []
    for number, item in enumerate(items if isinstance(items, list) else [], 1):
        if isinstance(item, dict):
            row = {
                column_name(key): clean(cell_text(value))
                for key, value in item.items()
                if not isinstance(value, list | dict)
            }
            _add_row(edition, row, f"{source.name}, entry {number}")
            notes.append(row.get("statusdescription", ""))
    # The JSON does not state its release, but its notes name the release of each change.
    edition.year = _latest_year(r"Release Number:? (20\d\d)", notes) or _latest_year(r"20\d\d", [source.path.name])
    return edition


def _is_header(names: set[str]) -> bool:
    return bool(names & {"imdrfcode", "code"} and names & set(_TERM_COLUMNS))


def _read_tables(source: Source) -> Edition:
    edition = Edition(source.name)
    for table in read_tables(source, _is_header):
        titles = [cell_text(cell) for row in table.rows[: table.header] for cell in row]
        edition.year = max(edition.year, _latest_year(r"Release Number:?\s*(20\d\d)", titles))
        if "annex" in table.columns and edition.terms:
            continue  # FDA's Combined sheet repeats the annexes, without paths or retired codes
        is_renaming = not {"imdrfcode", "codehierarchy"} & set(table.columns)
        for number, row in table.records():
            if not is_renaming:
                _add_row(edition, row, f"{table.name}, row {number}")
            elif row.get("term") and CODE.fullmatch(row.get("code", "").upper()):
                edition.renamed.append((row["term"], row["code"].upper()))
            elif any(row.values()) and not _is_header(set(map(column_name, row.values()))):
                raise InputError(f"{table.name}, row {number}: give a term and an IMDRF code, such as A0401.")
    return edition


def numbered_terms(text: str) -> dict[int, str]:
    """Reads FDA's older dictionaries, which have a number and a term on each line, and no header. Empty for others."""
    lines = [line for line in text.splitlines() if line.strip(f' "{SEPARATORS}')]
    starts = [start for line in lines if (start := _NUMBERED_LINE.match(line))]
    # A title may stand above them.
    if not starts or len(starts) < len(lines) / 3:
        return {}
    numbered = {}
    for start in starts:
        separator = start["separator"]
        term = start.string[start.end("separator") :].strip().rstrip(separator)
        cells = [term] if separator == "|" else next(csv.reader([term], delimiter=separator))
        if len(cells) == 1 and (number := parse_key(start["number"])):
            numbered[number] = clean(cells[0])
    return numbered


def is_terminology_text(head: str) -> bool:
    """Whether the beginning of a text has the header of a table of terms, or the lines of a dictionary."""
    lines = head.splitlines()[:HEADER_WITHIN]
    headers = (set(map(column_name, re.split(f"[{SEPARATORS}]", line))) for line in lines)
    if any(names & {"imdrfcode", "codehierarchy"} or {"term", "code"} <= names for names in headers):
        return True
    return any(number >= _FIRST_FDA_NUMBER for number in numbered_terms("\n".join(lines)))


def read_edition(source: Source) -> Edition:
    text = "" if is_workbook(next(source.chunks(), b"")) else source.decoded()[0].strip()
    if text.startswith(("[", "{")):
        edition = _read_json(source, text)
    else:
        edition = _read_tables(source)
        if not (edition.bears_on_labels or edition.other_terms):
            edition.numbered = numbered_terms(text)
    if not (edition.bears_on_labels or edition.other_terms):
        raise NotTerminologyError(
            f"{source.name} holds none of IMDRF's terms. Give FDA's or IMDRF's annex workbook, IMDRF's JSON, NCI's "
            "list, FDA's problem-code dictionaries, or a table with the columns `term` and `code`."
        )
    return edition


class NotTerminologyError(InputError):
    """A sound file that holds something else."""
