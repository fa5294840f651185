"""Why a report needs review, and the held-out predictions on which the threshold is set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from made_dataset.readers.fda_words import event_type
from made_dataset.taxonomy import Taxonomy
from made_uq_metric.signals import binary_entropy

from ..familiarity import Familiarity
from ..predictions import Prediction, report_uncertainty
from ..run import Run
from ..signals import report_signal
from .filing import Answer, most_specific
from .review_threshold import HeldOut, Threshold

ALWAYS_REVIEW = ("death", "injury")
UNCERTAIN = "Uncertain"


def event_words(given: str | Sequence[str]) -> tuple[str, ...]:
    """From "death,injury", a list of such, or "none"."""
    listed = ",".join([given] if isinstance(given, str) else given).replace(";", ",").split(",")
    return tuple(word for word in (event_type(part).casefold() for part in listed) if word not in ("", "none"))


@dataclass
class Rules:
    taxonomy: Taxonomy
    always_review: Sequence[str]

    def is_serious(self, kind: str) -> bool:
        """By a part of the words, so that "Serious injury" and "Injuries" count too."""
        return any(word.removesuffix("y") in kind.casefold() for word in self.always_review)

    def standing_reasons(self, answer: Answer, kind: str, is_empty: bool, is_unfamiliar: bool) -> list[str]:
        """Returns the reasons for review that no threshold changes. `kind` is the report's event type."""
        reasons = []
        if self.is_serious(kind):
            reasons.append(f"Event type: {kind.lower()}")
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


def _uncertainties(run: Run, rows: Sequence[Prediction]) -> list[float | None]:
    """Returns the validation rows' uncertainties, of the kind that the run gives new reports."""
    if signal := run.metadata.signal:
        return [report_signal(row, signal) for row in rows]
    if rows and rows[0].uncertainty is None and (scores := run.validation_scores()) is not None:
        return [float(binary_entropy(of_report.astype(float)).sum()) for of_report in scores]
    return [report_uncertainty(row) for row in rows]


def validation_held_out(run: Run, rules: Rules, familiarity: Familiarity | None) -> HeldOut:
    """Returns the run's validation predictions, as the review threshold is set on them."""
    event_types = {}
    unfamiliar = set()
    if familiarity:
        keys = familiarity.validation_keys
        event_types = dict(zip(keys.tolist(), familiarity.validation_event_types.tolist(), strict=True))
        unfamiliar = set(keys[familiarity.is_unfamiliar(familiarity.validation_similarities)].tolist())
    rows = run.validation_rows()
    uncertainties = _uncertainties(run, rows)
    jaccards = []
    acceptable = []
    for row, uncertainty in zip(rows, uncertainties, strict=True):
        predicted = set(row.predictions)
        gold = set(row.labels or ())
        jaccards.append(len(predicted & gold) / max(len(predicted | gold), 1))
        answer = Answer(row.predictions, {}, uncertainty)
        acceptable.append(
            not rules.standing_reasons(answer, event_types.get(row.idx, ""), False, row.idx in unfamiliar)
        )
    return HeldOut("validation reports", np.array(uncertainties, float), np.array(jaccards), np.array(acceptable, bool))
