"""Writes tables and figures into a folder that may also hold the user's own files, such as a paper's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from made_core.errors import InputError
from made_core.files import one_writer, replacing
from made_core.inventory import Inventory, Layout

KIND = "tables and figures"  # one kind, so that both can share a folder


def replace_files(inventory: Inventory, files: Mapping[str, bytes]) -> None:
    """Writes the files, and deletes MADE's earlier ones of the same layout, which would no longer agree with them."""
    inventory.remove_leftovers()
    inventory.open()
    inventory.remove(name for name in inventory.names() if name not in files and inventory.layout.matches(name))
    for name, content in files.items():
        with replacing(inventory.folder / name) as temporary:
            temporary.write_bytes(content)
    inventory.close()


def writable_folder(folder: Path, patterns: Sequence[str]) -> Inventory:
    """Returns which files in `folder` are MADE's. Refuses where writing would cost someone's file or edits."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the {KIND}.")
    layout = Layout(KIND, patterns)
    inventory = Inventory.empty(folder, layout)
    inventory.require_writable(layout)
    return inventory


def write_folder(folder: Path, patterns: Sequence[str], files: Mapping[str, bytes]) -> None:
    """Writes files whose names match the patterns."""
    with one_writer(folder / ".made-files.lock", folder, keep_lock_file=False):
        replace_files(writable_folder(folder, patterns), files)
