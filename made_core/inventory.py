"""The list of files that MADE wrote into a folder. Only those are replaced, deleted, published or trusted."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from .errors import InputError
from .files import content_hash, digest_of, write_json
from .ownership import Layout, is_behind_link, is_inside, remove_files, require_free, require_plain_folder
from .stored import damaged_file, read_record, require_file

FORMAT_VERSION = 1
NAME = ".made-files.json"


class _Stored(msgspec.Struct):
    format_version: int
    kind: str
    is_open: bool
    files: dict[str, str | None]
    checksum: str = ""

    def expected_checksum(self) -> str:
        return digest_of([self.format_version, self.kind, self.is_open, self.files])


class Inventory:
    """A folder's files, each with its hash.

    While a folder is written its inventory is open: it lists no hashes, and any file with a name of the layout counts
    as MADE's, since none was there when it was opened. A folder from before there were inventories is read as open.
    """

    def __init__(self, folder: Path, layout: Layout) -> None:
        self.folder = folder
        self.layout = layout
        self.is_open = True
        self.files: dict[str, str | None] = {}
        self.is_stored = os.path.lexists(folder / NAME)
        self._checked: set[str] = set()
        if self.is_stored:
            self._read(folder / NAME)

    def _read(self, path: Path) -> None:
        stored = read_record(path, _Stored, FORMAT_VERSION)
        if outside := [name for name in stored.files if not is_inside(name)]:
            raise damaged_file(path, f"it lists {outside[0]!r}, which is outside its folder")
        if stored.checksum != stored.expected_checksum():
            raise damaged_file(path, "it does not match its checksum")
        if stored.kind != self.layout.kind:
            raise InputError(f"{self.folder} holds MADE's {stored.kind}, and is no {self.layout.kind}. Choose another.")
        self.is_open = stored.is_open
        self.files = stored.files

    @classmethod
    def empty(cls, folder: Path, layout: Layout) -> "Inventory":
        """For a folder that holds nothing of this format: whatever is there is someone else's."""
        inventory = cls(folder, layout)
        if not inventory.is_stored:
            inventory.is_open = False
        return inventory

    def _save(self) -> None:
        stored = _Stored(FORMAT_VERSION, self.layout.kind, self.is_open, dict(sorted(self.files.items())))
        stored.checksum = stored.expected_checksum()
        write_json(self.folder / NAME, stored)
        self.is_stored = True
        self._checked.clear()

    def names(self) -> list[str]:
        """Lists MADE's files here, as paths within the folder."""
        found = filter(self.layout.matches, self.layout.entries(self.folder)) if self.is_open else ()
        return sorted({*self.files, *found})

    def has(self, name: str) -> bool:
        return name in self.files or (self.is_open and self.layout.matches(name) and (self.folder / name).exists())

    def _is_changed(self, name: str) -> bool:
        recorded = self.files.get(name)
        return recorded is not None and content_hash(self.folder / name) != recorded

    def checked(self, name: str) -> Path:
        """Returns the path of one of MADE's files, after making sure that it is as it was written."""
        path = self.folder / name
        if name not in self._checked:
            require_file(path)
            if not self.has(name):
                raise damaged_file(path, f"{NAME} does not list it")
            if self._is_changed(name):
                raise damaged_file(path, "it has changed since MADE wrote it")
            self._checked.add(name)
        return path

    def require_free(self, names: Iterable[str]) -> None:
        """Refuses where writing one of these files would replace, or write through, something that is not MADE's."""
        require_free(self.folder, names, self.has)

    def require_writable(self, layout: Layout, *, overwrite: bool = False, advice: str = "Move it away") -> None:
        """Refuses where writing `layout` here would cost someone's file or, without `overwrite`, their edits."""
        present = [*layout.entries(self.folder), *(path.name for path in self.folder.glob("*"))]
        self.require_free([*filter(layout.matches, present), *self.files])
        for name in layout.subfolders:
            require_plain_folder(self.folder / name)
        for name in () if overwrite else self.files:
            if (self.folder / name).exists() and self._is_changed(name):
                raise InputError(f"{self.folder / name} has changed since MADE wrote it. {advice}.")

    def open(self, layout: Layout | None = None) -> None:
        """Starts writing, in another layout if one is given. The files that are MADE's stay so."""
        self.files = dict.fromkeys(self.names())
        self.layout = layout or self.layout
        self.is_open = True
        self._save()

    def claim(self, names: Sequence[str]) -> None:
        """Lists files that are about to be written, whatever their names."""
        self.require_free(names)
        self.files |= dict.fromkeys(names)
        self._save()

    def remove(self, names: Iterable[str]) -> None:
        names = list(names)
        remove_files(self.folder, names)
        for name in names:
            self.files.pop(name, None)
        self._save()

    def remove_leftovers(self) -> None:
        """Deletes the temporary files of a writer that was killed. Only the folder's one writer may call this."""
        self.layout.remove_leftovers(self.folder, {NAME, *self.files})

    def close(self, changed: Iterable[str] | None = None) -> None:
        """Ends writing, and records the hash of each file, or of only those that have `changed`."""
        for name in self.names() if changed is None else changed:
            if (self.folder / name).is_file() and not is_behind_link(self.folder, name):
                self.files[name] = content_hash(self.folder / name)
            else:
                self.files.pop(name, None)
        self.is_open = False
        self._save()
