"""Someone's own records in JSON, as the rows of a table: a list, JSON Lines, or a data frame as pandas writes it."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain

from made_core.errors import InputError

from ..report import well_formed
from .extents import MAX_CELLS
from .sources import damaged, nested_too_deeply
from .workbooks import Cell, Row

Json = dict[str, "Json"] | list["Json"] | str | int | float | bool | None

_START = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[{\]]|$))')
_BETWEEN = re.compile(r"[\s,\x1a]*")
_EXACT_IN_A_SHEET = 10**15


def is_json(text: str) -> bool:
    """Returns whether a text begins as a JSON object, or a list of them, does."""
    return bool(_START.match(text))


def _values(text: str) -> Iterator[Json]:
    decoder = json.JSONDecoder()
    position = 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        value, position = decoder.raw_decode(text, gap.end())
        yield value


def _records_in(whole: dict[str, Json]) -> list[Json]:
    """Returns the records of a file that is one object: those that it wraps, or those of its columns, or itself."""
    lists = [value for value in whole.values() if isinstance(value, list)]
    wrapped = [items for items in lists if items and all(isinstance(item, dict) for item in items)]
    if len(wrapped) == 1:
        return wrapped[0]
    columns = {}
    for name, cells in whole.items():
        if not isinstance(cells, list | dict):
            return [whole]
        columns[name] = {str(row): cell for row, cell in enumerate(cells)} if isinstance(cells, list) else cells
    keys = dict.fromkeys(chain.from_iterable(columns.values()))
    return [{name: cells[key] for name, cells in columns.items() if key in cells} for key in keys]


def _records(text: str, name: str) -> Iterator[dict[str, Json]]:
    values = list(_values(text))
    if len(values) == 1 and isinstance(values[0], dict):
        values = _records_in(values[0])
    records = (record for value in values for record in (value if isinstance(value, list) else [value]))
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f'{name}, record {number:,}: it is no object such as {{"text": "..."}}. Remove it.')
        yield record


def _cell(value: Json) -> Cell:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict) or (isinstance(value, int) and abs(value) >= _EXACT_IN_A_SHEET):
        value = json.dumps(value, ensure_ascii=False)
    return well_formed(value) if isinstance(value, str) else value


def json_rows(text: str, name: str) -> list[Row]:
    """Returns a header of all the records' keys, and then a row for each record. `name` is the file's."""
    try:
        records = list(_records(text, name))
        keys = list(dict.fromkeys(chain.from_iterable(records)))
        if len(keys) * len(records) > max(MAX_CELLS, len(text)):
            raise InputError(f"{name} is no table: its {len(records):,} records have {len(keys):,} different keys.")
        return [list(map(well_formed, keys)), *([_cell(record.get(key)) for key in keys] for record in records)]
    except RecursionError:
        raise nested_too_deeply(name) from None
    except InputError:
        raise
    except ValueError as error:
        raise damaged(name, error) from None
