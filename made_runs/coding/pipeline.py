"""Codes a file of reports with a loaded model: reading, the rules for review, the threshold, and the output."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from made_dataset.errors import InputError
from made_dataset.files import StrPath, digest_of, one_writer, require_not_input
from made_dataset.progress import log
from made_dataset.readers.sources import find_files
from made_dataset.readers.spreadsheet import Columns
from made_dataset.records import read_records
from made_dataset.report import Record

from .. import familiarity
from ..familiarity import Familiarity
from ..model import BatchModel
from ..run import Run
from ..task import Task
from . import filing
from .about_sheet import about_entries
from .answers import answer_all
from .audit import AUDIT_SHARE, choose_audit, require_share
from .filing import Answer
from .review_threshold import Goal, HeldOut, Threshold
from .rules import ALWAYS_REVIEW, Rules, event_words, threshold_reasons, validation_held_out
from .sheet import ANNEXES, CodedReport, CodedSheet
from .writing import require_writable, write_sheet

MAX_REPORTS = 200_000  # they are held in memory
_UNSEEN_CODES = (
    f'A code marked "{filing.UNSEEN}" is a current one that the model has no training reports for. It is suggested '
    "because the text matches its term or its definition."
)


@contextmanager
def _kept_notes() -> Iterator[list[str]]:
    """Collects what the readers warn of, such as a hidden sheet, since the sheet's reader does not see the log."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in notes
        if is_new and record.levelno >= logging.WARNING:
            notes.append(record.getMessage())
        return is_new

    log.addFilter(keep)
    try:
        yield notes
    finally:
        log.removeFilter(keep)


def _read(inputs: Sequence[StrPath], columns: Columns | None, encoding: str | None) -> list[Record]:
    records = list(islice(read_records(inputs, columns, encoding), MAX_REPORTS + 1))
    if not records:
        raise InputError(f"{inputs[0]} has no rows under its header. Check the file, and --sheet.")
    if len(records) > MAX_REPORTS:
        raise InputError(f"The input has more than the limit of {MAX_REPORTS:,} reports. Code it in parts.")
    return records


def _read_both(
    inputs: Sequence[StrPath], coded: Sequence[StrPath], columns: Columns | None, encoding: str | None
) -> tuple[list[Record], list[Record]]:
    """Where the coded rows are in a file of their own, the input need not have their column of codes."""
    examples = _read(coded, columns, encoding) if coded else []
    try:
        return _read(inputs, columns, encoding), examples
    except InputError:
        if not (examples and columns and columns.labels):
            raise
    return _read(inputs, replace(columns, labels=()), encoding), examples


def _coded(
    records: Sequence[Record], answers: Sequence[Answer], task: Task, rules: Rules, known: Familiarity | None
) -> list[CodedReport]:
    taxonomy = task.taxonomy
    vocabulary = set(task.labels)
    descriptions = [record.report.description() for record in records]
    unfamiliar = known.is_unfamiliar(known.similarities(descriptions)) if known else [False] * len(records)
    trained_on = known.was_trained_on(descriptions).tolist() if known else [False] * len(records)
    given = [taxonomy.assign(record.report) for record in records]
    annexes = {code[0] for codes, _ in given for code in codes}
    coded = []
    for number, (record, answer) in enumerate(zip(records, answers, strict=True)):
        has_text = bool(descriptions[number])
        codes, unknown_terms = given[number]
        report = CodedReport(
            record,
            answer,
            codes={annex: filing.filed(answer, annex, taxonomy) for annex in ANNEXES},
            runners_up={annex: filing.runners_up(answer, annex, taxonomy) for annex in ANNEXES},
            reasons=rules.standing_reasons(answer, record.report.event_type, not has_text, unfamiliar[number]),
            input_codes=codes,
            unknown_terms=unknown_terms,
            trained_on=trained_on[number] and has_text,
        )
        if codes and has_text and not answer.failure:
            report.agreement = filing.agreement(answer, codes, annexes, taxonomy)
            report.disagreements = filing.disagreements(answer, codes, annexes, taxonomy, vocabulary)
        coded.append(report)
    return coded


def _users_held_out(coded: Sequence[CodedReport], known: Familiarity | None, warnings: list[str]) -> HeldOut:
    # A text that is there several times is one piece of evidence.
    by_text = {report.record.report.description(): report for report in coded if report.agreement is not None}
    reports = list(by_text.values())
    if known and reports and (seen := known.was_trained_on(list(by_text))).any():
        warnings.append(
            f"{seen.sum():,} coded row(s) are among the training reports, and so did not set the threshold."
        )
        reports = [report for report, is_seen in zip(reports, seen, strict=True) if not is_seen]
    return HeldOut(
        "coded rows of your own",
        uncertainties=np.array([report.answer.uncertainty for report in reports], float),
        jaccards=np.array([report.agreement for report in reports], float),
        acceptable=np.array([not report.reasons for report in reports], bool),
    )


def _familiarity(run: Run, dataset: StrPath | None, warnings: list[str]) -> Familiarity | None:
    if run.has_model_file(familiarity.NAME):
        return Familiarity.load(run.model_file(familiarity.NAME).parent)
    try:
        return Familiarity.of_release(run.release(dataset))
    except InputError:
        warnings.append(
            "Texts unlike the training reports are not recognised: this run holds no summary of those. Name the "
            "dataset that it was trained on with --dataset."
        )
        return None


