"""The held-out predictions on which the review threshold is set: a run's validation reports, or the user's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from made_core.files import StrPath
from made_metric import set_jaccard
from made_runs.predictions import Prediction, report_uncertainty
from made_runs.run import Run
from made_runs.screening.familiarity import Familiarity
from made_runs.screening.harmless import clinical_signs
from made_runs.screening.migrations import familiarity_of
from made_runs.screening.profiles import Profiles
from made_runs.signals import report_signal
from made_uq_metric.signals import binary_entropy

from ..rules.coded_report import CodedReport
from ..rules.filing import Answer
from ..rules.row_rules import Rules
from .review_threshold import HeldOut


def _uncertainties(run: Run, rows: Sequence[Prediction], scores: np.ndarray | None) -> list[float | None]:
    """Returns the validation rows' uncertainties, of the kind that the run gives new reports."""
    if signal := run.metadata.signal:
        return [report_signal(row, signal) for row in rows]
    if rows and rows[0].uncertainty is None and scores is not None:
        return [float(binary_entropy(of_report.astype(float)).sum()) for of_report in scores]
    return [report_uncertainty(row) for row in rows]


def validation_answers(run: Run, labels: Sequence[str]) -> list[Answer]:
    """Returns the run's answer for each of its validation rows, with the confidences of the predicted codes."""
    return _answers(run, run.validation_rows(), labels)


def _answers(run: Run, rows: Sequence[Prediction], labels: Sequence[str]) -> list[Answer]:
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


class _Validation:
    """A run's validation reports, under the rules for new ones, as far as those can do without the texts."""

    def __init__(self, run: Run, rules: Rules, known: Familiarity | None, labels: Sequence[str]) -> None:
        self.rules = rules
        self.rows = run.validation_rows()
        self.suggestions = list(map(rules.suggestion, _answers(run, self.rows, labels)))
        self.kinds = [""] * len(self.rows)
        self.text_passes = np.ones(len(self.rows), bool)
        self.profiles = None
        if known and (positions := known.validation_positions([row.idx for row in self.rows])) is not None:
            self.kinds = known.validation_event_types[positions].tolist()
            self.text_passes &= ~known.is_unfamiliar(known.validation_similarities[positions])
            if rules.checks_harm:
                self.text_passes &= known.validation_accounted[positions]
            if known.validation_profiles is not None:
                self.profiles = known.validation_profiles.take(positions)

    def acceptable(self, kinds: Sequence[str]) -> np.ndarray:
        """Marks the reports that no rule would send to review, if they had these event types."""
        passes = self.text_passes.copy()
        for number in np.flatnonzero(passes).tolist():
            kind = kinds[number]
            passes[number] = not (
                self.rules.type_reasons(kind) or self.rules.code_reasons(self.suggestions[number], kind)
            )
        return passes

    def jaccards(self) -> np.ndarray:
        """A report that was not coded in an annex does not show that a suggestion there is wrong."""
        jaccards = []
        for row, suggestion in zip(self.rows, self.suggestions, strict=True):
            gold = row.labels or ()
            annexes = {code[0] for code in gold}
            predicted = [code for code in suggestion.labels if code[:1] in annexes or code not in self.rules.taxonomy]
            jaccards.append(set_jaccard(predicted, gold))
        return np.array(jaccards)


def validation_held_out(run: Run, rules: Rules, known: Familiarity | None, labels: Sequence[str]) -> HeldOut:
    """Returns the run's validation predictions, as the review threshold is set on them."""
    validation = _Validation(run, rules, known, labels)
    return HeldOut(
        "validation reports",
        uncertainties=np.array([answer.uncertainty for answer in validation.suggestions], float),
        jaccards=validation.jaccards(),
        acceptable=validation.acceptable(validation.kinds),
        profiles=validation.profiles,
    )


@dataclass
class HarmMissed:
    """The validation reports that tell of harm, and that no rule would send to review. The threshold may yet do so.

    Attributes:
        harmful: How many are a death or an injury by their type, or have a clinical sign among their true codes.
        missed: The keys of those that every rule lets pass.
        missed_without_type: The same where the rules do not see the event type. The model has still read it.
    """

    harmful: int
    missed: list[int]
    missed_without_type: list[int]


def harm_missed(run: Run, dataset: StrPath | None = None) -> HarmMissed | None:
    """Applies the default rules for review to a run's validation reports.

    Args:
        run: A finished run.
        dataset: Where its dataset is, if that moved and is needed.

    Returns:
        The result, or None if neither the run nor its dataset says which texts are known to be harmless.
    """
    known = familiarity_of(run, dataset)
    keys = [row.idx for row in run.validation_rows()]
    if known is None or known.harmless_wording is None or known.validation_positions(keys) is None:
        return None
    task = run.task()
    rules = Rules.of_run(run, task.taxonomy, known)
    validation = _Validation(run, rules, known, task.labels)
    pairs = zip(validation.rows, validation.kinds, strict=True)
    is_harmful = np.array(
        [rules.is_serious(kind) or bool(clinical_signs(row.labels or ())) for row, kind in pairs], bool
    )
    return HarmMissed(
        harmful=int(is_harmful.sum()),
        missed=list(compress(keys, is_harmful & validation.acceptable(validation.kinds))),
        missed_without_type=list(compress(keys, is_harmful & validation.acceptable([""] * len(keys)))),
    )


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
