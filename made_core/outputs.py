"""Single output files. One is replaced only if MADE wrote it for the same purpose, and nobody has edited it since.

A receipt with the file's hash tells. Receipts lie in the cache, so that they do not litter people's folders.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from .errors import InputError
from .files import cache_folder, content_hash, digest_of, one_writer, replacing, write_json
from .ownership import is_plain_file
from .stored import read_record

FORMAT_VERSION = 1


class _Receipt(msgspec.Struct):
    format_version: int
    purpose: str
    hashes: list[str]  # of the file and of the one before it, since a kill may fall between the two writes


def _receipt_file(path: Path) -> Path:
    return cache_folder() / "receipts" / f"{digest_of(str(path.resolve()))[:32]}.json"


def _read_receipt(path: Path) -> _Receipt | None:
    """A receipt that cannot be read, as after a power cut, counts as none: it is only a cache."""
    try:
        return read_record(_receipt_file(path), _Receipt, FORMAT_VERSION)
    except (InputError, OSError):
        return None


@dataclass(frozen=True)
class OutputKind:
    """What a file is written for. `is_untouched` judges one that has no receipt, by its content."""

    purpose: str
    is_untouched: Callable[[Path], bool] = lambda path: False

    def require_replaceable(self, path: Path) -> None:
        """Refuses a path that holds anything else. Call it before the work."""
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the {self.purpose} a file's name.")
        if not os.path.lexists(path):
            return
        if not is_plain_file(path):
            raise self._refusal(path, "is a link or a device")
        receipt = _read_receipt(path)
        if receipt is None:
            if not self.is_untouched(path):
                raise self._refusal(path, f"exists, and is not known as an unedited {self.purpose} of MADE's")
            return
        if receipt.purpose != self.purpose:
            raise self._refusal(path, f"holds a {receipt.purpose}")
        if content_hash(path) not in receipt.hashes:
            raise self._refusal(path, "has been edited since MADE wrote it")

    def _refusal(self, path: Path, cause: str) -> InputError:
        return InputError(f"{path} {cause}, so it is not replaced. Choose another name, or move it away.")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Gives a temporary name to write to, which becomes `path` if that may still be replaced."""
        self.require_replaceable(path)
        lock_file = path.with_name(f".{path.name}.lock")
        with one_writer(lock_file, path, keep_lock_file=False), replacing(path) as temporary:
            yield temporary
            self.require_replaceable(path)
            hashes = [content_hash(file) for file in (temporary, path) if file.exists()]
            with suppress(OSError):  # a cache that cannot be written must not cost the output
                write_json(_receipt_file(path), _Receipt(FORMAT_VERSION, self.purpose, hashes))

    def write_text(self, path: Path, text: str) -> None:
        with self.replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8", newline="\n")
