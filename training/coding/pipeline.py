"""`made predict`, as the list of its steps."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from made_dataset.errors import InputError
from made_dataset.files import StrPath, as_list, digest_of, one_writer, require_not_input, write_text
from made_dataset.progress import log, progress
from made_dataset.readers.sources import find_files
from made_dataset.readers.spreadsheet import Columns
from made_dataset.records import read_records
from made_dataset.report import Record
from made_dataset.stored import as_typed, read_json
from made_runs import familiarity
from made_runs.coding import filing
from made_runs.coding.about import about
from made_runs.coding.filing import Answer
from made_runs.coding.review_threshold import Goal, HeldOut, Threshold
from made_runs.coding.rules import ALWAYS_REVIEW, Rules, event_words, threshold_reasons, validation_held_out
from made_runs.coding.sheet import ANNEXES, CodedReport, CodedSheet
from made_runs.coding.writing import require_writable, write_sheet
from made_runs.familiarity import Familiarity
from made_runs.run import Run
from made_runs.task import Task

from .coders import Access, Coder
from .privacy import hub_offline, server_of

MAX_REPORTS = 200_000  # they are held in memory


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


def _answers(records: Sequence[Record], coder: Coder, work: Path) -> list[Answer]:
    """Each distinct text is coded once, and each batch is kept in `work`."""
    texts = [record.report.text() if record.report.description() else "" for record in records]
    distinct, answers = sorted(set(texts) - {""}, key=lambda text: (len(text), text)), {"": Answer()}
    with progress(None, "Coding", total=len(distinct), unit="report") as bar:
        for start in range(0, len(distinct), coder.batch_size):
            batch = distinct[start : start + coder.batch_size]
            if (path := work / f"{digest_of(batch)[:24]}.json").exists():
                own = as_typed(read_json(path), list[Answer], path)
            else:
                # Sampling is seeded by the text, so that a report gets the same answer in any file.
                own = coder([xxh3_64_intdigest(text.encode()) >> 1 for text in batch], batch)
                if not any(answer.failure for answer in own):
                    write_text(path, msgspec.json.encode(own).decode())
            answers.update(zip(batch, own, strict=True))
            bar.update(len(batch))
    return [answers[text] for text in texts]


def _coded(
    records: Sequence[Record], answers: Sequence[Answer], task: Task, rules: Rules, known: Familiarity | None
) -> list[CodedReport]:
    taxonomy, descriptions = task.taxonomy, [record.report.description() for record in records]
    unfamiliar = known.is_unfamiliar(known.similarities(descriptions)) if known else [False] * len(records)
    given = [taxonomy.assign(record.report) for record in records]
    annexes, vocabulary, coded = {code[0] for codes, _ in given for code in codes}, set(task.labels), []
    for record, answer, text, is_unfamiliar, (codes, unknown) in zip(
        records, answers, descriptions, unfamiliar, given, strict=True
    ):
        filed, next_best = (
            {annex: pick(answer, annex, taxonomy) for annex in ANNEXES} for pick in (filing.filed, filing.runners_up)
        )
        reasons = rules.standing_reasons(answer, record.report.event_type, not text, is_unfamiliar)
        coded.append(own := CodedReport(record, answer, filed, next_best, reasons, codes, unknown))
        if codes and text and not answer.failure:
            own.agreement = filing.agreement(answer, codes, annexes, taxonomy)
            own.disagreements = filing.disagreements(answer, codes, annexes, taxonomy, vocabulary)
    return coded


def _own_held_out(coded: Sequence[CodedReport], known: Familiarity | None, warnings: list[str]) -> HeldOut:
    # A text that is there several times is one piece of evidence.
    rows = list({own.record.report.description(): own for own in coded if own.agreement is not None}.values())
    if known and rows and (seen := known.was_trained_on([own.record.report.description() for own in rows])).any():
        warnings.append(
            f"{seen.sum():,} coded row(s) are among the training reports, and so did not set the threshold."
        )
        rows = [own for own, is_seen in zip(rows, seen, strict=True) if not is_seen]
    uncertainties, jaccards = (
        np.array([own.answer.uncertainty for own in rows], float),
        np.array([own.agreement for own in rows], float),
    )
    return HeldOut("coded rows of your own", uncertainties, jaccards, np.array([not own.reasons for own in rows], bool))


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


def code_reports(
    run: StrPath | Run,
    inputs: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    columns: Columns | None = None,
    review_rate: float | None = None,
    target_jaccard: float | None = None,
    threshold_from: StrPath | Sequence[StrPath] = (),
    always_review: str | Sequence[str] = ALWAYS_REVIEW,
    dataset: StrPath | None = None,
    base_url: str | None = None,
    allow_remote: bool = False,
    encoding: str | None = None,
) -> CodedSheet:
    """Codes every row of `inputs`, and writes `out` if it is given. The keywords are the flags of `made predict`."""
    inputs, threshold_from, goal = as_list(inputs), as_list(threshold_from), Goal.of(review_rate, target_jaccard)
    run = run if isinstance(run, Run) else Run(run)
    run.require_finished()
    address, host = server_of(run, base_url, allow_remote)
    if out is not None:
        require_not_input(out, [*find_files([*inputs, *threshold_from]), *run.folder.glob("*.jsonl")])
        require_writable(Path(out))
    records, examples = _read_both(inputs, threshold_from, columns, encoding)
    task, warnings = run.task(), list[str]()
    if examples and not any(own.report.description() and task.taxonomy.assign(own.report)[0] for own in examples):
        raise InputError("--threshold-from needs rows that have a text and codes. Name the codes with --label-column.")
    if run.info["release"]["synthetic"]:
        warnings.append("This model was trained on the demo's synthetic reports. Do not use its codes.")
    rules = _rules(task, event_words(always_review), records, warnings)

    with hub_offline(not allow_remote), ExitStack() as stack:
        work = (
            Path(out).with_name(f".{Path(out).name}.work") if out else Path(stack.enter_context(TemporaryDirectory()))
        )
        stack.enter_context(
            one_writer(work.with_suffix(".lock") if out else work / ".lock", Path(out or work), keep_lock_file=False)
        )
        known, coder = (
            _familiarity(run, dataset, warnings),
            Coder(run, task, Access(dataset, address, work / "answers")),
        )
        answers = _answers([*records, *examples], coder, work / digest_of(run.info)[:16])

    coded = _coded(records, answers[: len(records)], task, rules, known)
    if examples:
        held = _own_held_out(_coded(examples, answers[len(records) :], task, rules, known), known, warnings)
    else:
        held = validation_held_out(run, rules, known)
    threshold = Threshold.of(goal, held)
    if drift := threshold.drift(np.array([own.answer.uncertainty for own in coded if not own.reasons], float)):
        warnings.append(drift)
    for report in coded:
        report.reasons += threshold_reasons(report.answer, threshold)
    if failed := sum(bool(answer.failure) for answer in answers):
        warnings.append(f"{failed:,} report(s) got no answer from the model. Run this again to retry only those.")
    for warning in warnings:
        log.warning(warning)
    sheet = CodedSheet(
        coded, threshold, about(run, task.taxonomy, len(task.labels), rules.always_review, host), warnings
    )
    if out is not None:
        write_sheet(sheet, Path(out))
        if not failed:
            shutil.rmtree(work, ignore_errors=True)
    return sheet
