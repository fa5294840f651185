"""Finds the decisions in a coded sheet. `made review` and a build both read them here."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..label_cells import AGREE, MistypedError, TypedCell
from ..parsing.sources import Source
from ..taxonomy import CODE, LABEL_ANNEXES, Taxonomy, Term
from . import code_list
from .coded_files import CodedFile, CodedRow, read_coded
from .columns import ALSO, COMMENT, CUT, FINAL_CODES, PICKS, RECORD, REVIEWER
from .decision import DUPLICATE, NOT_A_COMPLAINT, VERDICTS, WITHDRAWN, Decision, Links
from .identity import SHORT, text_digest
from .row_record import FORMAT_VERSION, RowRecord, joined_text, read_versioned_cell
from .typed_codes import is_blank, typed_codes

_SETTLE = re.compile(r"\s*settled?\b[\s:;,]*", re.IGNORECASE)
_VERDICTS = {DUPLICATE: "duplicate", NOT_A_COMPLAINT: r"not[ _-]+a[ _-]+complaint", WITHDRAWN: "withdrawn?"}
_DAMAGED_RECORD = (
    f"{RECORD} is empty or has been changed, so the row's report is unknown. Restore the cell from a copy of the coded "
    "sheet. A row that was added by hand has to go through `made predict` first."
)
_MISPLACED = (
    f"The text belongs to another row than {RECORD} does, so some columns were sorted or moved without the others."
)
_EDITED = f"The suggested codes were edited. Type the right ones under {FINAL_CODES}."


class _RowError(Exception):
    """Something that must be fixed before a row's decision counts. Its message begins with the place."""


@dataclass
class SheetReport:
    """A report of a coded sheet, from its row beside the other reports and its row on the queue.

    Attributes:
        decision: What a person decided. It has no answer if nobody did, or if the row is held back.
        record: What was known of the report when it was coded.
        rows: Its row beside the other reports, and then that on the queue, as far as the file has them.
        place: Its cell of `final_codes`.
        taxonomy: The codes that there are.
        is_held_back: Whether it has a mistake.
        is_begun: Whether it is undecided, but has a reviewer, a comment or edited suggestions.
        is_cut: Whether its text was cut at Excel's limit.
        doubt: For an undecided row, why its suggestions cannot be filed even if they were accepted.
    """

    decision: Decision
    record: RowRecord
    rows: Sequence[CodedRow]
    place: str
    taxonomy: Taxonomy
    is_held_back: bool = False
    is_begun: bool = False
    is_cut: bool = False
    doubt: str = ""

    @property
    def record_cell(self) -> str:
        """Its cell of `made_record`, which is the same in every copy of the sheet."""
        return self.rows[0].text(RECORD)


@dataclass
class DecidedSheet:
    """What a coded file holds.

    Attributes:
        reports: By their cell of `made_record`, in the order of the rows.
        mistakes: A sentence for each row that is held back.
        unreadable: The rows that seem to be reports, but whose record is lost.
        typed: By table, the filled cells of `final_codes` by their place, in order.
    """

    reports: dict[str, SheetReport] = field(default_factory=dict)
    mistakes: list[str] = field(default_factory=list)
    unreadable: list[CodedRow] = field(default_factory=list)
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


def _row_text(row: CodedRow, record: RowRecord) -> str | None:
    """Returns the report's text as the row has it, without the apostrophes that keep a CSV cell from being run."""
    if (blocks := row.text_blocks(record.text_columns)) is None:
        return None
    text = joined_text(blocks)
    if not any(block.startswith("'") for block in blocks) or record.has_text(text):
        return text
    unguarded = joined_text([block.removeprefix("'") for block in blocks])
    return unguarded if record.has_text(unguarded) else text


def _typed_in(rows: Sequence[CodedRow], name: str) -> str:
    texts = (unicodedata.normalize("NFC", row.text(name)) for row in rows)
    return "; ".join(dict.fromkeys(filter(None, texts)))


def _filled_columns(row: CodedRow) -> list[str]:
    """Returns the columns in which someone has decided."""
    names = (FINAL_CODES, *PICKS.values()) if row.header.is_queue else (FINAL_CODES,)
    return [name for name in names if not is_blank(row.text(name))]


