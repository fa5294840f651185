"""The rules for review that look at one row and the model alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from made_dataset.phrases.book import Phrases, load_own_phrases
from made_dataset.report import event_type
from made_dataset.taxonomy import Taxonomy
from made_runs.decisions.label_sets import BALANCED
from made_runs.run import Run
from made_runs.screening.familiarity import Familiarity
from made_runs.screening.harm import Kind, harm_in
from made_runs.screening.harmless import clinical_signs, gives_all_clear
from made_runs.screening.legibility import has_nothing_to_code
from made_runs.screening.passage import Passage
from made_runs.screening.wording import HarmlessWording

from . import event_types, fileable
from .code_words import CodeWords
from .filing import Answer, most_specific
from .reasons import Reason, Why

ALWAYS_REVIEW = ("death", "injury")


def _event_words(given: str | Sequence[str]) -> tuple[str, ...]:
    """From "death,injury", a list of such, or "none"."""
    listed = ",".join([given] if isinstance(given, str) else given).replace(";", ",").split(",")
    return tuple(word for word in (event_type(part).casefold() for part in listed) if word not in ("", "none"))


@dataclass
class Rules:
    """The reasons for review that no threshold changes.

    Attributes:
        taxonomy: The run's.
        always_review: The event types that need review, in lower case. With none, harm is no reason for review at all.
        wording: That of the model's harmless training reports. Without it, no text is known to be harmless.
        trims: Whether unlikely codes are left out of the suggestions. Otherwise they send their row to review.
        own_phrases: The user's own words for codes, if the model was trained with any.
    """

    taxonomy: Taxonomy
    always_review: Sequence[str]
    wording: HarmlessWording | None = None
    trims: bool = True
    own_phrases: Phrases | None = None

    @classmethod
    def of_run(
        cls, run: Run, taxonomy: Taxonomy, known: Familiarity | None, always_review: str | Sequence[str] = ALWAYS_REVIEW
    ) -> "Rules":
        """Returns the rules for a run, from its summary of its reports and the user's event types."""
        hashes = known.harmless_wording if known else None
        return cls(
            taxonomy,
            _event_words(always_review),
            wording=None if hashes is None else HarmlessWording(hashes.tolist()),
            # Label sets for a recall or for macro-F1 have their unlikely codes on purpose.
            trims=run.metadata.decided_for in (None, BALANCED),
            own_phrases=load_own_phrases(*(one.model_folder for one in run.with_members())),
        )

    @cached_property
    def code_words(self) -> CodeWords:
        return CodeWords(self.taxonomy, self.own_phrases)

    @property
    def checks_harm(self) -> bool:
        """Whether a row must be known to be harmless."""
        return bool(self.always_review)

    def is_serious(self, kind: str) -> bool:
        """By a part of the words, so that "Serious injury" and "Injuries" count too."""
        return any(word.removesuffix("y") in kind.casefold() for word in self.always_review)

    def is_unknown(self, kind: str) -> bool:
        """Tells whether an event type is neither one of FDA's nor named by `always_review`."""
        return not (self.is_serious(kind) or event_types.is_known(kind))

    def suggestion(self, answer: Answer) -> Answer:
        """Returns the part of an answer that is put forward for filing."""
        return fileable.trimmed(answer, self.taxonomy) if self.trims else answer

    def type_reasons(self, kind: str) -> list[Reason]:
        """Returns the reason that an event type gives, if any."""
        if self.is_serious(kind):
            return [Reason(Why.DEATH_TYPE) if "death" in kind.casefold() else Reason(Why.SERIOUS_TYPE, kind.lower())]
        return [Reason(Why.UNKNOWN_TYPE, kind)] if self.is_unknown(kind) else []

    def text_reasons(self, passage: Passage, kind: str = "") -> list[Reason]:
        """Returns the reason that a text gives by itself, if any, for a row whose event type is `kind`."""
        if not passage.text:
            return [Reason(Why.EMPTY)]
        if self.checks_harm and (harm := harm_in(passage)):
            return [Reason(Why.DEATH if harm.kind is Kind.DEATH else Why.HARM, harm.words)]
        if has_nothing_to_code(passage.text, self.code_words.is_term_word):
            return [Reason(Why.NOTHING_TO_CODE)]
        if not self.checks_harm or self.is_serious(kind):
            return []
        if not self.wording:
            return [Reason(Why.NO_HARMLESS_REPORTS)]
        unaccounted = self.wording.unaccounted(passage)
        return [Reason(Why.UNACCOUNTED, *unaccounted)] if unaccounted else []

    def code_reasons(self, suggestion: Answer, kind: str) -> list[Reason]:
        """Returns the reasons that the suggested codes give, for a row whose event type is `kind`."""
        if suggestion.failure:
            return [Reason(Why.NO_ANSWER, suggestion.failure)]
        reasons = fileable.obstacles(suggestion, self.taxonomy)
        # Where the type has said so already, it would be no news that someone was harmed.
        if self.checks_harm and not self.is_serious(kind):
            codes = most_specific(suggestion.labels, self.taxonomy)
            if signs := clinical_signs(codes):
                reasons.append(Reason(Why.SIGN, *signs))
            elif not reasons and not gives_all_clear(kind, codes):
                reasons.append(Reason(Why.NO_ALL_CLEAR))
        if suggestion.uncertainty is None:
            reasons.append(Reason(Why.NO_UNCERTAINTY))
        return reasons
