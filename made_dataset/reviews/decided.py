"""Finds the decisions in a coded sheet. `made review` and a build both read them here."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..label_cells import AGREE, MistypedError, TypedCell
from ..parsing.sources import Source
from ..taxonomy import CODE, Taxonomy
from . import code_list
from .coded_files import CodedFile, CodedRow, read_coded
from .columns import COMMENT, CUT, FINAL_CODES, RECORD, REVIEWER
from .decision import DUPLICATE, NOT_A_COMPLAINT, VERDICTS, WITHDRAWN, Decision, Links
from .identity import SHORT, text_digest
from .row_record import RowRecord, joined_text, read_record
from .typed_codes import is_blank, typed_codes

_SETTLE = re.compile(r"\s*settled?\b[\s:;,]*", re.IGNORECASE)
_VERDICTS = {DUPLICATE: "duplicate", NOT_A_COMPLAINT: r"not[ _-]+a[ _-]+complaint", WITHDRAWN: "withdrawn?"}
_DAMAGED_RECORD = (
    f"{RECORD} is empty or has been changed, so the row's report is unknown. Restore the cell from a copy of the coded "
    "sheet. A row that was added by hand has to go through `made predict` first."
)


class _RowError(Exception):
    """Something that must be fixed before a row's decision counts. Its message begins with the place."""


@dataclass
class SheetReport:
    """A report of a coded sheet, from its row beside the other reports and its row on the queue.

    Attributes:
        decision: What a person decided. It has no answer if nobody did, or if the row is held back.
        record: What was known of the report when it was coded.
        place: Its cell of `final_codes`.
        taxonomy: The codes that there are.
        is_held_back: Whether it has a mistake.
        is_begun: Whether it is undecided, but has a reviewer, a comment or edited suggestions.
        is_cut: Whether its text was cut at Excel's limit.
    """

    decision: Decision
    record: RowRecord
    place: str
    taxonomy: Taxonomy
    is_held_back: bool = False
    is_begun: bool = False
    is_cut: bool = False


@dataclass
class DecidedSheet:
    """What a coded file holds.

    Attributes:
        reports: By their cell of `made_record`, in the order of the rows.
        mistakes: A sentence for each row that is held back.
        typed: By table, the filled cells of `final_codes` by their place, in order.
    """

    reports: dict[str, SheetReport] = field(default_factory=dict)
    mistakes: list[str] = field(default_factory=list)
    typed: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))


def split_settle(typed: str) -> tuple[bool, str]:
    """Returns whether a cell of `final_codes` settles a conflict, and its answer."""
    found = _SETTLE.match(typed)
    return bool(found), typed[found.end() :] if found else typed


def verdict_in(answer: str) -> str:
    """Returns the one of `VERDICTS` that is a cell's whole answer, or else ""."""
    return next((word for word, form in _VERDICTS.items() if re.fullmatch(rf"\s*{form}[\s.;]*", answer, re.I)), "")


def _has_edited_suggestion(row: CodedRow, record: RowRecord) -> bool:
    shown = row.shown_suggestion()
    return shown is not None and set(CODE.findall(shown.upper())) != set(record.suggested)


def _is_as_coded(text: str, record: RowRecord) -> bool:
    return text_digest(text).startswith(record.text_digest)


def _digest(text: str, record: RowRecord) -> str:
    """Returns the digest of the text as it was coded. That in a record of version 1 is completed, if it can be."""
    return text_digest(text) if _is_as_coded(text, record) else record.text_digest


def _row_text(row: CodedRow, record: RowRecord) -> str | None:
    """Returns the report's text as the row has it, without the apostrophes that keep a CSV cell from being run."""
    if (blocks := row.text_blocks(record.text_columns)) is None:
        return None
    texts = (joined_text(blocks), joined_text([block.removeprefix("'") for block in blocks]))
    return next((text for text in texts if _is_as_coded(text, record)), texts[0])


def _typed_in(rows: Sequence[CodedRow], name: str) -> str:
    texts = (unicodedata.normalize("NFC", row.text(name)) for row in rows)
    return "; ".join(dict.fromkeys(filter(None, texts)))


def _answer(row: CodedRow, record: RowRecord, taxonomy: Taxonomy) -> tuple[str, tuple[str, ...]]:
    """Returns the verdict and the codes that a row's cell of `final_codes` stands for. One of them is empty."""
    _, typed = split_settle(row.text(FINAL_CODES))
    if verdict := verdict_in(typed):
        return verdict, ()
    try:
        if is_blank(typed):
            raise MistypedError('Type the answer that is to hold as well, as in "settle: A0401; E2330".')
        if word := next((word for word in VERDICTS if re.search(rf"\b{_VERDICTS[word]}\b", typed, re.I)), None):
            raise MistypedError(f"{word!r} must stand alone in its cell. Put remarks under comment.")
        if TypedCell.of(typed).agrees and _has_edited_suggestion(row, record):
            raise MistypedError(f"{AGREE!r} is unclear, as the suggested codes were edited. Type the codes.")
        return "", typed_codes(typed, record.suggested, taxonomy)
    except MistypedError as error:
        raise _RowError(f"{row.place(FINAL_CODES)}: {error}") from None


