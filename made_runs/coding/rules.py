"""Why a report needs review, and the held-out predictions on which the threshold is set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from made_dataset.readers.fda_words import event_type
from made_dataset.taxonomy import Taxonomy
from made_uq_metric.signals import binary_entropy

from ..familiarity import Familiarity
from ..predictions import Prediction, report_uncertainty
from ..run import Run
from ..screening.harm import Kind, harm_in
from ..screening.legibility import ANOTHER, has_nothing_to_code, other_language
from ..signals import report_signal
from . import event_types, fileable
from .code_words import CodeWords
from .filing import Answer, most_specific
from .review_threshold import HeldOut, Threshold

ALWAYS_REVIEW = ("death", "injury")
UNCERTAIN = "Uncertain"
DEATH = "The text describes a death"
HARM = "The text describes serious harm"
POSSIBLE_HARM = "The text may describe harm"
UNKNOWN_TYPE = "Unknown event type"
NO_TYPE = "No event type"
NOT_ENGLISH = "Not in English"
NOTHING_TO_CODE = "Nothing to code in the text"
DENIED = "The text denies a code that the model gave"
_TYPE = "Event type: "
_OF_KIND = {Kind.DEATH: DEATH, Kind.SERIOUS: HARM, Kind.POSSIBLE: POSSIBLE_HARM}
# The beginnings of reasons, the most urgent first.
_URGENCY = ((DEATH, f"{_TYPE}death"), (HARM, _TYPE), (POSSIBLE_HARM, UNKNOWN_TYPE, NO_TYPE, NOT_ENGLISH))


def heading(reason: str) -> str:
    """Returns a reason without the details of its row, so that reasons can be counted."""
    return next((start for start in (*_OF_KIND.values(), UNKNOWN_TYPE, DENIED) if reason.startswith(start)), reason)


def urgency(reasons: Sequence[str]) -> int:
    """Ranks a row for the queue: 0 for a death, then other harm, what may hide harm, other rules, and mere doubt."""
    for rank, beginnings in enumerate(_URGENCY):
        if any(reason.startswith(beginnings) for reason in reasons):
            return rank
    return len(_URGENCY) + (list(reasons) == [UNCERTAIN])


def event_words(given: str | Sequence[str]) -> tuple[str, ...]:
    """From "death,injury", a list of such, or "none"."""
    listed = ",".join([given] if isinstance(given, str) else given).replace(";", ",").split(",")
    return tuple(word for word in (event_type(part).casefold() for part in listed) if word not in ("", "none"))


@dataclass
class Rules:
    """The reasons for review that no threshold changes.

    Attributes:
        taxonomy: The run's.
        always_review: The event types that need review, in lower case.
        checks_harm: Whether a text that describes a death or serious harm needs review.
        trims: Whether unlikely codes are left out of the suggestions. Otherwise they send their row to review.
    """

    taxonomy: Taxonomy
    always_review: Sequence[str]
    checks_harm: bool = False
    trims: bool = False

    @cached_property
    def code_words(self) -> CodeWords:
        return CodeWords(self.taxonomy)

    def is_serious(self, kind: str) -> bool:
        """By a part of the words, so that "Serious injury" and "Injuries" count too."""
        return any(word.removesuffix("y") in kind.casefold() for word in self.always_review)

    def is_unknown(self, kind: str) -> bool:
        """Tells whether an event type is neither one of FDA's nor named by `always_review`."""
        return not (self.is_serious(kind) or event_types.is_known(kind))

    def suggestion(self, answer: Answer) -> Answer:
        """Returns the part of an answer that is put forward for filing."""
        return fileable.trimmed(answer, self.taxonomy) if self.trims else answer

    def text_reasons(self, description: str) -> list[str]:
        """Returns the reasons that a text gives by itself. An empty one is left to `standing_reasons`."""
        reasons = []
        if self.checks_harm and (harm := harm_in(description)):
            reasons.append(f'{_OF_KIND[harm.kind]}: "{harm.words}"')
        if language := other_language(description, self.code_words.is_term_word):
            reasons.append(NOT_ENGLISH if language == ANOTHER else f"{NOT_ENGLISH}: it seems to be {language}")
        elif description and has_nothing_to_code(description, self.code_words.is_term_word):
            reasons.append(NOTHING_TO_CODE)
        return reasons

    def standing_reasons(self, answer: Answer, kind: str, is_empty: bool, is_unfamiliar: bool) -> list[str]:
        """Returns the reasons that the event type, `kind`, and the suggested codes give."""
        reasons = []
        if self.is_serious(kind):
            reasons.append(f"{_TYPE}{kind.lower()}")
        elif self.is_unknown(kind):
            reasons.append(f'{UNKNOWN_TYPE}: "{kind[:60]}"')
        if is_empty:
            return ["Empty text", *reasons]
        if is_unfamiliar:
            reasons.append("Unlike any training report")
        if answer.failure:
            return [*reasons, f"No answer from the model: {answer.failure}"]
        annexes = {code[0] for code in most_specific(answer.labels, self.taxonomy)}
        if not annexes:
            return [*reasons, "No code that can be filed"]
        vague = {code[0] for code in answer.labels if code in self.taxonomy} - annexes
        reasons += [f"Only a category in Annex {annex}" for annex in sorted(vague)]
        reasons += fileable.obstacles(answer, self.taxonomy)
        if unknown := [code for code in answer.labels if code not in self.taxonomy]:
            reasons.append(f"The model also wrote {unknown[0][:30]!r}, which is no code")
        if answer.uncertainty is None:
            reasons.append("The model gave no uncertainty")
        return reasons


