"""The hidden notes in which `made fetch` records what it wrote. It replaces or removes nothing else."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from made_core.errors import InputError
from made_core.files import write_json
from made_core.ownership import is_plain_file, not_ours
from made_core.stored import require_version

FORMAT_VERSION = 1


class Note(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION

    def save(self, path: Path) -> None:
        write_json(path, self)


class _Version(msgspec.Struct):
    format_version: int


NoteType = TypeVar("NoteType", bound=Note)


def read_note(path: Path, note_type: type[NoteType]) -> NoteType | None:
    """The note at `path`, or None if there is none. A damaged one is an InputError."""
    if not os.path.lexists(path):
        return None
    if not is_plain_file(path):
        raise not_ours(path)
    content = path.read_bytes()
    try:
        require_version(msgspec.json.decode(content, type=_Version).format_version, FORMAT_VERSION, path)
        return msgspec.json.decode(content, type=note_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"{path}, the note on a download, is damaged ({error}). Delete it and the download that it describes, "
            "then run this again."
        ) from None


def require_folder_or_nothing(path: Path) -> None:
    """A link to a folder will do, since people keep large downloads on another disk."""
    if os.path.lexists(path) and not path.is_dir():
        raise not_ours(path)