class _FileReader:
    """A report has up to two rows, beside the other reports and on the queue. Their record pairs them."""

    def __init__(self, file: CodedFile, sheet_name: str) -> None:
        self.file = file
        self.sheet_name = sheet_name
        self.found = DecidedSheet(mistakes=list(file.mistakes))
        self.rows: dict[str, list[CodedRow]] = defaultdict(list)
        self.records: dict[str, RowRecord] = {}
        self._taxonomies: dict[str, Taxonomy] = {}
        for row in file.rows:
            cell = row.text(RECORD)
            is_filled = not is_blank(row.text(FINAL_CODES))
            if is_filled:
                self.found.typed[row.table][row.place(FINAL_CODES)] = row.text(FINAL_CODES)
            record = self.records.get(cell) or read_record(cell, row.place(RECORD))
            if record and self._taxonomy(record) is not None:
                self.records[cell] = record
                self.rows[cell].append(row)
            elif is_filled:  # a row with neither a record nor a decision is a total, or a note
                self.found.mistakes.append(f"{row.place(RECORD)}: {_DAMAGED_RECORD}")
        self.digests = {record.text_digest[:SHORT] for record in self.records.values()}

    def _taxonomy(self, record: RowRecord) -> Taxonomy | None:
        """The record says which codes there are. The file's list, which people can edit, only adds their terms."""
        if record.codes not in self._taxonomies:
            try:
                bare = code_list.unpack_codes(record.codes)
            except code_list.DAMAGE:
                return None
            listed = self.file.taxonomy or bare
            self._taxonomies[record.codes] = Taxonomy({code: listed.get(code, term) for code, term in bare.items()})
        return self._taxonomies[record.codes]

    def _text(self, rows: Sequence[CodedRow], record: RowRecord) -> str:
        texts = [(row, text) for row in rows if (text := _row_text(row, record)) is not None]
        if not texts:
            raise _RowError(
                f"{rows[0].line}: the column with the report's text ({', '.join(record.text_columns)}) is gone. Give "
                "it its name back, or restore it."
            )
        changed = [(row, text) for row, text in texts if not _is_as_coded(text, record)]
        for row, text in changed:
            if not text:
                raise _RowError(f"{row.line}: the report's text has been deleted. Restore it, in part at least.")
            if text_digest(text)[:SHORT] in self.digests:
                raise _RowError(
                    f"{row.line}: the text belongs to another row than {RECORD} does, so some columns were sorted or "
                    "moved without the others. Undo that, and sort whole rows."
                )
        # An edited text goes before its copy, since it may have been redacted.
        return (changed or texts)[0][1]

    def _undecided(self, rows: Sequence[CodedRow], record: RowRecord) -> SheetReport:
        text = _row_text(rows[0], record) or ""
        decision = Decision(
            text=text,
            report_id=record.id,
            date=record.received,
            device=record.device,
            event_type=record.event_type,
            suggested_codes=tuple(record.suggested),
            reviewer=_typed_in(rows, REVIEWER),
            comment=_typed_in(rows, COMMENT),
            status=record.status,
            model=record.model,
            source=record.origin,
            links=Links(text_digest=_digest(text, record), sheet=self.sheet_name),
        )
        return SheetReport(decision, record, rows[0].place(FINAL_CODES), self._taxonomies[record.codes])

    def _decide(self, report: SheetReport, rows: Sequence[CodedRow], filled: Sequence[CodedRow]) -> None:
        record = report.record
        text = self._text(rows, record)
        answers = {_answer(row, record, report.taxonomy): row.place(FINAL_CODES) for row in filled}
        if len(answers) > 1:
            sides = (f"{place} ({verdict or '; '.join(codes)})" for (verdict, codes), place in answers.items())
            raise _RowError(f"{' and '.join(sides)} differ on one report. Clear one of them.")
        [(verdict, codes)] = answers
        links = Links(
            text_digest=_digest(text, record),
            sheet=self.sheet_name,
            settles=any(split_settle(row.text(FINAL_CODES))[0] for row in filled),
        )
        report.decision = replace(
            report.decision, text=text.removesuffix(CUT), decided_codes=codes, verdict=verdict, links=links
        )
        report.place = filled[0].place(FINAL_CODES)
        report.is_cut = text.endswith(CUT)

    def read(self) -> DecidedSheet:
        for cell, rows in self.rows.items():
            record = self.records[cell]
            report = self.found.reports[cell] = self._undecided(rows, record)
            if filled := [row for row in rows if not is_blank(row.text(FINAL_CODES))]:
                try:
                    self._decide(report, rows, filled)
                except _RowError as error:
                    report.is_held_back = True
                    self.found.mistakes.append(str(error))
                continue
            for row in rows:
                if row.text(REVIEWER) or row.text(COMMENT) or _has_edited_suggestion(row, record):
                    report.is_begun = True
                    report.place = row.place(FINAL_CODES)
        return self.found


def find_decisions(source: Source, sheet_name: str) -> DecidedSheet:
    """Reads the decisions that people typed into a coded sheet. A mistake holds back only its own row.

    Args:
        source: A file that `made predict` wrote.
        sheet_name: What its decisions call it.

    Returns:
        Its reports, decided or not, and its mistakes.
    """
    return _FileReader(read_coded(source), sheet_name).read()
