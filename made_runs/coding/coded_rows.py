"""From rows and the model's answers to coded reports, with every reason for review but the threshold's."""

from collections.abc import Sequence

import msgspec
import numpy as np

from made_dataset.progress import progress
from made_dataset.report import Record

from ..familiarity import Familiarity
from ..profiles import Profiles
from ..task import Task
from . import fileable, filing
from .code_words import ReportWords
from .filing import Answer, Code
from .review_threshold import HeldOut
from .rules import DENIED, Rules
from .sheet import ANNEXES, CodedReport


def _with_words(codes: Sequence[Code], words: ReportWords) -> list[Code]:
    return [msgspec.structs.replace(code, words=words.behind(code.code)) for code in codes]


def _checked(record: Record, answer: Answer, rules: Rules, is_unfamiliar: bool) -> tuple[CodedReport, Answer]:
    """Returns the coded report, and the part of the answer that it suggests."""
    taxonomy = rules.taxonomy
    description = record.report.description()
    words = rules.code_words.of(description)
    suggestion = rules.suggestion(fileable.without_denied(answer, words.denies, taxonomy))
    # An unlikely code may have given way to a parent that the text denies.
    suggestion = fileable.without_denied(suggestion, words.denies, taxonomy)
    reasons = rules.text_reasons(description)
    reasons += rules.standing_reasons(suggestion, record.report.event_type, not description, is_unfamiliar)
    # The model misread the text, so its uncertainty cannot be trusted either.
    if denied := list(filter(words.denies, filing.most_specific(rules.suggestion(answer).labels, taxonomy))):
        reasons.append(f"{DENIED}: {', '.join(denied)}")
    report = CodedReport(
        record,
        answer,
        codes={annex: _with_words(filing.filed(suggestion, annex, taxonomy), words) for annex in ANNEXES},
        runners_up={annex: _with_words(filing.runners_up(suggestion, annex, taxonomy), words) for annex in ANNEXES},
        reasons=reasons,
    )
    return report, suggestion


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
    taxonomy = task.taxonomy
    vocabulary = set(task.labels)
    descriptions = [record.report.description() for record in records]
    unfamiliar = known.is_unfamiliar(known.similarities(descriptions)) if known else [False] * len(records)
    trained_on = known.was_trained_on(descriptions).tolist() if known else [False] * len(records)
    given = [taxonomy.assign(record.report) for record in records]
    annexes = {code[0] for codes, _ in given for code in codes}
    coded = []
    for number, record in enumerate(progress(records, "Checking", unit="report")):
        report, suggestion = _checked(record, answers[number], rules, unfamiliar[number])
        report.input_codes, report.unknown_terms = given[number]
        report.trained_on = trained_on[number] and bool(descriptions[number])
        if report.input_codes and descriptions[number] and not suggestion.failure:
            report.agreement = filing.agreement(suggestion, report.input_codes, annexes, taxonomy)
            report.disagreements = filing.disagreements(suggestion, report.input_codes, annexes, taxonomy, vocabulary)
        coded.append(report)
    return coded


def users_held_out(coded: Sequence[CodedReport], warnings: list[str]) -> HeldOut:
    """Returns the user's own coded rows, as the review threshold is set on them. `warnings` is added to."""
    # A text that is there several times is one piece of evidence.
    by_text = {report.record.report.description(): report for report in coded if report.agreement is not None}
    reports = [report for report in by_text.values() if not report.trained_on]
    if seen := len(by_text) - len(reports):
        warnings.append(f"{seen:,} coded row(s) are among the training reports, and so did not set the threshold.")
    return HeldOut(
        "coded rows of your own",
        uncertainties=np.array([report.answer.uncertainty for report in reports], float),
        jaccards=np.array([report.agreement for report in reports], float),
        acceptable=np.array([not report.reasons for report in reports], bool),
        profiles=Profiles.of([report.record.report.text() for report in reports]),
    )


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