def threshold_reasons(answer: Answer, threshold: Threshold) -> list[str]:
    """Returns the reason for review that the threshold gives, if any."""
    if answer.uncertainty is None:
        return []
    if threshold.value is None:
        return ["No threshold qualifies"]
    return [UNCERTAIN] if answer.uncertainty > threshold.value else []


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


def validation_held_out(
    run: Run, rules: Rules, familiarity: Familiarity | None, labels: Sequence[str] | None = None
) -> HeldOut:
    """Returns the run's validation predictions, as the review threshold is set on them.

    Args:
        run: A finished run.
        rules: They are applied as they are to new reports, as far as that is possible without the texts.
        familiarity: The run's summary of its reports, if it has one.
        labels: The run's labels, where they are at hand already.
    """
    rows = run.validation_rows()
    kinds = [""] * len(rows)
    is_unfamiliar = np.zeros(len(rows), bool)
    describes_harm = np.zeros(len(rows), bool)
    profiles = None
    if familiarity and (positions := familiarity.validation_positions([row.idx for row in rows])) is not None:
        kinds = familiarity.validation_event_types[positions].tolist()
        is_unfamiliar = familiarity.is_unfamiliar(familiarity.validation_similarities[positions])
        if rules.checks_harm and familiarity.validation_harm is not None:
            describes_harm = familiarity.validation_harm[positions]
        if familiarity.validation_profiles is not None:
            profiles = familiarity.validation_profiles.take(positions)

    answers = list(map(rules.suggestion, _validation_answers(run, rows, labels or run.task().labels)))
    jaccards = []
    acceptable = ~describes_harm
    for number, (row, answer) in enumerate(zip(rows, answers, strict=True)):
        predicted = set(answer.labels)
        gold = set(row.labels or ())
        jaccards.append(len(predicted & gold) / max(len(predicted | gold), 1))
        if acceptable[number] and rules.standing_reasons(answer, kinds[number], False, is_unfamiliar[number]):
            acceptable[number] = False
    uncertainties = np.array([answer.uncertainty for answer in answers], float)
    return HeldOut("validation reports", uncertainties, np.array(jaccards), acceptable, profiles)
