"""Writes tables and figures into a folder that may also hold the user's own files, such as a paper's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from made_core.errors import InputError
from made_core.files import StrPath, one_writer, replacing
from made_core.inventory import Inventory
from made_core.ownership import Layout
from made_core.progress import progress
from made_dataset.storage.release import Release

from ..evaluation.gold import Gold
from ..evaluation.pairing import load_paired
from ..evaluation.scoring import result_of
from ..run import Run
from .result_tables import Model, all_tables
from .table import Table

KIND = "tables and figures"  # one kind, so that both can share a folder
TABLE_FILE = r"(results|published|further|buckets|novelty|devices|groups|paradigms|signals|runs|sweep)\.(md|csv|tex)"
SUMMARY = Layout("summary", [r"results\.md", f"tables/{TABLE_FILE}"])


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


def table_files(tables: Sequence[Table]) -> dict[str, bytes]:
    """Returns each table in each format, by its file's name."""
    return {name: content for table in tables for name, content in table.files().items()}


def writable_summary(out: Path) -> Inventory:
    """Returns which tables in `out` are MADE's. Refuses where writing them would cost someone's file or edits."""
    inventory = Inventory.empty(out, SUMMARY)
    if not inventory.is_stored:
        # Without an inventory, a table is MADE's if results.md has it word for word.
        pages = {path: path.read_text("utf-8", errors="replace") for path in out.glob("tables/*.md") if path.is_file()}
        whole = (out / "results.md").read_text("utf-8", errors="replace") if (out / "results.md").is_file() else ""
        quoted = [path.stem for path, text in pages.items() if text and text in whole]
        if whole.startswith("# Release ") and "results" in quoted:
            names = ["results.md", *(f"tables/{name}{suffix}" for name in quoted for suffix in (".md", ".csv", ".tex"))]
            inventory.files = dict.fromkeys(filter(SUMMARY.matches, names))
    inventory.require_writable(SUMMARY)
    return inventory


def write_summary(
    runs: Mapping[str, Sequence[StrPath]],
    release: Release,
    out: StrPath,
    *,
    bootstrap: int = 1000,
    missing: Sequence[str] = (),
    extra_tables: Sequence[Table] = (),
) -> tuple[str, list[Path]]:
    """Scores runs on test, and writes `results.md` and each table in `tables/`.

    Args:
        runs: Each model's runs, one for each seed, by its name.
        release: Has the gold labels.
        out: The folder to write into.
        bootstrap: Resamples for the intervals.
        missing: The names of runs that failed, for a note.
        extra_tables: To follow the others.

    Returns:
        All tables as Markdown, and where they were written.

    Examples:
        >>> write_summary({"mine": ["runs/mine-seed0", "runs/mine-seed1"]}, made_dataset.load(), "summary")
    """
    writable_summary(Path(out))
    gold = Gold.of_release(release)
    models = []
    for name, folders in progress(runs.items(), "Scoring", unit="model"):
        seeds = {
            Path(folder).name: result_of(load_paired(folder, gold=gold), bootstrap=bootstrap) for folder in folders
        }
        metadata = Run(folders[0]).metadata
        models.append(Model(name, seeds, metadata.paradigm, metadata.model))
    made = [*all_tables(models, release), *extra_tables]
    notes = [f"Left out, as they failed: {', '.join(missing)}.\n"] if missing else []
    for run, result in (named for model in models for named in model.runs.items()):
        notes += [f"{run}: {text}\n" for text in result.notes]
        notes += [f"Warning, {run}: {text}\n" for text in result.warnings]
    whole = "\n".join([f"# Release {release.name}\n", *(table.markdown() for table in made), *notes])
    files = {f"tables/{name}": content for name, content in table_files(made).items()}
    replace_files(writable_summary(Path(out)), files | {"results.md": whole.encode()})
    return whole, [Path(out) / "results.md", Path(out) / "tables"]
