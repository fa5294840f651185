"""Warnings about what was logged, or was not, and may be unintended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from made_dataset.report import clean
from made_dataset.reviews.columns import FINAL_CODES
from made_dataset.reviews.decided import DecidedSheet, SheetReport
from made_dataset.reviews.decision import Decision, label_codes
from made_dataset.reviews.merging import Effect, MergedRow
from made_dataset.reviews.typed_codes import completion_note
from made_dataset.taxonomy import DEVICE, PATIENT, Taxonomy

from ..rules.fileable import EXCLUSIVE
from .rows import ReviewedRow

_BEGUN = f"have a reviewer, a comment or edited suggestions but no {FINAL_CODES}, and so are not logged"
_CLEARED = (
    f"have nothing under {FINAL_CODES}, but a logged decision on them stays in force. To take one back, type withdraw"
)
_OUTDATED = (
    "have a decision that was replaced since, and so change nothing: the sheet may be an old copy. To go back to such "
    'a decision, type "settle: " before it'
)
_EDITED_TEXT = (
    "have a text that was edited after coding, and are logged with the text as it is now. A build that also has the "
    "original keeps that text, and changes only its codes"
)
_EDITED_LATE = (
    "have a text that was edited after it was logged. The log keeps the earlier text, until you edit it there"
)
_CUT_TEXT = (
    "have a text that was cut at Excel's limit, and are logged with that much. A build that has it whole keeps it"
)
_NOT_TO_FILE = "have a code that is retired or not selectable. They are logged, but could not be filed"
_CONTRADICTION = (
    f'have a code that says "nothing found" or "nothing known" ({", ".join(sorted(EXCLUSIVE))}) beside another of its '
    "annex. They are logged, but could not be filed"
)
_ONE_ANNEX = f"have codes of only one of Annexes A and E, though both were suggested. {FINAL_CODES} is the whole answer"
_NO_LABELS = 'have no code of Annex A or E. To keep the suggested ones, begin with ok, as in "ok; F26"'


def _doubts_of_codes(decision: Decision, taxonomy: Taxonomy) -> Iterator[str]:
    codes = decision.decided_codes
    if any(taxonomy[code].retired or not taxonomy[code].selectable for code in codes if code in taxonomy):
        yield _NOT_TO_FILE
    if any(other != code and other[0] == code[0] for code in EXCLUSIVE.intersection(codes) for other in codes):
        yield _CONTRADICTION
    annexes = {code[0] for code in label_codes(codes)}
    if codes and not annexes:
        yield _NO_LABELS
    elif len(annexes) == 1 and {code[0] for code in decision.suggested_codes} == {DEVICE, PATIENT}:
        yield _ONE_ANNEX


def _doubts(report: SheetReport, row: MergedRow) -> Iterator[str]:
    decision = row.decision
    if row.effect is Effect.NEW:
        if decision.is_text_edited:
            yield _CUT_TEXT if report.is_cut else _EDITED_TEXT
        yield from _doubts_of_codes(decision, report.taxonomy)
    elif row.effect is Effect.LOGGED:
        if decision.is_text_edited and decision.text not in (clean(logged.text) for logged in row.state.decisions):
            yield _EDITED_LATE
    elif row.effect is Effect.OUTDATED:
        yield _OUTDATED
    elif row.effect is Effect.CLEARED and not report.is_held_back:
        yield _CLEARED
    elif report.is_begun and not row.state.in_force:
        yield _BEGUN


def warnings_on(sheets: Sequence[DecidedSheet], rows: Sequence[ReviewedRow]) -> list[str]:
    """Returns a warning for each kind of doubt, with the first cell that raises it."""
    places = defaultdict(list)
    for report, row in rows:
        for doubt in _doubts(report, row):
            places[doubt].append(report.place)
    warnings = [f"{len(found):,} row(s) {doubt}. The first is at {found[0]}." for doubt, found in places.items()]
    new_places = {report.place for report, row in rows if row.effect is Effect.NEW}
    columns = (cells for sheet in sheets for cells in sheet.typed.values() if not new_places.isdisjoint(cells))
    warnings += filter(None, map(completion_note, columns))
    if unnamed := sum(row.effect is Effect.NEW and not row.decision.reviewer for _, row in rows):
        warnings.append(
            f"{unnamed:,} new decision(s) name no reviewer. --reviewer NAME fills that in as they are logged."
        )
    return warnings