def _rules(task: Task, always_review: Sequence[str], records: Sequence[Record], warnings: list[str]) -> Rules:
    kinds = {record.report.event_type for record in records} - {""}
    if always_review and not kinds:
        warnings.append(
            f"The input has no event types, so a report of {' or '.join(always_review)} is not sent to review for "
            "that alone. Name them with --event-type-column."
        )
        return Rules(task.taxonomy, ())
    if always_review and (blank := sum(not record.report.event_type for record in records)):
        warnings.append(f"{blank:,} row(s) have no event type, and so cannot be sent to review for it.")
    for word in set(always_review) - set(ALWAYS_REVIEW):
        if not any(map(Rules(task.taxonomy, [word]).is_serious, kinds)):
            warnings.append(f"No report has the event type {word!r}. They have: {', '.join(sorted(kinds)[:10])}.")
    return Rules(task.taxonomy, always_review)


class CodingJob:
    """Reads the input and refuses what it can, so that no model is loaded in vain. `code` then does the work."""

    def __init__(
        self,
        run: Run,
        inputs: Sequence[StrPath],
        out: Path | None,
        columns: Columns | None,
        threshold_from: Sequence[StrPath],
        always_review: str | Sequence[str],
        encoding: str | None,
        audit: float = AUDIT_SHARE,
    ) -> None:
        require_share(audit)
        if out is not None:
            require_not_input(out, [*find_files([*inputs, *threshold_from]), *run.folder.glob("*.jsonl")])
            require_writable(out)
        self.run = run
        self.out = out
        self.task = run.task()
        self.columns = columns
        self.audit = audit
        with _kept_notes() as self.reading_notes:
            self.inputs = find_files(inputs)
            self.records, self.examples = _read_both(inputs, threshold_from, columns, encoding)
        coded_examples = (record.report for record in self.examples if self.task.taxonomy.assign(record.report)[0])
        if self.examples and not any(report.description() for report in coded_examples):
            raise InputError(
                "--threshold-from needs rows that have a text and codes. Name the codes with --label-column."
            )
        self.warnings: list[str] = []
        if run.metadata.release.synthetic:
            self.warnings.append("This model was trained on the demo's synthetic reports. Do not use its codes.")
        self.rules = _rules(self.task, event_words(always_review), self.records, self.warnings)
        self.is_complete = False

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """Gives a scratch folder. Beside an output, it stays until every report has its answer."""
        if self.out is None:
            with TemporaryDirectory() as folder:
                yield Path(folder)
            return
        work = self.out.with_name(f".{self.out.name}.work")
        with one_writer(work.with_name(f"{work.name}.lock"), self.out, keep_lock_file=False):
            yield work
            if self.is_complete:
                shutil.rmtree(work, ignore_errors=True)

    def code(
        self, model: BatchModel, goal: Goal, dataset: StrPath | None, work: Path | None, privacy: str
    ) -> CodedSheet:
        """Codes the reports, and writes the output.

        Args:
            model: The run's model.
            goal: What the review threshold is set for.
            dataset: Where the training reports are, for a run that holds no summary of them.
            work: A folder in which to keep the answers as they come.
            privacy: A sentence on where the text went.
        """
        known = _familiarity(self.run, dataset, self.warnings)
        reports = [record.report for record in (*self.records, *self.examples)]
        texts = [report.text() if report.description() else "" for report in reports]
        answers = answer_all(model, texts, work and work / digest_of(self.run.info)[:16])

        coded = _coded(self.records, answers[: len(self.records)], self.task, self.rules, known)
        if self.examples:
            examples = _coded(self.examples, answers[len(self.records) :], self.task, self.rules, known)
            held_out = _users_held_out(examples, known, self.warnings)
        else:
            held_out = validation_held_out(self.run, self.rules, known)
        threshold = Threshold.of(goal, held_out)
        uncertainties = np.array([report.answer.uncertainty for report in coded if not report.reasons], float)
        if drift := threshold.drift(uncertainties):
            self.warnings.append(drift)
        for report in coded:
            report.reasons += threshold_reasons(report.answer, threshold)
        choose_audit(coded, self.audit)

        if failed := sum(bool(answer.failure) for answer in answers):
            self.warnings.append(
                f"{failed:,} report(s) got no answer from the model. Run this again to retry all but refused ones."
            )
        for warning in self.warnings:
            log.warning(warning)
        about = about_entries(
            self.run,
            self.task.taxonomy,
            len(self.task.labels),
            self.rules.always_review,
            model.description,
            model.gives_probabilities,
            privacy,
        )
        if any(answer.unseen for answer in answers):
            about["Unseen codes"] = _UNSEEN_CODES
        sheet = CodedSheet(
            coded,
            threshold,
            about,
            [*self.reading_notes, *self.warnings],
            model=f"{self.run.folder.resolve().name} ({self.run.identity[:8]})",
            inputs=self.inputs,
            columns=self.columns,
            taxonomy=self.task.taxonomy,
        )
        if self.out is not None:
            write_sheet(sheet, self.out)
        self.is_complete = not failed
        return sheet
