"""Writes files whole or not at all, and hashes them. `stored` reads them back."""

import hashlib
import json
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import platformdirs

from .errors import InputError

if TYPE_CHECKING:
    import numpy as np

StrPath = str | os.PathLike[str]

_PRIVATE = 0o600
_SHARED = 0o666


def as_list(paths: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def cache_folder() -> Path:
    return Path(os.environ.get("MADE_CACHE") or platformdirs.user_cache_dir("made"))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(path: Path) -> str:
    """Hashes a file as fast as a disk reads it. This finds damage and edits, and is no signature."""
    from xxhash import xxh3_128

    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _create(path: Path, mode: int) -> None:
    """Creates an empty file anew, so that it has this mode before it has any content."""
    path.unlink(missing_ok=True)
    path.touch(mode, exist_ok=False)


def _take_over_access(old: Path, new: Path) -> None:
    """Gives `new` the owner, group, mode and access list of `old`, as far as this user and this disk allow."""
    status = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):  # some network and USB disks have no modes
        if new.stat().st_gid == status.st_gid:
            shutil.copystat(old, new)
            os.utime(new)
        else:
            # The rights of the old group must not pass to another, which gets those of everyone else.
            for_others = status.st_mode & stat.S_IRWXO
            new.chmod(status.st_mode & stat.S_IRWXU | for_others << 3 | for_others)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary name to write to, which becomes `path` only if the block ends well.

    A file that is replaced keeps its mode and group. Until then, only its writer can read the new content.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        if path.is_file():
            _create(temporary, _PRIVATE)
        yield temporary
        if path.is_file():
            _take_over_access(path, temporary)
        try:
            temporary.replace(path)
        except OSError as error:
            raise InputError(
                f"{path} cannot be replaced ({error.strerror}). Close the program that has it open, or write elsewhere."
            ) from None
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def temporary_for(name: str) -> str | None:
    """Returns the path that `name` was to become, if it is a temporary name of `replacing`."""
    found = re.fullmatch(r"(.*/)?\.([^/]+)\.\d+\.tmp", name)
    return (found[1] or "") + found[2] if found else None


def _remove_foreign_lock(lock_file: Path, wait: float) -> None:
    """Deletes a lock file that only another user may open for writing, once nobody holds it."""
    if sys.platform == "win32" or not lock_file.is_file() or os.access(lock_file, os.W_OK):
        return
    import fcntl

    deadline = time.monotonic() + wait
    with suppress(FileNotFoundError), lock_file.open("rb") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise TimeoutError from None
                time.sleep(0.05)
        # A third user may have been quicker, and hold a new file of this name.
        if os.path.samestat(os.fstat(file.fileno()), lock_file.stat()):
            lock_file.unlink()


def _remove_temporaries(path: Path) -> None:
    """Deletes the copies that a killed writer of this file left."""
    for neighbour in path.parent.glob(".*.tmp"):
        if temporary_for(neighbour.name) == path.name:
            with suppress(PermissionError):
                neighbour.unlink(missing_ok=True)


@contextmanager
def one_writer(lock_file: Path, target: Path, *, keep_lock_file: bool = True, wait: float = 0) -> Iterator[None]:
    """Holds the lock for writing `target`, or refuses if another process still has it after `wait` seconds.

    Any user who can reach the lock file can take it, since it is empty and `target` has rights of its own.
    """
    from filelock import FileLock

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        _remove_foreign_lock(lock_file, wait)
        held = FileLock(lock_file, mode=_SHARED).acquire(timeout=wait)
    except TimeoutError:
        raise InputError(f"Another process is writing {target}. Wait for it to end, then run this again.") from None
    except PermissionError:
        if not lock_file.exists():
            raise
        raise InputError(
            f"{lock_file} belongs to another user, in a folder where it cannot be replaced. Ask them to delete it, or "
            f"keep {target} in a folder of your group's."
        ) from None
    with held:
        try:
            if not target.is_dir():
                _remove_temporaries(target.resolve())
            yield
        finally:
            if not keep_lock_file:
                with suppress(OSError):  # Windows deletes it as it is released
                    lock_file.unlink()


def copy_file(source: StrPath, target: StrPath) -> None:
    """Makes a copy that can be edited without harm to its source, and that is no more readable than that."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    _create(target, Path(source).stat().st_mode & _SHARED | _PRIVATE)
    shutil.copyfile(source, target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def _plain(value: object) -> object:
    """Returns a record's fields, and the text of anything else that JSON lacks, such as a path or a date."""
    import msgspec

    return msgspec.to_builtins(value, enc_hook=str) if isinstance(value, msgspec.Struct) else str(value)


def json_text(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False, default=_plain) + "\n"


def write_json(path: Path, value: object) -> None:
    """Writes plain values and `msgspec` records. `stored.read_record` reads one back."""
    write_text(path, json_text(value))


def write_array(path: Path, array: "np.ndarray") -> None:
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as file:
        # Given a real file, NumPy writes in C, and its error does not say that the disk is full.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def write_arrays(path: Path, arrays: Mapping[str, "np.ndarray"]) -> None:
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def require_not_input(output: StrPath | None, inputs: Iterable[StrPath | None]) -> None:
    if output and Path(output).exists() and any(p and Path(p).exists() and Path(p).samefile(output) for p in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten. Choose another name for the output.")
