"""The files in which the paper's authors publish their data."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

import msgspec

from made_core.errors import InputError
from made_core.stored import read_json, read_record

from ..parsing.lines import numbered_lines
from ..parsing.sources import nested_too_deeply

SPLIT_FILES = {"train": "train.jsonl", "validation": "val.jsonl", "test": "test.jsonl"}
LABELS, TERMS, PATHS = "labels.json", "imdrf_terminology.json", "code_to_parent_codes.json"
FILES = (*SPLIT_FILES.values(), LABELS, TERMS, PATHS)
# No part of the layout. `made export` adds it to a release that holds the user's own reports.
ORIGIN = "made_origin.json"
ORIGIN_VERSION = 1


class _HasIdx(Protocol):
    __struct_fields__: ClassVar[tuple[str, ...]]
    idx: int


Form = TypeVar("Form")
RowForm = TypeVar("RowForm", bound=_HasIdx)


class Origin(msgspec.Struct):
    """What an export must not forget about its rows."""

    format_version: int
    has_own_reports: bool


def read_origin(folder: Path) -> Origin | None:
    """Returns an export's note on its rows, if it has one."""
    path = folder / ORIGIN
    return read_record(path, Origin, ORIGIN_VERSION) if path.exists() else None


def read_typed(path: Path, form: type[Form], what: str) -> Form:
    try:
        return msgspec.convert(read_json(path), form)
    except RecursionError:
        raise nested_too_deeply(path) from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path} must hold {what} ({error}). Download it again.") from None


def read_rows(path: Path, form: type[RowForm]) -> Iterator[tuple[int, RowForm]]:
    """A split's rows as `form`, which has an `idx`, each with its line number."""
    decoder = msgspec.json.Decoder(form, strict=False)
    seen = set()
    for number, line in numbered_lines(path):
        try:
            row = decoder.decode(line)
        except RecursionError:
            raise nested_too_deeply(f"{path}, line {number:,}") from None
        except msgspec.DecodeError as error:
            raise InputError(
                f"{path}, line {number:,}: this is no JSON row with {', '.join(form.__struct_fields__)} ({error}). "
                "Fix it, or download the file again."
            ) from None
        if row.idx in seen:
            raise InputError(f"{path}, line {number:,}: idx {row.idx} is there twice. Remove one of the rows.")
        seen.add(row.idx)
        yield number, row
    if not seen:
        raise InputError(f"{path} is empty. Download it again.")


def read_paths(path: Path) -> dict[str, tuple[tuple[str, ...], ...]]:
    """Each code's paths, ending in it. The file's form is only reported, so one bare path will do as well."""
    paths = {}
    for code, listed in read_typed(path, dict[str, list[list[str] | str]], "each code's list of paths").items():
        steps = [step for step in listed if isinstance(step, str)]
        own_paths: Sequence[Sequence[str]] = [steps] if steps and steps == listed else listed
        paths[code] = tuple(sorted({(*(step for step in own if step != code), code) for own in own_paths}))
    return paths
