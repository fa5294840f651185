"""From rows and the model's answers to coded reports, with every reason for review but those of the promise."""

import re
from collections.abc import Collection, Sequence
from itertools import compress

import msgspec
import numpy as np

from made_core.progress import progress
from made_dataset.parsing.tables import column_name
from made_dataset.readers.record import Record
from made_dataset.readers.sheets.event_type_column import is_event_type_heading
from made_dataset.report import OWN_KEYS
from made_runs.screening.familiarity import Familiarity
from made_runs.screening.passage import Passage
from made_runs.task import Task

from . import fileable, filing
from .code_words import ReportWords
from .coded_report import SUGGESTED_ANNEXES, CodedReport
from .filing import Answer, Code
from .reasons import Reason, Why, tells_of_harm
from .row_rules import Rules

_HARMFUL_TYPE = re.compile(r"\s*((patient )?death|(serious )?injury)\s*", re.IGNORECASE)


def _with_words(codes: Sequence[Code], words: ReportWords) -> list[Code]:
    return [msgspec.structs.replace(code, words=words.behind(code.code)) for code in codes]


def _cell_reasons(record: Record, rules: Rules) -> list[Reason]:
    """A column such as "Outcome" may say Death although it is not the event type's."""
    cells = (cell for cell in record.cells.values() if isinstance(cell, str) and _HARMFUL_TYPE.fullmatch(cell))
    return [Reason(Why.HARM_IN_A_CELL, cell.strip()) for cell in cells if rules.is_serious(cell)][:1]


def _checked(record: Record, description: str, answer: Answer, rules: Rules) -> tuple[CodedReport, Answer]:
    """Returns the coded report, and the part of the answer that it suggests."""
    taxonomy = rules.taxonomy
    kind = record.report.event_type
    passage = Passage(description)
    words = rules.code_words.of(passage)
    suggestion = rules.suggestion(fileable.without_denied(answer, words.denies, taxonomy))
    # An unlikely code may have given way to a parent that the text denies.
    suggestion = fileable.without_denied(suggestion, words.denies, taxonomy)
    reasons = [*(rules.type_reasons(kind) or _cell_reasons(record, rules)), *rules.text_reasons(passage, kind)]
    if description:
        reasons += rules.code_reasons(suggestion, kind)
    # The model misread the text, so its uncertainty cannot be trusted either.
    if denied := list(filter(words.denies, filing.most_specific(rules.suggestion(answer).labels, taxonomy))):
        reasons.append(Reason(Why.DENIED, *denied))
    report = CodedReport(
        record,
        answer,
        codes={annex: _with_words(filing.filed(suggestion, annex, taxonomy), words) for annex in SUGGESTED_ANNEXES},
        runners_up={
            annex: _with_words(filing.runners_up(suggestion, annex, taxonomy), words) for annex in SUGGESTED_ANNEXES
        },
        reasons=reasons,
    )
    return report, suggestion


def _compare(report: CodedReport, suggestion: Answer, task: Task, vocabulary: Collection[str]) -> None:
    """Compares the suggestions with the row's own codes, in the annexes in which it has any."""
    taxonomy = task.taxonomy
    annexes = {code[0] for code in report.input_codes}
    if annexes:
        report.agreement = filing.agreement(suggestion, report.input_codes, annexes, taxonomy)
        report.disagreements = filing.disagreements(suggestion, report.input_codes, annexes, taxonomy, vocabulary)
    own = taxonomy.propagate(report.input_codes)
    differences = [f"it has {code}" for code in report.input_codes if code not in suggestion.labels]
    suggested = [code.code for code in report.suggested if code.code[0] in annexes]
    differences += [f"it lacks {code}" for code in suggested if code not in own]
    differences += [f'it has "{term[:60]}", which is no code' for term in report.unknown_terms]
    if differences:
        report.reasons.append(Reason(Why.OWN_CODES, *differences))


def coded_reports(
    records: Sequence[Record], answers: Sequence[Answer], task: Task, rules: Rules, known: Familiarity | None
) -> list[CodedReport]:
    """Applies the rules to each row, and compares its suggestions with any codes that it has.

    Args:
        records: The rows.
        answers: The model's answer for each.
        task: The run's labels and terminology.
        rules: The rules for review.
        known: The run's summary of its training reports, if there is one.

    Returns:
        A report for each row.
    """
    vocabulary = set(task.labels)
    descriptions = [record.report.description() for record in records]
    nowhere = np.zeros(len(records), bool)
    has_trained_text = known.was_trained_on(descriptions) if known else nowhere
    has_trained_key = known.has_training_keys([record.report.key for record in records]) if known else nowhere
    coded = []
    for number, record in enumerate(progress(records, "Checking", unit="report")):
        report, suggestion = _checked(record, descriptions[number], answers[number], rules)
        report.input_codes, report.unknown_terms = task.taxonomy.assign(record.report)
        coded.append(report)
        if not descriptions[number]:
            continue
        report.trained_on = bool(has_trained_text[number])
        if not suggestion.failure:
            _compare(report, suggestion, task, vocabulary)
        # The model repeats a wrong code that it was taught. Only an id shows that a like text is another report.
        if report.agreement == 1 and report.trained_on and (has_trained_key[number] or not record.id):
            report.reasons.append(Reason(Why.OWN_CODES_LEARNED))
    if known:
        _queue_unfamiliar(coded, descriptions, known)
    return coded


def _queue_unfamiliar(coded: Sequence[CodedReport], descriptions: Sequence[str], known: Familiarity) -> None:
    """The search is slow, and would add nothing for a row that is known to tell of harm."""
    rows = [row for row, report in enumerate(coded) if descriptions[row] and not tells_of_harm(report.reasons)]
    for row in compress(rows, known.is_unfamiliar(known.sample.similarities([descriptions[row] for row in rows]))):
        coded[row].reasons.append(Reason(Why.UNFAMILIAR))


def queue_blank_types(coded: Sequence[CodedReport], named_column: str | None) -> None:
    """Sends to review the rows that have a cell for the event type, and nothing in it. It may be a death."""
    typed_sheets = {report.record.source for report in coded if report.record.report.event_type}
    for report in coded:
        record = report.record
        if record.report.event_type:
            continue
        has_cell = record.source in typed_sheets or record.report.key < OWN_KEYS
        named = named_column and column_name(named_column)
        if has_cell or any(is_event_type_heading(title) or column_name(title) == named for title in record.cells):
            report.reasons.append(Reason(Why.NO_TYPE))


def trained_on_note(coded: Sequence[CodedReport]) -> str:
    """Returns a few sentences on the rows that the model was trained on, or "" if there is none."""
    count = sum(report.trained_on for report in coded)
    if not count:
        return ""
    note = (
        f"The model was trained on {count:,} of these reports, which are marked in the column trained_on. It may only "
        "repeat the codes that it was taught, so agreement with those says nothing of its quality."
    )
    if others := [report.agreement for report in coded if report.agreement is not None and not report.trained_on]:
        note += f" On the {len(others):,} others, the mean Jaccard with the input's codes is {np.mean(others):.2f}."
    return note
