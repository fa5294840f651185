"""Stored files: written whole or not at all, hashed, and read back with their format version checked."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from .errors import InputError

if TYPE_CHECKING:
    import numpy as np

StrPath = str | os.PathLike[str]


def as_list(paths: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return list(paths) if isinstance(paths, list | tuple) else [paths]  # type: ignore[list-item]


def cache_folder() -> Path:
    return Path(os.environ.get("MADE_CACHE") or platformdirs.user_cache_dir("made"))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        try:
            temporary.replace(path)
        except OSError as error:
            raise InputError(
                f"{path} cannot be replaced ({error.strerror}). Close the program that has it open, or write elsewhere."
            ) from None
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def one_writer(lock_file: Path, target: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is writing {target}. Wait for it to end, then run this again.") from None
    with held:
        yield


def share_or_copy(source: StrPath, target: StrPath) -> None:
    """A hard link where one is allowed. That is safe because stored files are replaced, never changed in place."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(Path(source).resolve(), target)
    except OSError:
        shutil.copy2(source, target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False, default=str) + "\n")


def write_array(path: Path, array: "np.ndarray") -> None:
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, array, allow_pickle=False)


def write_arrays(path: Path, arrays: Mapping[str, "np.ndarray"]) -> None:
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, "np.ndarray"]:
    from zipfile import BadZipFile

    import numpy as np

    try:
        with path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    except (FileNotFoundError, ValueError, EOFError, BadZipFile):
        raise InputError(f"{path} is missing or damaged. Restore it, or train the model again.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Check the path, or restore the file.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Restore it, or write it again.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """A file of settings. Keys may be spelled with hyphens, as flags are."""
    import yaml

    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Mend it.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of `key: value`.")
    return {str(key).replace("-", "_"): value for key, value in content.items()}


def require_version(found: Any, supported: int, path: Path) -> None:
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so MADE did not write it. Check the path.")
    if found > supported:
        raise InputError(f"{path} has format version {found}, and this MADE reads up to {supported}. Upgrade MADE.")


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    content = read_json(path)
    require_version(content.get("format_version") if isinstance(content, dict) else None, supported, path)
    return content


def require_not_input(output: StrPath | None, inputs: Iterable[StrPath | None]) -> None:
    if output and Path(output).exists() and any(p and Path(p).exists() and Path(p).samefile(output) for p in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten. Choose another name for the output.")
