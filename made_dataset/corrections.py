"""Which codes hold where the input codes one report more than once.

A person's decision goes before any other row with its text, and of two decisions the newer. Of the other rows with one
id and text, the last holds: that of the later file, or the lower row.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from .progress import log
from .report import OWN_KEYS, Record, Report
from .taxonomy import Taxonomy

_UNLOGGED = datetime.min.replace(tzinfo=UTC)  # a decision that is only in a coded sheet yields to the log


@dataclass(eq=False, kw_only=True)
class Coding:
    """The codes that one place in the input gives a report.

    Attributes:
        key: The report's key.
        description: Equal for equal texts.
        codes: Sorted, and not empty.
        name: The user's own id, if there is one.
        place: The file and the row. Empty for a report of FDA's.
        is_decided: Whether a person decided them in a review.
        decided_at: When that was logged.
    """

    key: int
    description: Hashable
    codes: Sequence[str]
    name: str = ""
    place: str = ""
    is_decided: bool = False
    decided_at: datetime | None = None

    def __str__(self) -> str:
        where = self.place or f"FDA's report {self.key}"
        return f"{'; '.join(self.codes)} ({where})"


@dataclass
class Rivals:
    """The codings of one report, the weakest first."""

    codings: list[Coding]

    @property
    def holding(self) -> Coding:
        return self.codings[-1]

    @property
    def overruled(self) -> list[Coding]:
        """Those with other codes than the one that holds."""
        return [coding for coding in self.codings if coding.codes != self.holding.codes]

    def __str__(self) -> str:
        name = next((f"{coding.name}: " for coding in reversed(self.codings) if coding.name), "")
        *others, last = self.overruled
        more = f", and {len(others):,} more" if others else ""
        return f"{name}{self.holding} replaces {last}{more}"


def rivals_among(codings: Iterable[Coding]) -> list[Rivals]:
    """Groups codings by their report.

    Args:
        codings: In the order of the files and their rows.

    Returns:
        A group for each report that is the user's own, or that a person decided.
    """
    by_description = defaultdict(list)
    for coding in codings:
        by_description[coding.description].append(coding)
    groups = []
    for alike in by_description.values():
        # By the text alone, since a sheet may have been coded without its ids, or from FDA's export.
        if any(coding.is_decided for coding in alike):
            groups.append(Rivals(sorted(alike, key=lambda own: (own.is_decided, own.decided_at or _UNLOGGED))))
            continue
        by_key = defaultdict(list)
        for coding in alike:
            by_key[coding.key].append(coding)
        groups += [Rivals(same) for key, same in by_key.items() if key >= OWN_KEYS]
    return groups


def _codes_by_cell(record: Record, taxonomy: Taxonomy) -> list[set[str]]:
    return [set(taxonomy.assign(Report(0, problems=[cell]))[0]) for cell in record.report.problems]


def _differing_cells(earlier: Sequence[set[str]], later: Sequence[set[str]]) -> Iterator[tuple[int, int]]:
    """Yields the columns in which two rows give one annex different codes, each with the longer cell's length."""
    for column, (old, new) in enumerate(zip(earlier, later, strict=False)):
        if old != new and {code[0] for code in old} & {code[0] for code in new}:
            yield column, max(len(old), len(new))


def _reports_of_table(records: Sequence[Record], taxonomy: Taxonomy) -> list[Record]:
    codes = [_codes_by_cell(record, taxonomy) for record in records]
    with_lists = {column for cells in codes for column, cell in enumerate(cells) if len(cell) > 1}
    reports = []
    last: dict[int, tuple[int, Record]] = {}  # by key: the report's last row, and the record that has its codes
    unclear = []
    for index, record in enumerate(records):
        report = record.report
        if not report.name or record.is_decided or record.decided_at:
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
    """Returns the rows that have a text and codes which nothing corrects, and warns of the conflicts.

    Args:
        records: As `read_records` gives them.
        taxonomy: Maps their terms to codes.

    Returns:
        Those rows, in order. A report with a row for each code has one.
    """
    coded = {}
    for record in joined_rows(records, taxonomy):
        report = record.report
        codes, _ = taxonomy.assign(report)
        if codes and (description := report.description()):
            coding = Coding(
                key=report.key,
                description=description,
                codes=codes,
                name=report.name,
                place=record.place,
                is_decided=record.is_decided,
                decided_at=record.decided_at,
            )
            coded[coding] = record
    conflicts = [rivals for rivals in rivals_among(coded) if rivals.overruled]
    if conflicts:
        log.warning(
            f"{len(conflicts):,} coded report(s) have codes in conflict, and the newest hold. The first is "
            f"{conflicts[0]}."
        )
    overruled = {coding for rivals in conflicts for coding in rivals.overruled}
    return [record for coding, record in coded.items() if coding not in overruled]
