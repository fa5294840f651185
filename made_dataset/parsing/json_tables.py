"""Someone's own records in JSON, as the rows of a table: a list, JSON Lines, or a data frame as pandas writes it."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from made_core.errors import InputError

from ..report import well_formed
from .extents import MAX_CELLS
from .sources import damaged, nested_too_deeply
from .workbooks import Row

_START = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[{\]]|$))')
_BETWEEN = re.compile(r"[\s,\x1a]*")
_EXACT_IN_A_SHEET = 10**15


def is_json(text: str) -> bool:
    """Returns whether a text begins as a JSON object, or a list of them, does."""
    return bool(_START.match(text))


def _values(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    position = 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        value, position = decoder.raw_decode(text, gap.end())
        yield value


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _records_in(whole: dict[str, Any]) -> list[Any]:
    """Returns the records of a file that is one object: those that it wraps, or those of its columns, or itself."""
    lists = list(filter(_is_list_of_records, whole.values()))
    if len(lists) == 1:
        return lists[0]
    if not whole or not all(isinstance(column, list | dict) for column in whole.values()):
        return [whole]
    columns = {name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in whole.items()}
    keys = dict.fromkeys(chain.from_iterable(columns.values()))
    return [{name: cells[key] for name, cells in columns.items() if key in cells} for key in keys]


def _cell(value: Any) -> Any:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict) or (isinstance(value, int) and abs(value) >= _EXACT_IN_A_SHEET):
        value = json.dumps(value, ensure_ascii=False)
    return well_formed(value) if isinstance(value, str) else value


def json_rows(text: str, name: str) -> list[Row]:
    """Returns a header of all the records' keys, and then a row for each record. `name` is the file's."""
    try:
        values = list(_values(text))
        if len(values) == 1 and isinstance(values[0], dict):
            values = _records_in(values[0])
        records = [record for value in values for record in (value if isinstance(value, list) else [value])]
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise InputError(f'{name}, record {number:,}: it is no object such as {{"text": "..."}}. Remove it.')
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
