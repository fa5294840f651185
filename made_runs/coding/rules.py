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
from .filing import Answer, most_specific
from .review_threshold import HeldOut, Threshold

ALWAYS_REVIEW = ("death", "injury")
UNCERTAIN = "Uncertain"


def event_words(given: str | Sequence[str]) -> tuple[str, ...]:
    """From "death,injury", a list of such, or "none"."""
    listed = ",".join([given] if isinstance(given, str) else given).replace(";", ",").split(",")
    return tuple(word for word in (event_type(own).casefold() for own in listed) if word not in ("", "none"))


@dataclass
class Rules:
    taxonomy: Taxonomy
    always_review: Sequence[str]

    def is_serious(self, kind: str) -> bool:
        """By a part of the words, so that "Serious injury" and "Injuries" count too."""
        return any(word.removesuffix("y") in kind.casefold() for word in self.always_review)

    def standing_reasons(self, answer: Answer, kind: str, is_empty: bool, is_unfamiliar: bool) -> list[str]:
        """Those that no threshold changes."""
        reasons = [f"Event type: {kind.lower()}"] * self.is_serious(kind)
        if is_empty:
            return ["Empty text", *reasons]
        reasons += ["Unlike any training report"] * bool(is_unfamiliar)
        if answer.failure:
            return [*reasons, f"No answer from the model: {answer.failure}"]
        if not (annexes := {code[0] for code in most_specific(answer.labels, self.taxonomy)}):
            return [*reasons, "No code that can be filed"]
        vague = {code[0] for code in answer.labels if code in self.taxonomy} - annexes
        reasons += [f"Only a category in Annex {annex}" for annex in sorted(vague)]
        if unknown := [code for code in answer.labels if code not in self.taxonomy]:
            reasons.append(f"The model also wrote {unknown[0][:30]!r}, which is no code")
        return reasons + ["The model gave no uncertainty"] * (answer.uncertainty is None)


def threshold_reasons(answer: Answer, threshold: Threshold) -> list[str]:
    if answer.uncertainty is None:
        return []
    if threshold.value is None:
        return ["No threshold qualifies"]
    return [UNCERTAIN] * (answer.uncertainty > threshold.value)


def _uncertainties(run: Run, rows: Sequence[Prediction]) -> list[float | None]:
    """Of the kind that the run gives new reports."""
    if signal := run.info.get("signal"):
        return [own.report if (own := (row.signals or {}).get(signal)) else None for row in rows]
    if rows and rows[0].uncertainty is None and (scores := run.validation_scores()) is not None:
        return [float(binary_entropy(own.astype(float)).sum()) for own in scores]
    return [report_uncertainty(row) for row in rows]


def validation_held_out(run: Run, rules: Rules, familiarity: Familiarity | None) -> HeldOut:
    rows = run.validation_rows()
    facts = {}
    if own := familiarity:
        unfamiliar = own.is_unfamiliar(own.validation_similarities)
        facts = dict(
            zip(
                own.validation_keys.tolist(),
                zip(own.validation_event_types.tolist(), unfamiliar, strict=True),
                strict=True,
            )
        )
    uncertainties, jaccards, acceptable = _uncertainties(run, rows), [], []
    for row, uncertainty in zip(rows, uncertainties, strict=True):
        predicted, gold, (kind, is_unfamiliar) = (
            set(row.predictions),
            set(row.labels or ()),
            facts.get(row.idx, ("", False)),
        )
        jaccards.append(len(predicted & gold) / max(len(predicted | gold), 1))
        acceptable.append(
            not rules.standing_reasons(Answer(row.predictions, {}, uncertainty), kind, False, is_unfamiliar)
        )
    return HeldOut("validation reports", np.array(uncertainties, float), np.array(jaccards), np.array(acceptable, bool))
