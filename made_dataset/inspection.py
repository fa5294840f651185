"""What the readers see in some files, without building anything."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypedDict

import numpy as np

from made_core.files import StrPath, as_list
from made_core.parallel import run_here_too
from made_core.progress import log, progress

from .parsing.sources import Source
from .readers.formats import Inputs, ReportFile, Unit, find_inputs
from .readers.sheets.spreadsheet import Columns
from .readers.terminology_files import Edition
from .report import Report
from .storage.manifest import most_common
from .taxonomy import Taxonomy
from .terminology import find_terminology, merge, with_hierarchy


class FileSummary(TypedDict):
    """One file, as `inspect` saw it."""

    path: str
    format: str
    records: int


class Inspection(TypedDict):
    """What the readers see in some files.

    Attributes:
        files: Each file's `path`, `format` and number of `records`.
        reports: How many distinct reports they hold.
        without_text: How many records have no description.
        without_labels: How many have no problem or code.
        unmapped_terms: How many have each term that has no code. None where no terminology is at hand.
    """

    files: list[FileSummary]
    reports: int
    without_text: int
    without_labels: int
    unmapped_terms: dict[str, int] | None


class InspectedRow(TypedDict):
    """A record with a release's columns. What needs a vocabulary or a terminology that is not at hand is None."""

    idx: int
    text: str
    labels: list[str] | None
    label_ids: None
    assigned: list[str] | None
    unmapped_terms: list[str] | None
    date_received: date | None
    event_type: str | None
    product_code: str | None
    near_duplicate: None


def _reports(unit: Unit, taxonomy: Taxonomy, only_labels: bool = False) -> Iterator[Report]:
    if not isinstance(unit, ReportFile):
        return unit.reports()
    if unit.is_table:
        return (record.report for record in unit.joined_records(taxonomy))
    return unit.labelled_keys() if only_labels else unit.reports()


class _Survey(NamedTuple):
    keys: np.ndarray
    unmapped: Counter[str]  # how many reports have each term without a code
    without_text: int
    without_labels: int


def _survey(unit: Unit, taxonomy: Taxonomy) -> _Survey:
    keys = array("q")
    without_text = 0
    # Far fewer sets of problems occur than reports, so each set is looked up once.
    problem_sets = Counter[tuple[tuple[str, ...], tuple[str, ...], tuple[tuple[str, str], ...]]]()
    for report in _reports(unit, taxonomy, only_labels=True):
        keys.append(report.key)
        without_text += not any(map(str.strip, report.description_blocks))
        problem_sets[tuple(report.device_problems), tuple(report.patient_problems), tuple(report.problems)] += 1
    unmapped = Counter[str]()
    without_labels = 0
    for (device, patient, cells), count in problem_sets.items():
        codes, terms = taxonomy.assign(Report(0, device_problems=device, patient_problems=patient, problems=cells))
        unmapped.update(dict.fromkeys(terms, count))
        if not codes and not terms:
            without_labels += count
    return _Survey(np.asarray(keys), unmapped, without_text, without_labels)


def _editions_at_hand(terminology: StrPath | Sequence[StrPath], found: Inputs) -> dict[Source, Edition]:
    """Inspecting downloads nothing, so there may be none."""
    editions = find_terminology(as_list(terminology), found.terminology, download=False)
    if any(edition.terms for edition in editions.values()):
        return editions
    log.warning("The terms were not checked. To check them, give --terminology FILE.")
    return {}


def inspect(
    inputs: StrPath | Sequence[StrPath],
    terminology: StrPath | Sequence[StrPath] = (),
    workers: int | None = None,
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Inspection:
    """Counts what the readers see in files of reports, as `made inspect` does. It downloads nothing.

    Args:
        inputs: Files or folders of reports, in any format that MADE reads.
        terminology: One or more terminology files. By default `MADE_TERMINOLOGY`, else a cached workbook.
        workers: Processes that read. By default, one for each core.
        columns: The columns of a plain spreadsheet.
        encoding: Of text files. By default Unicode, or else cp1252.

    Returns:
        A dict with each file's format and records, and the counts of reports and of terms without a code.
    """
    found = find_inputs(as_list(inputs), columns=columns, encoding=encoding)
    editions = _editions_at_hand(terminology, found)
    taxonomy = merge(editions.values()) if editions else Taxonomy({})
    workers = found.workers(workers)
    with TemporaryDirectory() as folder:
        units = found.units(Path(folder), workers)
        pending = run_here_too(_survey, [(unit, taxonomy) for unit in units], workers)
        surveys = dict(zip(progress(units, "Reading", unit="file"), pending, strict=True))
    records = {unit: len(survey.keys) for unit, survey in surveys.items()}
    keys = np.concatenate([survey.keys for survey in surveys.values()])
    unmapped = sum((survey.unmapped for survey in surveys.values()), Counter[str]())
    records |= {file: entry.records or 0 for file, entry in found.partitioned.items()}
    files = [FileSummary(path=file.source.name, format=file.format, records=records[file]) for file in found.files]
    return {
        "files": files,
        "reports": int(np.count_nonzero(np.diff(np.sort(keys), prepend=-1))),
        "without_text": sum(survey.without_text for survey in surveys.values()),
        "without_labels": sum(survey.without_labels for survey in surveys.values()),
        "unmapped_terms": most_common(unmapped) if taxonomy else None,
    }


def inspect_rows(
    inputs: StrPath | Sequence[StrPath],
    terminology: StrPath | Sequence[StrPath] = (),
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Iterator[InspectedRow]:
    """Yields every record with a release's columns, before any is dropped. The arguments are those of `inspect`.

    There is no vocabulary yet, so a row has no `label_ids`. Where no terminology is at hand, it has no labels either.
    """
    found = find_inputs(as_list(inputs), columns=columns, encoding=encoding)
    editions = _editions_at_hand(terminology, found)
    taxonomy = with_hierarchy(editions) if editions else Taxonomy({})
    with TemporaryDirectory() as folder:
        units = found.units(Path(folder), found.workers(None))
        for report in (report for unit in units for report in _reports(unit, taxonomy)):
            assigned, unmapped = taxonomy.assign(report)
            yield {
                "idx": report.key,
                "text": report.text(),
                "labels": taxonomy.propagate(assigned) if editions else None,
                "label_ids": None,
                "assigned": assigned if editions else None,
                "unmapped_terms": unmapped if editions else None,
                "date_received": report.date_received,
                "event_type": report.event_type or None,
                "product_code": report.product_code or None,
                "near_duplicate": None,
            }
