"""The next release: train, validation, vocabulary and buckets stay, and the test window moves on."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq

from made_core.errors import InputError
from made_core.files import StrPath, as_list
from made_core.hub import is_on_hub
from made_core.progress import log

from ..parsing.dates import quarter_of
from ..readers.formats import find_inputs
from ..storage.manifest import Change, EarlierRelease, Provenance, RefreshChanges, most_common
from ..storage.release import Release, load, releases
from ..storage.store import Draft, Split, commit, copy_dataset, require_dataset_folder, workspace
from ..taxonomy import Taxonomy, spelling
from ..terminology import find_terminology, with_hierarchy
from .assembly import Assembly
from .freshness import KEPT, Identities, files_of, known_files
from .selection import Rows, Selection, newest_date, select
from .settings import BuildSettings, require_release_name
from .staging import stage
from .unknown_terms import require_known_terms
from .verification import damaged_files

# FDA receives few reports at weekends, so input that ends this close to a date covers it.
SLACK = timedelta(3)
LARGEST_SHIFTS = 20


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
    return Taxonomy(terms, aliases, new.release, new.uncoded, new.other_annexes or old.other_annexes)


def _unseen(selection: Selection, base: Release, earlier: Sequence[Release]) -> Rows:
    """Returns the selected reports that no release has, and adds the others to the selection's count of the dropped."""
    rows = selection.rows
    kept = files_of([base], KEPT)
    for reason, files in (("in_train_or_validation", kept), ("in_an_earlier_release", files_of(earlier, but=kept))):
        is_known = Identities.of(files).has(rows.idx, rows.description_hash)
        selection.dropped[reason] = int(is_known.sum())
        rows = rows[~is_known]
    return rows


def _code_counts(files: Sequence[Path], taxonomy: Taxonomy) -> Counter[str]:
    """After propagation, also of the codes outside the vocabulary."""
    sets = Counter(tuple(codes) for path in files for codes in pq.read_table(path, columns=["assigned"])[0].to_pylist())
    counts = Counter[str]()
    for assigned, reports in sets.items():
        counts.update(dict.fromkeys(taxonomy.propagate(assigned), reports))
    return counts


def _changes(base: Release, latest: Taxonomy, test_full: Split) -> RefreshChanges:
    old = base.taxonomy
    shared = [code for code in old if code in latest]
    live = {code for code, term in latest.items() if not term.retired}
    kept_paths = Taxonomy(latest.terms | old.terms)
    before = _code_counts(base.files("test_full"), kept_paths)
    after = _code_counts(test_full.files, kept_paths)
    reports = Change(base.size("test_full"), test_full.reports)
    shares = {label: Change(before[label] / reports.before, after[label] / reports.after) for label in base.labels}
    shifts = {label: abs(share.after - share.before) for label, share in shares.items() if share.after != share.before}
    totals = [max(sum(counts[label] for label in base.labels), 1) for counts in (before, after)]
    return RefreshChanges(
        test_full_reports=reports,
        new_codes=sorted(set(latest) - set(old)),
        retired_codes=[code for code, term in old.items() if not term.retired and code not in live],
        renamed_codes=[code for code in shared if old[code].term != latest[code].term],
        moved_codes=[code for code in shared if old[code].paths != latest[code].paths],
        outside_vocabulary=most_common(Counter({code: n for code, n in after.items() if code not in shares})),
        label_shift=sum(abs(before[label] / totals[0] - after[label] / totals[1]) for label in base.labels) / 2,
        largest_shifts={code: shares[code] for code in sorted(shifts, key=lambda code: -shifts[code])[:LARGEST_SHIFTS]},
    )


def _carry_over(base: Release, provenance: Provenance) -> None:
    """Adds what the old manifest says about the splits that are kept."""
    old = base.metadata
    provenance.refreshed_from = EarlierRelease(base.name, base.digest)
    provenance.has_own_reports |= old.has_own_reports
    provenance.own_ids = old.own_ids | provenance.own_ids
    provenance.splits_share_days = old.splits_share_days
    if old.decided_keys:
        kept = np.intersect1d(Identities.of(files_of([base], KEPT)).keys, old.decided_keys).tolist()
        provenance.decided_keys = sorted({*kept, *provenance.decided_keys})


def _base(dataset: Path, name: str | None) -> Release:
    """The default release, or the one before it where that is the very release being made again."""
    default = load(dataset)
    base = next((release for release in releases(dataset) if release.name != name), default)
    if base.metadata.source != "fda":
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
        taxonomy = _with_old_paths(base.taxonomy, latest)
        old = msgspec.convert(base.metadata.settings, BuildSettings)

        staged = stage(found, taxonomy, work, workers)
        first, last = window(old, newest_date(staged.parts), test_from, test_until)
        require_known_terms(staged, taxonomy, first, last, allow_unknown_terms)
        selection = select(staged, first, last, old.drop_partly_mapped)
        name = release or quarter_of(last)
        earlier = [other for other in releases(folder) if other.name != name]
        rows = _unseen(selection, base, earlier)
        if not len(rows):
            raise InputError(f"The test window, {first} to {last}, would be empty. {selection.why_so_few()}")
        _warn_of_gaps(selection.rows.date_received, first, last)

        settings = msgspec.structs.replace(old, test_from=first, test_until=last)
        assembly = Assembly(found, editions, taxonomy, staged, selection, settings)
        counts = {label: base.metadata.train_label_counts[label] for label in base.labels}
        written, provenance = assembly.write(assembly.thin({"test_full": rows}), counts, known_files(base, earlier))
        for split in KEPT:
            stored = base.metadata.splits[split]
            written[split] = Split(base.files(split), stored.reports, stored.first, stored.last)
        _carry_over(base, provenance)
        provenance.fresh_against = [EarlierRelease(other.name, other.digest) for other in earlier]
        provenance.changes = _changes(base, latest, written["test_full"])
        draft = Draft(name, written, base.labels, base.buckets, taxonomy, provenance, base.synthetic)
        return commit(draft, folder, work / "scratch", overwrite=overwrite)
