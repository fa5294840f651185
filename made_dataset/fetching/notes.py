"""The hidden notes in which `made fetch` records what it wrote. It replaces or removes nothing else."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

import msgspec

from made_core.errors import InputError
from made_core.files import sha256, write_json
from made_core.stored import require_version

FORMAT_VERSION = 1


class Note(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION

    def save(self, path: Path) -> None:
        write_json(path, msgspec.to_builtins(self))


class _Version(msgspec.Struct):
    format_version: int


NoteType = TypeVar("NoteType", bound=Note)


def read_note(path: Path, note_type: type[NoteType]) -> NoteType | None:
    """The note at `path`, or None if there is none. A damaged one is an InputError."""
    if not os.path.lexists(path):
        return None
    if not is_plain_file(path):
        raise in_the_way(path)
    content = path.read_bytes()
    try:
        require_version(msgspec.json.decode(content, type=_Version).format_version, FORMAT_VERSION, path)
        return msgspec.json.decode(content, type=note_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"{path}, the note on a download, is damaged ({error}). Delete it and the download that it describes, "
            "then run this again."
        ) from None


def is_plain_file(path: Path) -> bool:
    """Whether `path` is a file, and not a link to one."""
    return path.is_file() and not path.is_symlink()


def has_digest(path: Path, digests: Collection[str]) -> bool:
    """Whether `path` is a plain file with one of these SHA-256 digests."""
    return is_plain_file(path) and sha256(path) in digests


def in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is in the way: `made fetch` did not write it, or it has been changed since. "
        "Move or delete it, or choose another folder with --out."
    )


def require_folder_or_nothing(path: Path) -> None:
    if os.path.lexists(path) and not path.is_dir():
        raise in_the_way(path)