def _with_picks(row: CodedRow, suggested: Sequence[str], taxonomy: Taxonomy) -> dict[str, set[str]]:
    """Returns the codes of each annex in which one was picked."""
    picked = {}
    for annex, name in PICKS.items():
        if name not in _filled_columns(row):
            continue
        cell = row.text(name)
        adds = cell.casefold().startswith(ALSO)
        own = [code for code in suggested if code[0] == annex]
        try:
            codes = set(typed_codes(cell[len(ALSO) :] if adds else cell, own, taxonomy))
            if other := sorted(code for code in codes if code[0] != annex):
                raise MistypedError(f"{other[0]} is not of Annex {annex}. Type it under {FINAL_CODES}.")
        except MistypedError as error:
            raise _RowError(f"{row.place(name)}: {error}") from None
        picked[annex] = codes.union(own) if adds else codes
    return picked


def _codes(row: CodedRow, typed: str, record: RowRecord, taxonomy: Taxonomy) -> tuple[str, ...]:
    """A pick takes the place of its annex's suggestions, and keeps the other annex's unless codes are typed for it."""
    picked = _with_picks(row, record.suggested, taxonomy)
    if is_blank(typed) and not picked:
        raise MistypedError('Type the answer that is to hold as well, as in "settle: A0401; E2330".')
    if word := next((word for word in VERDICTS if re.search(rf"\b{_VERDICTS[word]}\b", typed, re.I)), None):
        raise MistypedError(f"{word!r} must stand alone in its cell. Put remarks under comment.")
    agrees = is_blank(typed) or TypedCell.of(typed).agrees
    if (agrees or picked) and _has_edited_suggestion(row, record):
        what = "A pick" if picked else repr(AGREE)
        raise MistypedError(f"{what} is unclear, as the suggested codes were edited. Type the codes.")
    agreed = {code for code in record.suggested if code[0] not in picked}.union(*picked.values())
    codes = set(typed_codes(AGREE if is_blank(typed) else typed, sorted(agreed), taxonomy))
    if picked and not agrees:
        typed_annexes = {code[0] for code in codes}
        for annex in picked.keys() & typed_annexes:
            if not picked[annex] <= codes:
                raise MistypedError(
                    f'It differs from the cell under "{PICKS[annex]}". Clear one of them, or begin with "{AGREE};" to '
                    "keep both."
                )
        codes.update(code for code in agreed if code[0] not in typed_annexes)
    return tuple(sorted(codes))


def _answer(row: CodedRow, record: RowRecord, taxonomy: Taxonomy) -> tuple[str, tuple[str, ...]]:
    """Returns the verdict and the codes that a row's decision stands for. One of them is empty."""
    _, typed = split_settle(row.text(FINAL_CODES))
    if verdict := verdict_in(typed):
        return verdict, ()
    try:
        return "", _codes(row, typed, record, taxonomy)
    except MistypedError as error:
        raise _RowError(f"{row.place(FINAL_CODES)}: {error}") from None


