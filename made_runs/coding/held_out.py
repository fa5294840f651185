"""The held-out predictions on which the review threshold is set: a run's validation reports, or the user's rows."""

from collections.abc import Sequence

import numpy as np

from made_uq_metric.signals import binary_entropy

from ..predictions import Prediction, report_uncertainty
from ..run import Run
from ..screening.familiarity import Familiarity
from ..screening.profiles import Profiles
from ..signals import report_signal
from .rules.filing import Answer
from .rules.row_rules import Rules
from .sheet import CodedReport
from .threshold.review_threshold import HeldOut


def _uncertainties(run: Run, rows: Sequence[Prediction], scores: np.ndarray | None) -> list[float | None]:
    """Returns the validation rows' uncertainties, of the kind that the run gives new reports."""
    if signal := run.metadata.signal:
        return [report_signal(row, signal) for row in rows]
    if rows and rows[0].uncertainty is None and scores is not None:
        return [float(binary_entropy(of_report.astype(float)).sum()) for of_report in scores]
    return [report_uncertainty(row) for row in rows]


def _validation_answers(run: Run, rows: Sequence[Prediction], labels: Sequence[str]) -> list[Answer]:
    scores = run.validation_scores(len(labels))
    columns = {label: column for column, label in enumerate(labels)}
    answers = []
    for number, (row, uncertainty) in enumerate(zip(rows, _uncertainties(run, rows, scores), strict=True)):
        if scores is None:
            confidences = row.scores or {}
        else:
            confidences = {code: scores.item(number, columns[code]) for code in row.predictions if code in columns}
        answers.append(Answer(row.predictions, confidences, uncertainty))
    return answers


def validation_held_out(run: Run, rules: Rules, known: Familiarity | None, labels: Sequence[str]) -> HeldOut:
    """Returns the run's validation predictions, as the review threshold is set on them.

    Args:
        run: A finished run.
        rules: They are applied as they are to new reports, as far as that is possible without the texts.
        known: The run's summary of its reports, if it has one.
        labels: The run's labels.
    """
    rows = run.validation_rows()
    kinds = [""] * len(rows)
    acceptable = np.ones(len(rows), bool)
    profiles = None
    if known and (positions := known.validation_positions([row.idx for row in rows])) is not None:
        kinds = known.validation_event_types[positions].tolist()
        acceptable &= ~known.is_unfamiliar(known.validation_similarities[positions])
        if rules.checks_harm and known.validation_accounted is not None:
            acceptable &= known.validation_accounted[positions]
        if known.validation_profiles is not None:
            profiles = known.validation_profiles.take(positions)

    answers = list(map(rules.suggestion, _validation_answers(run, rows, labels)))
    jaccards = []
    for number, (row, answer, kind) in enumerate(zip(rows, answers, kinds, strict=True)):
        gold = set(row.labels or ())
        # A report that was not coded in an annex does not show that a suggestion there is wrong.
        annexes = {code[0] for code in gold}
        predicted = {code for code in answer.labels if code[:1] in annexes or code not in rules.taxonomy}
        jaccards.append(len(predicted & gold) / max(len(predicted | gold), 1))
        if acceptable[number] and (rules.type_reasons(kind) or rules.code_reasons(answer, kind)):
            acceptable[number] = False
    uncertainties = np.array([answer.uncertainty for answer in answers], float)
    return HeldOut("validation reports", uncertainties, np.array(jaccards), acceptable, profiles)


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
        acceptable=np.array([report.passes_without_own_codes for report in reports], bool),
        profiles=Profiles.of([report.record.report.text() for report in reports]),
    )
