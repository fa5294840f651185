"""Codes a file of reports with a loaded model: reading, the rules for review, the threshold, and the output."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from made_core.errors import InputError
from made_core.files import StrPath, digest_of, one_writer, require_not_input
from made_core.progress import log
from made_dataset.parsing.sources import find_files
from made_dataset.readers.record import Record
from made_dataset.readers.sheets.joining import holding_records
from made_dataset.readers.sheets.spreadsheet import Columns
from made_dataset.terminology import with_other_annexes

from ..model import BatchModel
from ..run import Run
from ..screening.familiarity import Familiarity
from ..screening.migrations import familiarity_of
from .answers import answer_all
from .inputs import history_columns, kept_notes, read_rows
from .output.about import about_entries
from .output.files import require_writable, write_sheet
from .rules import filing
from .rules.checking import coded_reports, queue_blank_types, trained_on_note
from .rules.coded_report import CodedReport
from .rules.event_types import TypeMapping, map_types, type_mapping, unknown_types_note
from .rules.reasons import Reason, Why, by_urgency
from .rules.row_rules import ALWAYS_REVIEW, Rules
from .sheet import CodedSheet, model_title
from .threshold.audit import choose_audit, require_share
from .threshold.held_out import users_held_out, validation_held_out
from .threshold.promise import Promise
from .threshold.review_threshold import Goal, HeldOut

_UNSEEN_CODES = (
    f'A code marked "{filing.UNSEEN}" is a current one that the model has no training reports for. It is suggested '
    "because the text matches its term or its definition."
)


@dataclass(frozen=True, kw_only=True)
class CodingOptions:
    """How a sheet is read and judged. `code_reports` explains each."""

    goal: Goal
    columns: Columns | None
    encoding: str | None
    threshold_from: Sequence[StrPath]
    always_review: str | Sequence[str]
    map_event_type: TypeMapping
    audit: float
    with_excerpts: bool
    dataset: StrPath | None
    terminology: Sequence[StrPath]


class CodingJob:
    """Reads the input and refuses what it can, so that no model is loaded in vain. `code` then does the work."""

    def __init__(self, run: Run, inputs: Sequence[StrPath], out: Path | None, options: CodingOptions) -> None:
        require_share(options.audit)
        mapping = type_mapping(options.map_event_type)
        if out is not None:
            given = [*inputs, *options.threshold_from, *options.terminology]
            require_not_input(out, [*find_files(given), *run.folder.glob("*.jsonl")])
            require_writable(out)
        self.run = run
        self.out = out
        self.options = options
        self.task = run.task()
        self.codes = with_other_annexes(self.task.taxonomy, options.terminology).all_annexes
        with kept_notes() as self.reading_notes:
            self.inputs = find_files(inputs)
            self.examples = self._read_examples()
            self.records, self.columns = self._read_input(inputs)
        map_types([*self.records, *self.examples], mapping)
        self.warnings: list[str] = []
        if run.metadata.release.synthetic:
            self.warnings.append("This model was trained on the demo's synthetic reports. Do not use its codes.")
        self.is_complete = False

    def _read_examples(self) -> list[Record]:
        """Returns the coded rows of --threshold-from."""
        options = self.options
        if not options.threshold_from:
            return []
        columns = options.columns and replace(options.columns, date=None)
        rows, _ = read_rows(options.threshold_from, columns, history_columns(self.run), options.encoding)
        if not (examples := holding_records(rows, self.task.taxonomy)):
            raise InputError(
                "--threshold-from needs rows that have a text, and codes that a person gave them. Give the log of "
                "`made review`, or name a sheet's codes with --label-column."
            )
        return examples

    def _read_input(self, inputs: Sequence[StrPath]) -> tuple[list[Record], Columns | None]:
        columns = self.options.columns
        if columns and self.examples:
            # The coded rows are in a file of their own, so the input need not have their column of codes.
            columns = replace(columns, optional=[*columns.optional, *columns.labels])
        return read_rows(inputs, columns, history_columns(self.run), self.options.encoding)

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

    def _rules(self, known: Familiarity | None) -> Rules:
        """Returns the rules, and warns of what they cannot do."""
        rules = Rules.of_run(self.run, self.task.taxonomy, known, self.options.always_review)
        if rules.checks_harm and rules.wording is None:
            self.warnings.append(
                "No row is accepted, since this run does not record which words its harmless training reports have, "
                "and its dataset was not found. Name that with --dataset, or train the model again."
            )
        elif rules.checks_harm and not rules.wording:
            self.warnings.append(
                "No row is accepted, since none of the model's training reports is known to be harmless. Train it on "
                "reports that have the event type Malfunction or the code E2403 (No Clinical Signs) too."
            )
        elif known is None:
            self.warnings.append(
                "Texts unlike the training reports are not recognised: this run holds no summary of those. Name the "
                "dataset that it was trained on with --dataset."
            )
        self._warn_of_event_types(rules)
        return rules

    def _warn_of_event_types(self, rules: Rules) -> None:
        kinds = {record.report.event_type for record in self.records} - {""}
        if rules.checks_harm and not kinds:
            self.warnings.append(
                "No event types were found in the input, so only its texts tell whether someone was harmed. If a "
                "column has them, name it with --event-type-column."
            )
            return
        for word in sorted(set(rules.always_review) - set(ALWAYS_REVIEW)):
            if not any(map(Rules(rules.taxonomy, [word]).is_serious, kinds)):
                listed = ", ".join(sorted(kinds)[:10])
                self.warnings.append(f"No report has the event type {word!r}. They have: {listed}.")

    def _queue(self, coded: Sequence[CodedReport], held_out: HeldOut) -> Promise:
        """Adds the reasons that the threshold and its promise give, and draws the audit."""
        candidates = [report for report in coded if report.passes_without_own_codes]
        texts = [report.record.report.text() for report in candidates]
        uncertainties = [report.answer.uncertainty or 0 for report in candidates]
        promise = Promise.of(self.options.goal, held_out, texts, uncertainties)
        for report, text in zip(candidates, texts, strict=True):
            if text in promise.uncovered:
                report.reasons.append(Reason(promise.uncovered[text]))
        threshold = promise.threshold.value
        for report in coded:
            uncertainty = report.answer.uncertainty
            if uncertainty is not None and (threshold is None or uncertainty > threshold):
                report.reasons.append(Reason(Why.NO_THRESHOLD if threshold is None else Why.UNCERTAIN))
            report.reasons = by_urgency(report.reasons)
        if promise.warning:
            self.warnings.append(promise.warning)
        choose_audit(coded, self.options.audit, self.run.identity)
        return promise

    def code(self, model: BatchModel, work: Path | None, privacy: str) -> CodedSheet:
        """Codes the reports, and writes the output.

        Args:
            model: The run's model.
            work: A folder in which to keep the answers as they come.
            privacy: A sentence on where the text went.
        """
        known = familiarity_of(self.run, self.options.dataset)
        rules = self._rules(known)
        reports = [record.report for record in (*self.records, *self.examples)]
        texts = [report.text() if report.description() else "" for report in reports]
        cache = work and work / digest_of(self.run.metadata.to_dict())[:16]
        answers = answer_all(model, texts, cache, with_excerpts=self.options.with_excerpts)

        coded = coded_reports(self.records, answers[: len(self.records)], self.task, rules, known)
        if rules.checks_harm and (known is None or known.has_event_types):
            queue_blank_types(coded, self.columns.event_type if self.columns else None)
        if self.examples:
            examples = coded_reports(self.examples, answers[len(self.records) :], self.task, rules, known)
            held_out = users_held_out(examples, self.warnings)
        else:
            held_out = validation_held_out(self.run, rules, known, self.task.labels)
        promise = self._queue(coded, held_out)

        if failed := sum(bool(answer.failure) for answer in answers):
            self.warnings.append(
                f"{failed:,} report(s) got no answer from the model. Run this again to retry all but refused ones."
            )
        for warning in self.warnings:
            log.warning(warning)
        about = about_entries(self.run, model, self.codes, rules.always_review, privacy)
        if any(answer.unseen for answer in answers):
            about["Unseen codes"] = _UNSEEN_CODES
        sheet = self._sheet(coded, promise, rules, about)
        if self.out is not None:
            write_sheet(sheet, self.out)
        self.is_complete = not failed
        return sheet

    def _sheet(self, coded: list[CodedReport], promise: Promise, rules: Rules, about: dict[str, str]) -> CodedSheet:
        kinds = (record.report.event_type for record in self.records)
        notes = {
            "Promise": promise.note,
            "Unknown event types": unknown_types_note(filter(rules.is_unknown, kinds)),
            "Trained on": trained_on_note(coded),
        }
        return CodedSheet(
            reports=coded,
            threshold=promise.threshold,
            taxonomy=self.codes,
            model=model_title(self.run),
            about=about,
            warnings=[*self.reading_notes, *self.warnings],
            notes={heading: note for heading, note in notes.items() if note},
            inputs=self.inputs,
            target=self.options.goal.target,
        )