class _FileReader:
    """A report has up to two rows, beside the other reports and on the queue. Their record pairs them."""

    def __init__(self, file: CodedFile, sheet_name: str, terminology: Callable[[], Taxonomy] | None) -> None:
        self.terminology = terminology
        self.file = file
        self.sheet_name = sheet_name
        self.found = DecidedSheet(mistakes=list(file.mistakes))
        self.rows: dict[str, list[CodedRow]] = defaultdict(list)
        self.records: dict[str, RowRecord] = {}
        self._taxonomies: dict[str, Taxonomy] = {}
        for row in sorted(file.rows, key=lambda row: row.header.is_queue):
            self._add(row)
        self.digests = {record.text_digest[:SHORT] for record in self.records.values()}

    def _add(self, row: CodedRow) -> None:
        if row.fault:
            self.found.mistakes.append(row.fault)
            self.found.unreadable.append(row)
            return
        if not is_blank(row.text(FINAL_CODES)):
            self.found.typed[row.table][row.place(FINAL_CODES)] = row.text(FINAL_CODES)
        cell = row.text(RECORD)
        record = self.records.get(cell) or read_versioned_cell(cell, RowRecord, FORMAT_VERSION, row.line)
        if record and self._taxonomy(record) is not None:
            self.records[cell] = record
            self.rows[cell].append(row)
        elif _filled_columns(row):
            self.found.mistakes.append(f"{row.place(RECORD)}: {_DAMAGED_RECORD}")
            self.found.unreadable.append(row)
        elif cell.startswith("{") or (row.text("input_file") and row.text("input_row").isdecimal()):
            # Any other row is a total, or a note.
            self.found.unreadable.append(row)

    def _other_annexes(self) -> dict[str, Term]:
        """Returns the codes that are not of A or E: from the file's list, or else from the terminology at hand."""
        listed = self.file.taxonomy
        if listed is None or listed.annexes <= set(LABEL_ANNEXES):
            if self.terminology is None:
                typed = " ".join(row.text(FINAL_CODES) for row in self.file.rows).upper()
                listed = Taxonomy(dict.fromkeys(filter(CODE.fullmatch, re.findall(r"\w+", typed)), Term("")))
            else:
                listed = self.terminology()
        return {code: term for code, term in listed.items() if code[0] not in LABEL_ANNEXES}

    def _taxonomy(self, record: RowRecord) -> Taxonomy | None:
        """The record says which codes A and E have. The file's list, which people can edit, only adds their terms."""
        if record.codes not in self._taxonomies:
            try:
                bare = code_list.unpack_codes(record.codes)
            except code_list.DAMAGE:
                return None
            listed = self.file.taxonomy or bare
            terms = {code: listed.get(code, term) for code, term in bare.items()}
            self._taxonomies[record.codes] = Taxonomy(terms | self._other_annexes())
        return self._taxonomies[record.codes]

    def _undecided(self, rows: Sequence[CodedRow], record: RowRecord) -> SheetReport:
        texts = [text for row in rows if (text := _row_text(row, record))]
        record = record.upgraded(texts)
        # An edited text goes before its copy, since it may have been redacted.
        edited = [text for text in dict.fromkeys(texts) if not record.has_text(text)]
        text = next(iter(edited or texts), "")
        decision = Decision(
            text=text.removesuffix(CUT),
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
            links=Links(text_digest=record.text_digest, sheet=self.sheet_name),
        )
        report = SheetReport(decision, record, rows, rows[0].place(FINAL_CODES), self._taxonomies[record.codes])
        report.is_cut = text.endswith(CUT)
        if any(text_digest(text)[:SHORT] in self.digests for text in edited):
            report.doubt = _MISPLACED
        return report

    def _require_text(self, report: SheetReport) -> None:
        record = report.record
        texts = [(row, text) for row in report.rows if (text := _row_text(row, record)) is not None]
        if not texts:
            raise _RowError(
                f"{report.rows[0].line}: the column with the report's text ({', '.join(record.text_columns)}) is gone. "
                "Give it its name back, or restore it."
            )
        for row, text in texts:
            if record.has_text(text):
                continue
            if not text:
                raise _RowError(f"{row.line}: the report's text has been deleted. Restore it, in part at least.")
            if report.doubt:
                raise _RowError(f"{row.line}: {report.doubt} Undo that, and sort whole rows.")

    def _decide(self, report: SheetReport, filled: Sequence[CodedRow]) -> None:
        self._require_text(report)
        answers = {_answer(row, report.record, report.taxonomy): row.place(_filled_columns(row)[0]) for row in filled}
        if len(answers) > 1:
            sides = (f"{place} ({verdict or '; '.join(codes)})" for (verdict, codes), place in answers.items())
            raise _RowError(f"{' and '.join(sides)} differ on one report. Clear one of them.")
        [(verdict, codes)] = answers
        settles = any(split_settle(row.text(FINAL_CODES))[0] for row in filled)
        report.decision = replace(report.decision, decided_codes=codes, verdict=verdict).with_links(settles=settles)
        report.place = filled[0].place(FINAL_CODES)

    def read(self) -> DecidedSheet:
        for cell, rows in self.rows.items():
            report = self.found.reports[cell] = self._undecided(rows, self.records[cell])
            if filled := list(filter(_filled_columns, rows)):
                try:
                    self._decide(report, filled)
                except _RowError as error:
                    report.is_held_back = True
                    self.found.mistakes.append(str(error))
                continue
            for row in rows:
                is_edited = _has_edited_suggestion(row, report.record)
                if is_edited:
                    report.doubt = report.doubt or _EDITED
                if is_edited or row.text(REVIEWER) or row.text(COMMENT):
                    report.is_begun = True
                    report.place = row.place(FINAL_CODES)
        return self.found


def find_decisions(source: Source, sheet_name: str, terminology: Callable[[], Taxonomy] | None = None) -> DecidedSheet:
    """Reads the decisions that people typed into a coded sheet. A mistake holds back only its own row.

    Args:
        source: A file that `made predict` wrote.
        sheet_name: What its decisions call it.
        terminology: Gives the other annexes, where the file lists only A and E. Without it their codes go unchecked,
            which does for a build, since that ignores them.

    Returns:
        Its reports, decided or not, and its mistakes.
    """
    return _FileReader(read_coded(source), sheet_name, terminology).read()
