"""The next release: train, validation, vocabulary and buckets stay, and the test window moves on."""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, as_list
from made_core.hub import is_on_hub
from made_core.progress import log

from ..readers.formats import find_inputs
from ..storage.release import Release, load, releases
from ..storage.store import Draft, Split, commit, copy_dataset, require_dataset_folder, workspace
from ..taxonomy import Taxonomy, spelling
from ..terminology import find_terminology, with_hierarchy
from .assembly import Assembly
from .changes import changes_between
from .freshness import KEPT, Identities, files_of, known_files
from .selection import Rows, Selection, newest_date, select
from .settings import BuildSettings, quarter_of, require_release_name
from .staging import stage
from .unknown_terms import require_known_terms
from .verification import damaged_files

# FDA receives few reports at weekends, so input that ends this close to a date covers it.
SLACK = timedelta(3)


def _quarter_start(day: date) -> date:
    return date(day.year, day.month - (day.month - 1) % 3, 1)


def window(old: BuildSettings, newest: date, first: date | None, last: date | None) -> tuple[date, date]:
    """By default the newest quarter that the input completes, from where the old test ended if that is within it."""
    assert old.test_from and old.test_until
    complete_until = _quarter_start(newest + SLACK + timedelta(1)) - timedelta(1)
    if last is None and first is None and complete_until <= old.test_until:
        raise InputError(
            f"The input ends on {newest}, and so completes no quarter after the test period, which ends on "
            f"{old.test_until}. Fetch newer reports, or choose the window with --test-from and --test-until."
        )
    last = last or (complete_until if first is None or complete_until >= first else max(newest, first))
    moved_on = old.test_until + timedelta(1) if last > old.test_until else old.test_from
    first = first or max(_quarter_start(last), moved_on)
    if first < old.test_from:
        raise InputError(f"--test-from {first} is too early: the test window cannot begin before {old.test_from}.")
    if last < first:
        raise InputError(f"The dates are out of order: the test window would run from {first} to {last}. Change one.")
    return first, last


def _warn_of_gaps(days: np.ndarray, first: date, last: date) -> None:
    edges = [first - timedelta(1), *np.unique(days).tolist(), last + timedelta(1)]
    # Within the window, only a gap too long for chance at this density counts.
    inner = max(timedelta(14), 10 * (last - first) / len(days))
    for number, (before, after) in enumerate(pairwise(edges)):
        if after - before - timedelta(1) > (SLACK if number in (0, len(edges) - 2) else inner):
            log.warning(
                f"The input covers the test window, {first} to {last}, only in part: it has no report from "
                f"{before + timedelta(1)} to {after - timedelta(1)}."
            )


def _with_old_paths(old: Taxonomy, new: Taxonomy) -> Taxonomy:
    """New words and codes, but no code moves or vanishes: the stored training labels must stay right."""
    terms = {code: msgspec.structs.replace(term, retired=True) for code, term in old.items()} | new.terms
    terms |= {code: msgspec.structs.replace(terms[code], paths=term.paths) for code, term in old.items()}
    aliases = {
        annex: {spelling(t.term): code for code, t in old.items() if code[0] == annex} | keys | new.aliases[annex]
        for annex, keys in old.aliases.items()
    }
    return Taxonomy(terms, aliases, new.release, new.uncoded)


def _unseen(selection: Selection, base: Release, earlier: Sequence[Release]) -> Rows:
    """Returns the selected reports that no release has, and adds the others to the selection's count of the dropped."""
    rows = selection.rows
    kept = files_of([base], KEPT)
    for reason, files in (("in_train_or_validation", kept), ("in_an_earlier_release", files_of(earlier, but=kept))):
        is_known = Identities.of(files).has(rows.idx, rows.description_hash)
        selection.dropped[reason] = int(is_known.sum())
        rows = rows[~is_known]
    return rows


def _base(dataset: Path, name: str | None) -> Release:
    """The default release, or the one before it where that is the very release being made again."""
    default = load(dataset)
    base = next((release for release in releases(dataset) if release.name != name), default)
    if base.manifest["source"] != "fda":
        raise InputError(f"A refresh needs dates, and {base.name} was imported without them. Build from FDA's files.")
    if faults := damaged_files(base):
        raise InputError(f"{base.name} is damaged, and cannot be carried on: {faults[0]} Restore the file.")
    return base


