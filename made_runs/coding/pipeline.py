"""Codes a file of reports with a loaded model: reading, the rules for review, the threshold, and the output."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from made_dataset.corrections import holding_records
from made_dataset.errors import InputError
from made_dataset.files import StrPath, digest_of, one_writer, require_not_input
from made_dataset.progress import log
from made_dataset.readers.sources import find_files
from made_dataset.readers.spreadsheet import Columns
from made_dataset.records import read_records
from made_dataset.report import Record

from .. import familiarity
from ..decisions.label_sets import BALANCED
from ..familiarity import Familiarity
from ..model import BatchModel
from ..run import Run
from ..task import Task
from . import filing
from .about_sheet import about_entries
from .answers import answer_all
from .audit import AUDIT_SHARE, choose_audit, require_share
from .coded_rows import coded_reports, trained_on_note, users_held_out
from .event_types import TypeMapping, map_types, type_mapping, unknown_types_note
from .promise import Promise
from .review_threshold import Goal, HeldOut
from .rules import ALWAYS_REVIEW, NO_TYPE, Rules, event_words, threshold_reasons, validation_held_out
from .sheet import CodedReport, CodedSheet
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
    examples = _read(coded, columns and replace(columns, date=None), encoding) if coded else []
    try:
        return _read(inputs, columns, encoding), examples
    except InputError:
        if not (examples and columns and columns.labels):
            raise
    return _read(inputs, replace(columns, labels=()), encoding), examples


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


def _rules(run: Run, task: Task, always_review: Sequence[str], records: Sequence[Record], warnings: list[str]) -> Rules:
    # Label sets for a recall or for macro-F1 have their unlikely codes on purpose.
    trims = run.metadata.decided_for in (None, BALANCED)
    rules = Rules(task.taxonomy, always_review, checks_harm=bool(always_review), trims=trims)
    kinds = {record.report.event_type for record in records} - {""}
    if always_review and not kinds:
        warnings.append(
            f"The input has no event types, so a report of {' or '.join(always_review)} is sent to review only if its "
            "text describes the harm. Name them with --event-type-column."
        )
        return replace(rules, always_review=())
    for word in sorted(set(always_review) - set(ALWAYS_REVIEW)):
        if not any(map(Rules(task.taxonomy, [word]).is_serious, kinds)):
            warnings.append(f"No report has the event type {word!r}. They have: {', '.join(sorted(kinds)[:10])}.")
    return rules


def _queue_untyped(coded: Sequence[CodedReport], warnings: list[str]) -> None:
    """Where a sheet gives event types, a blank one may be a death."""
    typed_sheets = {report.record.source for report in coded if report.record.report.event_type}
    untyped = [report for report in coded if not report.record.report.event_type]
    for report in untyped:
        if report.record.source in typed_sheets:
            report.reasons.append(NO_TYPE)
    if untyped:
        warnings.append(
            f"{len(untyped):,} row(s) have no event type. They need review where other rows of their sheet have one, "
            "and otherwise rest on their texts."
        )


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
        map_event_type: TypeMapping = (),
    ) -> None:
        require_share(audit)
        mapping = type_mapping(map_event_type)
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
            self.records, examples = _read_both(inputs, threshold_from, columns, encoding)
            self.examples = holding_records(examples, self.task.taxonomy)
        if examples and not self.examples:
            raise InputError(
                "--threshold-from needs rows that have a text, and codes that a person gave them. Give the log of "
                "`made review`, or name a sheet's codes with --label-column."
            )
        self.warnings: list[str] = []
        if run.metadata.release.synthetic:
            self.warnings.append("This model was trained on the demo's synthetic reports. Do not use its codes.")
        map_types([*self.records, *self.examples], mapping)
        self.rules = _rules(run, self.task, event_words(always_review), self.records, self.warnings)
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

    def _validation(self, goal: Goal, known: Familiarity | None, dataset: StrPath | None) -> HeldOut:
        held_out = validation_held_out(self.run, self.rules, known, self.task.labels)
        if held_out.profiles is not None or not known or not goal.target_jaccard:
            return held_out
        # The summary is of format 1, or the model went on to predict another release.
        try:
            known.describe_validation(self.run.release(dataset))
        except InputError:
            return held_out
        return validation_held_out(self.run, self.rules, known, self.task.labels)

    def _queue(self, coded: Sequence[CodedReport], goal: Goal, held_out: HeldOut) -> Promise:
        """Adds the last reasons for review, and draws the audit."""
        if self.rules.always_review:
            _queue_untyped(coded, self.warnings)
        candidates = [report for report in coded if not report.reasons]
        texts = [report.record.report.text() for report in candidates]
        promise = Promise.of(goal, held_out, texts, [report.answer.uncertainty or 0 for report in candidates])
        for report, text in zip(candidates, texts, strict=True):
            if text in promise.reasons:
                report.reasons.append(promise.reasons[text])
        for report in coded:
            report.reasons += threshold_reasons(report.answer, promise.threshold)
        if promise.warning:
            self.warnings.append(promise.warning)
        choose_audit(coded, self.audit)
        return promise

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

        coded = coded_reports(self.records, answers[: len(self.records)], self.task, self.rules, known)
        if self.examples:
            examples = coded_reports(self.examples, answers[len(self.records) :], self.task, self.rules, known)
            held_out = users_held_out(examples, self.warnings)
        else:
            held_out = self._validation(goal, known, dataset)
        promise = self._queue(coded, goal, held_out)
        kinds = (record.report.event_type for record in self.records)
        notes = {
            "Promise": promise.note,
            "Unknown event types": unknown_types_note(filter(self.rules.is_unknown, kinds)),
            "Trained on": trained_on_note(coded),
        }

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
            self.rules.checks_harm,
        )
        if any(answer.unseen for answer in answers):
            about["Unseen codes"] = _UNSEEN_CODES
        sheet = CodedSheet(
            coded,
            promise.threshold,
            about,
            [*self.reading_notes, *self.warnings],
            model=f"{self.run.folder.resolve().name} ({self.run.identity[:8]})",
            inputs=self.inputs,
            columns=self.columns,
            notes={heading: note for heading, note in notes.items() if note},
            taxonomy=self.task.taxonomy,
            target_jaccard=goal.target_jaccard,
        )
        if self.out is not None:
            write_sheet(sheet, self.out)
        self.is_complete = not failed
        return sheet
