"""What the readers see in some files, without building anything."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .files import StrPath, as_list
from .parallel import share_out
from .progress import log, progress
from .readers.formats import ReportFile, Unit, find_inputs
from .readers.spreadsheet import Columns
from .report import Report
from .taxonomy import Taxonomy
from .terminology import find_terminology, merge, with_hierarchy


def most_common(counts: Counter[str]) -> dict[str, int]:
    """In an order that does not depend on the order of counting."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _reports(unit: Unit, taxonomy: Taxonomy, only_labels: bool = False) -> Iterator[Report]:
    if not isinstance(unit, ReportFile):
        return unit.reports()
    if unit.is_table:
        return (record.report for record in unit.joined_records(taxonomy))
    return unit.labelled_keys() if only_labels else unit.reports()


def _survey(unit: Unit, taxonomy: Taxonomy) -> tuple[np.ndarray, Counter[str]]:
    """Returns the keys of a unit's reports, and how many of them have each term without a code."""
    keys = array("q")
    # Far fewer sets of problems occur than reports, so each set is looked up once.
    problem_sets = Counter[tuple[Any, ...]]()
    for report in _reports(unit, taxonomy, only_labels=True):
        keys.append(report.key)
        problem_sets[tuple(report.device_problems), tuple(report.patient_problems), tuple(report.problems)] += 1
    unmapped = Counter[str]()
    for (device, patient, cells), count in problem_sets.items():
        for term in taxonomy.assign(Report(0, device_problems=device, patient_problems=patient, problems=cells))[1]:
            unmapped[term] += count
    return np.asarray(keys), unmapped


def inspect(
    inputs: StrPath | Sequence[StrPath],
    terminology: StrPath | Sequence[StrPath] = (),
    workers: int | None = None,
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Counts what the readers see in files of reports, as `made inspect` does. It downloads nothing.

    Args:
        inputs: Files or folders of reports, in any format that MADE reads.
        terminology: One or more terminology files. By default `MADE_TERMINOLOGY`, else FDA's workbook.
        workers: Processes that read. By default, one for each core.
        columns: The columns of a plain spreadsheet.
        encoding: Of text files that are not Unicode. By default cp1252.

    Returns:
        Each file's format and records, the distinct reports, and in `unmapped_terms` how many records have each term
        without a code. That is None where no terminology is at hand.
    """
    found = find_inputs(as_list(inputs), columns=columns, encoding=encoding)
    editions = find_terminology(as_list(terminology), found.terminology, download=False)
    taxonomy = merge(editions.values()) if any(edition.terms for edition in editions.values()) else Taxonomy({})
    if not taxonomy:
        log.warning("The terms were not checked. To check them, give --terminology FILE.")
    records, keys, unmapped, workers = {}, [], Counter[str](), found.workers(workers)
    with TemporaryDirectory() as folder:
        units = found.units(Path(folder), workers)
        surveys = share_out(_survey, [(unit, taxonomy) for unit in units], workers)
        for unit, (own_keys, counts) in zip(progress(units, "Reading", unit="file"), surveys, strict=True):
            records[unit] = len(own_keys)
            keys.append(own_keys)
            unmapped += counts
    records |= {file: entry["records"] for file, entry in found.dealt.items()}
    files = [{"path": file.source.name, "format": file.format, "records": records[file]} for file in found.files]
    return {
        "files": files,
        "reports": int(np.count_nonzero(np.diff(np.sort(np.concatenate(keys)), prepend=-1))),
        "unmapped_terms": most_common(unmapped) if taxonomy else None,
    }


def inspect_rows(
    inputs: StrPath | Sequence[StrPath],
    terminology: StrPath | Sequence[StrPath] = (),
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Iterator[dict[str, Any]]:
    """Yields every record with a release's columns, before any is dropped. The arguments are those of `inspect`.

    There is no vocabulary yet, so a row has no `label_ids`.
    """
    found = find_inputs(as_list(inputs), columns=columns, encoding=encoding)
    taxonomy = with_hierarchy(find_terminology(as_list(terminology), found.terminology))
    with TemporaryDirectory() as folder:
        units = found.units(Path(folder), found.workers(None))
        for report in (report for unit in units for report in _reports(unit, taxonomy)):
            assigned, unmapped = taxonomy.assign(report)
            yield {
                "idx": report.key,
                "text": report.text(),
                "labels": taxonomy.propagate(assigned),
                "label_ids": None,
                "assigned": assigned,
                "unmapped_terms": unmapped,
                "date_received": report.date_received,
                "event_type": report.event_type or None,
                "product_code": report.product_code or None,
                "near_duplicate": None,
            }
