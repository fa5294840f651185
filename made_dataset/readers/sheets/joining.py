"""From the rows of people's own sheets to reports: rows that are parts of one report, and the codes that hold."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import msgspec

from made_core.progress import log
from made_dataset.report import Report
from made_dataset.reviews.corrections import Coding, resolve
from made_dataset.reviews.identity import text_digest
from made_dataset.taxonomy import Taxonomy

from ..record import Record


def _codes_by_cell(record: Record, taxonomy: Taxonomy) -> list[set[str]]:
    return [set(taxonomy.assign(Report(0, problems=[cell]))[0]) for cell in record.report.problems]


def _differing_cells(earlier: Sequence[set[str]], later: Sequence[set[str]]) -> Iterator[tuple[int, int]]:
    """Yields the columns in which two rows give one annex different codes, each with the longer cell's length."""
    for column, (old, new) in enumerate(zip(earlier, later, strict=False)):
        if old != new and {code[0] for code in old} & {code[0] for code in new}:
            yield column, max(len(old), len(new))


def _reports_of_table(records: Sequence[Record], taxonomy: Taxonomy) -> list[Record]:
    if len({record.report.key for record in records}) == len(records):
        return list(records)  # as in most sheets, which are spared the reading of their cells
    codes = [_codes_by_cell(record, taxonomy) for record in records]
    with_lists = {column for cells in codes for column, cell in enumerate(cells) if len(cell) > 1}
    reports = []
    last: dict[int, tuple[int, Record]] = {}  # by key: the report's last row, and the record that has its codes
    unclear = []
    for index, record in enumerate(records):
        report = record.report
        if not report.name or record.is_logged or (record.decision and record.decision.answer):
            reports.append(record)
            continue
        above, first = last.get(report.key, (index, record))
        is_apart = index - above > 1
        differing = list(_differing_cells(codes[above], codes[index]))
        if first is record or any(size > 1 or (is_apart and column in with_lists) for column, size in differing):
            reports.append(record)
            first = record
        else:
            first.report.problems = [*first.report.problems, *report.problems]
            if is_apart and differing:
                unclear.append((first, record))
        if first is record or any(codes[index]):
            last[report.key] = index, first
    if unclear:
        first, record = unclear[0]
        log.warning(
            f"{first.source}: {len(unclear):,} row(s) may be in conflict with an earlier one of the same id and text, "
            f"such as rows {first.number} and {record.number} ({record.report.name}). The sheet seems to have a row "
            "for each code, so their codes add up. To replace codes, put the correction in a later file."
        )
    return reports


def joined_rows(records: Iterable[Record], taxonomy: Taxonomy) -> Iterator[Record]:
    """Joins the rows that are parts of one report: some sheets have a row for each code.

    A row with the id and text of an earlier one stays apart, as a correction, if it states that row's codes anew. It
    does where they differ in a cell that lists several codes, or stand apart in a sheet whose cells do.

    Args:
        records: The rows of some spreadsheets, in order.
        taxonomy: Tells how many codes a cell has.

    Returns:
        The records that are left, in order.
    """
    for _, of_table in groupby(records, lambda record: record.source):
        yield from _reports_of_table(list(of_table), taxonomy)


def holding_records(records: Iterable[Record], taxonomy: Taxonomy) -> list[Record]:
    """Returns the rows that have a text and codes, after decisions and corrections. It warns of the conflicts.

    Args:
        records: As `read_records` gives them.
        taxonomy: Maps their terms to codes.

    Returns:
        Those rows, in order. A report with a row for each code has one.
    """
    by_coding = {}
    for record in joined_rows(records, taxonomy):
        report = record.report
        if description := report.description():
            coding = Coding(
                key=report.key,
                digest=text_digest(description),
                text=description,
                codes=taxonomy.assign(report)[0],
                received=report.date_received,
                name=report.name,
                place=record.origin,
                decision=record.decision,
                is_logged=record.is_logged,
            )
            by_coding[coding] = record
    resolution = resolve(list(by_coding))
    resolution.warn_of_conflicts()
    if replaced := resolution.replaced:
        log.warning(f"{len(replaced):,} coded report(s) have codes that were replaced. The first is {replaced[0]}.")
    holding = []
    for coding, record in by_coding.items():
        codes = resolution.decided.get(coding, coding).codes
        if codes and coding not in resolution.dropped:
            holding.append(_with_codes(record, codes) if coding in resolution.decided else record)
    return holding


def _with_codes(record: Record, codes: Sequence[str]) -> Record:
    labels = {"device_problems": (), "patient_problems": (), "problems": [("", "; ".join(codes))], "decision": None}
    return msgspec.structs.replace(record, report=msgspec.structs.replace(record.report, **labels))
