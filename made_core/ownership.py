"""Tells MADE's own files from someone else's, which it never replaces, deletes or writes through.

Each format records what it wrote in a way of its own: a folder in its `Inventory`, a single output in a receipt, a
dataset in its manifests, a download in a note. These are the steps that they share.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from .errors import InputError
from .files import temporary_for


@dataclass(frozen=True)
class Layout:
    """The names that a format gives its files, as regular expressions. A first folder's name is written plainly."""

    kind: str
    patterns: Sequence[str]

    def matches(self, name: str) -> bool:
        return any(re.fullmatch(pattern, name) for pattern in self.patterns)

    @property
    def subfolders(self) -> set[str]:
        return {pattern.partition("/")[0] for pattern in self.patterns if "/" in pattern}

    def entries(self, folder: Path) -> Iterator[str]:
        """Yields the files and links at the top of `folder` and in the layout's subfolders. No link is followed."""
        subfolders = self.subfolders
        for parent, folders, files in os.walk(folder):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            yield from (Path(parent, name).relative_to(folder).as_posix() for name in files + links)
            if Path(parent) == folder:
                folders[:] = subfolders.intersection(folders)

    def remove_leftovers(self, folder: Path, others: Collection[str] = ()) -> None:
        """Deletes the temporary files that a killed writer left, of the layout's files and of `others`.

        Only the folder's one writer may call this.
        """
        for name in list(self.entries(folder)):
            target = temporary_for(name)
            if target and (target in others or self.matches(target)):
                remove_files(folder, [name])


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is in the way: MADE did not write it, or it has been changed since. Move it away, or choose another "
        "output."
    )


def is_inside(name: str) -> bool:
    """Whether a stored path stays within its folder, on any system."""
    parts = name.split("/")
    is_anchored = PureWindowsPath(name).anchor or PurePosixPath(name).anchor
    return not (is_anchored or "\\" in name or "\0" in name or {"", ".", ".."} & set(parts))


def is_plain_file(path: Path) -> bool:
    """Whether `path` is a file, and not a link to one."""
    return path.is_file() and not path.is_symlink()


def is_behind_link(folder: Path, name: str) -> bool:
    """Whether the file, or a folder on the way to it from `folder`, is a symbolic link."""
    return any((folder / step).is_symlink() for step in (Path(name), *Path(name).parents[:-1]))


def is_as_written(path: Path, hashes: Collection[str], hash_of: Callable[[Path], str]) -> bool:
    """Whether `path` is a plain file with one of the hashes that were recorded for it."""
    return is_plain_file(path) and hash_of(path) in hashes


def require_plain_folder(path: Path) -> None:
    """Refuses a file or a link where a folder is to be written into."""
    if path.is_symlink() or path.is_file():
        raise not_ours(path)


def require_free(folder: Path, names: Iterable[str], is_ours: Callable[[str], bool]) -> None:
    """Refuses where writing one of these files would replace, or write through, something that is not MADE's."""
    for name in names:
        for step in Path(name).parents[:-1]:
            require_plain_folder(folder / step)
        path = folder / name
        if os.path.lexists(path) and not (is_plain_file(path) and is_ours(name)):
            raise not_ours(path)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Deletes these files, and the subfolders that this leaves empty. Links are left alone."""
    for name in names:
        if is_behind_link(folder, name) or (folder / name).is_dir():
            continue
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
