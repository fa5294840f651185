"""A build, as the list of its stages."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, as_list
from made_core.progress import log

from ..parsing.dates import quarter_of
from ..readers.formats import OWN_FORMATS, SHEETS, Inputs, find_inputs
from ..readers.sheets import spreadsheet
from ..readers.sheets.spreadsheet import Columns
from ..storage.manifest import Provenance
from ..storage.release import Release
from ..storage.store import Draft, commit, require_dataset_folder, workspace
from ..terminology import find_terminology, with_hierarchy
from ..text.embedding import load_embedder
from ..vocabulary import buckets_of, vocabulary
from . import authors
from .assembly import Assembly
from .selection import Selection, has_too_few_days, select, split, split_by_order, split_dates
from .settings import BuildSettings, require_release_name
from .staging import stage
from .unknown_terms import require_known_terms, require_some_label


def build(
    inputs: StrPath | Sequence[StrPath],
    out: StrPath = "made",
    *,
    terminology: StrPath | Sequence[StrPath] = (),
    settings: BuildSettings | None = None,
    release: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    skip_damaged: bool = False,
    synthetic: bool = False,
    columns: Columns | None = None,
    encoding: str | None = None,
    allow_unknown_terms: bool = False,
) -> Release:
    """Builds a release, as `made build` does.

    Args:
        inputs: FDA's files, coded spreadsheets and decision logs, or folders of them; or the authors' layout alone.
        out: The dataset folder that gets the release.
        terminology: One or more terminology files. By default `MADE_TERMINOLOGY`, else FDA's workbook.
        settings: The dates and sizes of the splits. By default, the paper's.
        release: Its name. By default, the quarter in which its test split ends.
        overwrite: Replace a release of that name.
        workers: Processes that read. By default, one for each core.
        skip_damaged: Leave out a file that cannot be read.
        synthetic: Mark the reports as made up.
        columns: The columns of a plain spreadsheet.
        encoding: Of text files that are not Unicode. By default cp1252.
        allow_unknown_terms: Go on although a common term in FDA's reports has no code.

    Returns:
        The new release, which is now the dataset's default.
    """
    inputs = as_list(inputs)
    terminology = as_list(terminology)
    settings = settings or BuildSettings()
    dataset = Path(out)
    if release is not None:
        require_release_name(release)
    require_dataset_folder(dataset)
    with workspace(dataset) as work:
        if any(map(authors.is_authors_layout, inputs)):
            if len(inputs) > 1 or terminology or columns or settings != BuildSettings():
                raise InputError(
                    "The authors' layout is imported as it is, with its own splits and terminology. "
                    "Give it as the only input, with no options but --out, --release and --overwrite."
                )
            draft = authors.import_layout(inputs[0], work / "scratch")
        else:
            found = find_inputs(inputs, skip_damaged, columns, encoding)
            settings = _for_own_reports(settings, found, columns)
            draft = _from_reports(found, terminology, settings, work, workers, allow_unknown_terms)
            _note_own_inputs(draft.provenance, settings, found, columns)
        draft.name = release or draft.name
        draft.synthetic = synthetic
        return commit(draft, dataset, work / "scratch", overwrite=overwrite)


def _for_own_reports(settings: BuildSettings, found: Inputs, columns: Columns | None) -> BuildSettings:
    formats = found.formats()
    if not formats & set(OWN_FORMATS):
        return settings
    lacks_labels = spreadsheet.FORMAT in formats and not (columns and columns.labels)
    if lacks_labels or (formats & set(SHEETS) and not (columns and columns.date)):
        raise InputError(
            "To learn from a spreadsheet, name its codes with --label-column and its dates with --date-column. The "
            "dates decide which rows are held out to test the model."
        )
    # The paper's periods mean nothing for someone's own history.
    return msgspec.structs.replace(settings, split="auto")


def _note_own_inputs(provenance: Provenance, settings: BuildSettings, found: Inputs, columns: Columns | None) -> None:
    """Keeps how the user's own files were given, for a model that codes more of them."""
    if provenance.has_own_reports:
        provenance.dates_given = bool(settings.dates())
    if columns and found.formats() & set(SHEETS):
        names = ("text", "id", "device", "event_type", "labels", "date")
        provenance.columns = {name: getattr(columns, name) for name in names}


def _warn_of_lost_decisions(selection: Selection) -> None:
    decided = selection.corrections.n_decided
    if (lost := decided - int(selection.rows.is_decided.sum())) > 0:
        log.warning(
            f"{lost:,} of the {decided:,} decided report(s) are left out, and no model will learn from them. Each has "
            "no date within --train-from and --test-until, or a code that the terminology lacks, or the very text of "
            "an earlier report that was decided otherwise."
        )


def _from_reports(
    found: Inputs,
    terminology: list[StrPath],
    settings: BuildSettings,
    work: Path,
    workers: int | None,
    allow_unknown_terms: bool,
) -> Draft:
    known = settings.dates()
    if settings.downsample:
        load_embedder(settings.embedder)  # so that a missing library is named before the long work
    editions = find_terminology(terminology, found.terminology)
    taxonomy = with_hierarchy(editions)

    staged = stage(found, taxonomy, work, workers)
    period = known.get("train_from", date.min), known.get("test_until", date.max)
    require_known_terms(staged, taxonomy, *period, allow_unknown_terms)
    selection = select(staged, *period, settings.drop_partly_mapped)
    require_some_label(staged, selection)
    _warn_of_lost_decisions(selection)
    if shares_days := has_too_few_days(selection, settings):
        splits, dates = split_by_order(selection)
    else:
        dates = split_dates(selection, settings)
        splits = split(selection, dates)
    settings = msgspec.structs.replace(settings, **dates)
    assembly = Assembly(found, editions, taxonomy, staged, selection, settings)
    splits = assembly.thin(splits)

    counts = assembly.code_counts(splits["train"])
    labels = vocabulary(counts, settings.min_label_count)
    counts = {label: counts[label] for label in labels}
    written, provenance = assembly.write(splits, counts)
    provenance.splits_share_days = shares_days
    buckets = buckets_of(counts, len(splits["train"]))
    return Draft(quarter_of(dates["test_until"]), written, labels, buckets, taxonomy, provenance)