def _local_copy(address: str, folder: Path) -> Path:
    if not require_dataset_folder(folder):
        with workspace(folder):
            copy_dataset(load(address).dataset, folder)
    if load(address).digest not in {release.digest for release in releases(folder)}:
        raise InputError(f"{folder} holds another dataset than {address}. Choose another folder with --out.")
    return folder


def refresh(
    inputs: StrPath | Sequence[StrPath],
    dataset: StrPath = "made",
    release: str | None = None,
    *,
    terminology: StrPath | Sequence[StrPath] = (),
    test_from: date | None = None,
    test_until: date | None = None,
    out: StrPath = "made",
    overwrite: bool = False,
    workers: int | None = None,
    skip_damaged: bool = False,
    encoding: str | None = None,
    allow_unknown_terms: bool = False,
) -> Release:
    """Adds a release with the same train and validation and a newer test period, as `made refresh` does.

    A report that any earlier release has, by key or by description, is left out, and a near-copy of one is marked.

    Args:
        inputs: Files or folders with the newer reports.
        dataset: A folder, or a Hub repository.
        release: The new release's name. By default, the quarter of its test period.
        terminology: One or more terminology files. Where none is at hand, the old release's serves.
        test_from: The first day of test. By default, the start of the newest complete quarter.
        test_until: The last day of test. By default, the end of that quarter.
        out: Where a dataset on the Hub is copied and refreshed.
        overwrite: Replace a release of that name.
        workers: Processes that read. By default, one for each core.
        skip_damaged: Leave out a file that cannot be read.
        encoding: Of text files that are not Unicode. By default cp1252.
        allow_unknown_terms: Go on although a common term in FDA's reports has no code.

    Returns:
        The new release, which is now the dataset's default. The old ones stay.
    """
    if release is not None:
        require_release_name(release)
    folder = _local_copy(str(dataset), Path(out)) if is_on_hub(dataset) else Path(dataset)
    load(folder)
    with workspace(folder) as work:
        base = _base(folder, release)
        found = find_inputs(as_list(inputs), skip_damaged, encoding=encoding)
        editions = find_terminology(as_list(terminology), found.terminology, download=False)
        latest = with_hierarchy(editions) if any(edition.terms for edition in editions.values()) else base.taxonomy
        if latest is base.taxonomy and editions:
            raise InputError("These terminology files only extend the annexes. Give those too, with --terminology.")
        taxonomy, old = (
            _with_old_paths(base.taxonomy, latest),
            msgspec.convert(base.manifest["settings"], BuildSettings),
        )

        workers = found.workers(workers)
        parts = stage(found, taxonomy, work / "parts", workers)
        first, last = window(old, newest_date(parts), test_from, test_until)
        require_known_terms(parts, taxonomy, first, last, allow_unknown_terms)
        selection = select(parts, first, last, old.drop_partly_mapped, work / "scratch")
        name = release or quarter_of(last)
        earlier = [other for other in releases(folder) if other.name != name]
        rows = _unseen(selection, base, earlier)
        if not len(rows):
            raise InputError(f"The test window, {first} to {last}, would be empty. {selection.why_so_few()}")
        _warn_of_gaps(selection.rows.date_received, first, last)

        settings = msgspec.structs.replace(old, test_from=first, test_until=last)
        assembly = Assembly(found, editions, taxonomy, parts, selection, settings, workers, work / "scratch")
        splits = assembly.thin({"test_full": rows})
        written, record = assembly.write(splits, base.labels, known_files(base, earlier))
        kept = {split: Split(**base.manifest["splits"][split] | {"files": base.files(split)}) for split in KEPT}
        record |= {
            "train_label_counts": base.manifest["train_label_counts"],
            "refreshed_from": {"name": base.name, "digest": base.digest},
            "fresh_against": [{"name": other.name, "digest": other.digest} for other in earlier],
            "changes": changes_between(base, latest, written["test_full"]),
        }
        if base.has_own_reports:
            own_ids = base.manifest.get("own_ids", {}) | record.get("own_ids", {})
            record |= {"has_own_reports": True, "own_ids": own_ids}
        if decided := base.metadata.decided_keys:
            carried = np.intersect1d(Identities.of(files_of([base], KEPT)).keys, decided).tolist()
            record["decided_keys"] = sorted({*carried, *record.get("decided_keys", ())})
        if base.manifest.get("splits_share_days"):
            record["splits_share_days"] = True
        draft = Draft(name, kept | written, base.labels, base.buckets, taxonomy, record, base.synthetic)
        return commit(draft, folder, work / "scratch", overwrite=overwrite)
