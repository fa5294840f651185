"""Reads stored JSON, YAML and arrays, within limits on size and nesting. Damage is one message that names the file."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any, TypeVar

from .errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import yaml

MIB = 1 << 20
MAX_JSON = 256 * MIB
MAX_YAML = 16 * MIB
MAX_DEPTH = 100
MAX_ALIASED = 100_000  # values that a YAML file's aliases may stand for
# MADE does not compress arrays. This leaves room for someone who has packed them again.
MAX_ARRAY_EXPANSION = 20

Form = TypeVar("Form")


def damaged_file(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Restore it, or make it again.")


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turns what a missing key or a wrong shape raises, while `path` is put to use, into a message."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged_file(path, f"{type(error).__name__}: {error}") from None


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is missing. Check the path, or restore the file.")


def read_limited(path: Path, limit: int) -> bytes:
    require_file(path)
    if path.stat().st_size > limit:
        raise InputError(f"{path} is over the limit of {limit // MIB} MiB. Check that it is the right file.")
    return path.read_bytes()


def _too_deep(path: Path) -> InputError:
    return InputError(
        f"{path} is nested more than {MAX_DEPTH} deep, which is the limit. Check that it is the right file."
    )


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, (dict, list))]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def read_json(path: Path) -> Any:
    data = read_limited(path, MAX_JSON)
    try:
        value = json.loads(data)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Restore it, or write it again.") from None
    if _is_too_deep(value):
        raise _too_deep(path)
    return value


def require_version(found: object, supported: int, path: Path) -> None:
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so MADE did not write it. Check the path.")
    if found > supported:
        raise InputError(f"{path} has format version {found}, and this MADE reads up to {supported}. Upgrade MADE.")


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    content = read_json(path)
    require_version(content.get("format_version") if isinstance(content, dict) else None, supported, path)
    return content


def as_typed(content: object, form: type[Form], path: Path) -> Form:
    """Converts what was read from `path` into `form`, a struct, a dataclass or a container's type."""
    import msgspec

    try:
        return msgspec.convert(content, form)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise damaged_file(path, error) from None


def read_record(path: Path, form: type[Form], supported: int) -> Form:
    """Reads a JSON file that has a `format_version` of at most `supported` into the record `form`."""
    return as_typed(read_versioned(path, supported), form, path)


def _require_bounded_yaml(text: str | bytes, loader: "type[yaml.SafeLoader]", path: Path) -> None:
    """Counts on the parser's events, since building the values is what would exhaust the stack or the memory."""
    import yaml

    open_nodes: list[tuple[str | None, int]] = []  # each one's anchor, and the count of values at its start
    anchor_sizes: dict[str | None, float] = {}
    values = 0
    aliased = 0.0
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.AliasEvent):
            aliased += anchor_sizes.get(event.anchor, 1)
            if aliased > MAX_ALIASED:
                raise InputError(f"{path}: its aliases stand for more than {MAX_ALIASED:,} values, which is the limit.")
            values += int(anchor_sizes.get(event.anchor, 1))
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            anchor_sizes[event.anchor] = math.inf  # for an alias within its own anchor
            values += 1
            if len(open_nodes) > MAX_DEPTH:
                raise _too_deep(path)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            anchor_sizes[anchor] = values - before
        else:
            values += 1


def parse_yaml(text: str | bytes, path: Path) -> Any:
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _require_bounded_yaml(text, loader, path)
        value = yaml.load(text, loader)
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Fix it.") from None
    if _is_too_deep(value):  # aliases can nest what the text does not
        raise _too_deep(path)
    return value


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a file of settings. Keys may be spelled with hyphens, as flags are."""
    content = parse_yaml(read_limited(path, MAX_YAML), path) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of `key: value`.")
    return {str(key).replace("-", "_"): value for key, value in content.items()}


_ARRAY_DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, RuntimeError, OSError, zipfile.BadZipFile, zlib.error)


def _require_whole_array(file: IO[bytes], size: int) -> None:
    """NumPy would allocate whatever the header claims."""
    from numpy.lib import format as npy

    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if math.prod(shape) * dtype.itemsize != size - file.tell():
        raise ValueError(f"an array of shape {shape} does not fit its {size:,} bytes")
    file.seek(0)


def read_array(path: Path) -> "np.ndarray":
    """Maps a `.npy` file into memory, read-only."""
    import numpy as np

    require_file(path)
    with path.open("rb") as file:
        try:
            _require_whole_array(file, path.stat().st_size)
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except _ARRAY_DAMAGE as error:
            raise damaged_file(path, error) from None


def read_arrays(path: Path) -> dict[str, "np.ndarray"]:
    """Reads a `.npz` file."""
    from numpy.lib import format as npy

    require_file(path)
    arrays = {}
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            expanded = sum(member.file_size for member in archive.infolist())
            if expanded > MAX_ARRAY_EXPANSION * max(path.stat().st_size, MIB):
                raise ValueError(
                    f"it expands to {expanded:,} bytes, and the limit is {MAX_ARRAY_EXPANSION} times its size"
                )
            for member in archive.infolist():
                with archive.open(member) as stream:
                    _require_whole_array(stream, member.file_size)
                    arrays[member.filename.removesuffix(".npy")] = npy.read_array(stream, allow_pickle=False)
        except _ARRAY_DAMAGE as error:
            raise damaged_file(path, error) from None
    return arrays
