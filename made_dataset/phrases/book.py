"""The phrase book: how people put each code of Annexes A and E in everyday words.

A language model wrote the shipped phrases from the codes' terms. They have no report's wording and none of IMDRF's
definitions. A line of their files is a code, a tab, and its phrases between bars.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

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


@cache
def shipped_phrases() -> Phrases:
    """Returns the phrases that come with MADE, by code."""
    phrases = {}
    for name in _FILES:
        for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
            code, listed = line.split("\t")
            phrases[code] = tuple(listed.split(" | "))
    return phrases


def phrase_book(codes: Sequence[str], own: Phrases | None = None) -> dict[str, list[str]]:
    """Returns the phrases of each of `codes`: the shipped ones, and then one's `own`. A code may have none."""
    shipped = shipped_phrases()
    own = own or {}
    return {code: list(dict.fromkeys([*shipped.get(code, ()), *own.get(code, ())])) for code in codes}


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
