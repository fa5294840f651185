"""The phrase book: how people put each code of Annexes A and E in everyday words.

A language model wrote the shipped phrases from what the codes mean. They have no report's wording and none of IMDRF's
definitions. It also rated each code's usage, from general knowledge and without any counts: from 0 for a code that is
hardly ever filed to 4 for an everyday one. A line of the files has a code, its usage, and its phrases between bars.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, write_json
from made_core.stored import read_record

from ..label_cells import read_cell
from ..parsing.sources import Source
from ..parsing.tables import read_tables, without_hidden
from ..taxonomy import Taxonomy

Phrases = Mapping[str, Sequence[str]]  # by code
MAX_OWN_PHRASES = 20_000
FORMAT_VERSION = 1
STORED_NAME = "phrases.json"  # a user's own, in a model's folder
_FILES = ("annex-a.tsv", "annex-e.tsv")
_SELDOM = 1  # the usage of a code that is newer than the book
_REGULARLY = 2  # the least usage of a code for which a user has written phrases


class Entry(NamedTuple):
    """What the phrase book has on one code."""

    phrases: Sequence[str] = ()
    usage: int = _SELDOM


@cache
def shipped_entries() -> Mapping[str, Entry]:
    """Returns the entries that come with MADE, by code."""
    entries = {}
    for name in _FILES:
        for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
            code, usage, listed = line.split("\t")
            entries[code] = Entry(tuple(listed.split(" | ")), int(usage))
    return entries


def entry_of(code: str, own: Phrases | None = None) -> Entry:
    """Returns a code's entry, with the shipped phrases and then one's `own`. It may have none."""
    shipped = shipped_entries().get(code, Entry())
    if not own or code not in own:
        return shipped
    return Entry(tuple(dict.fromkeys([*shipped.phrases, *own[code]])), max(shipped.usage, _REGULARLY))


def _codes_in(cell: str, taxonomy: Taxonomy, place: str) -> list[str]:
    entries = read_cell(cell, taxonomy)
    codes = [entry.code for entry in entries if entry.code]
    if not codes or len(codes) < len(entries):
        raise InputError(f"{place}: {cell[:80]!r} does not name a code of the terminology. Write one such as A0401.")
    return codes


def read_phrases(path: StrPath, taxonomy: Taxonomy) -> dict[str, list[str]]:
    """Reads a user's own phrases.

    Args:
        path: A workbook or a CSV file with the columns Code and Phrase, and one phrase in each row.
        taxonomy: The codes that there are. A row may also name its code by its term.

    Returns:
        The phrases in lower case, by code.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a workbook or a CSV file of phrases.")
    tables = read_tables(Source(path, name=str(path)), {"code", "phrase"}.issubset)
    if not tables:
        raise InputError(f"{path} has no columns Code and Phrase. Give it these two, with one phrase in each row.")

    phrases: dict[str, list[str]] = {}
    for table in without_hidden(tables, "Unhide it to use its phrases."):
        if len(table.rows) - table.header - 1 > MAX_OWN_PHRASES:
            raise InputError(f"{table.name} has more than {MAX_OWN_PHRASES:,} rows. Keep the most telling phrases.")
        for number, row in table.records():
            place = f"{table.name}, row {number}"
            cell = row.get("code", "")
            phrase = row.get("phrase", "").lower()
            if not cell and not phrase:
                continue
            if not any(map(str.isalpha, phrase)):
                raise InputError(f"{place}: there is no phrase for {cell[:80]!r}. Write one, or delete the row.")
            for code in _codes_in(cell, taxonomy, place):
                phrases.setdefault(code, []).append(phrase)
    if not phrases:
        raise InputError(f"{path} has no phrases. Write one in each row, beside its code.")
    return phrases


class _Stored(msgspec.Struct):
    format_version: int
    phrases: dict[str, list[str]]


def save_own_phrases(phrases: Phrases, model_folder: Path) -> None:
    """Stores a user's own phrases with a model."""
    write_json(model_folder / STORED_NAME, {"format_version": FORMAT_VERSION, "phrases": phrases})


def load_own_phrases(*model_folders: Path) -> dict[str, list[str]]:
    """Returns the phrases that are stored with these models, if there are any."""
    phrases: dict[str, list[str]] = {}
    for path in filter(Path.exists, (folder / STORED_NAME for folder in model_folders)):
        for code, of_code in read_record(path, _Stored, FORMAT_VERSION).phrases.items():
            phrases.setdefault(code, []).extend(of_code)
    return phrases
