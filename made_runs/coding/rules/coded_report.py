"""A row of the input, once the model and the rules have seen it."""

from dataclasses import dataclass, field

from made_dataset.readers.record import Record
from made_dataset.reviews.decision import Status
from made_dataset.reviews.row_record import joined_text
from made_dataset.taxonomy import DEVICE, NO_INFORMATION, PATIENT

from .filing import Answer, Code
from .reasons import Reason, Why

SUGGESTED_ANNEXES = (DEVICE, PATIENT)


@dataclass(slots=True)
class CodedReport:
    """A row of the input, with the model's codes and any reasons to review it.

    Attributes:
        record: The row, with its cells and its report.
        answer: All that the model said about it.
        codes: The suggested codes of Annex "A" and of Annex "E", the likeliest first.
        runners_up: The next likeliest codes of each annex.
        reasons: Why it needs review, the most urgent first. An accepted row has none.
        input_codes: The codes that the row had already.
        unknown_terms: The row's own terms that have no code.
        agreement: The Jaccard of the suggestions with the row's own codes, if it has any.
        disagreements: A sentence for each code on which the model confidently differs from the row.
        audit: Whether it is accepted, and was drawn for people to check all the same.
        trained_on: Whether its text is that of a training report.
    """

    record: Record
    answer: Answer
    codes: dict[str, list[Code]]
    runners_up: dict[str, list[Code]]
    reasons: list[Reason]
    input_codes: list[str] = field(default_factory=list)
    unknown_terms: list[str] = field(default_factory=list)
    agreement: float | None = None
    disagreements: list[str] = field(default_factory=list)
    audit: bool = False
    trained_on: bool = False

    @property
    def needs_review(self) -> bool:
        """Whether a person should check it."""
        return bool(self.reasons)

    @property
    def passes_without_own_codes(self) -> bool:
        """Whether it would be accepted if it came without codes. Only such rows show how good the accepted ones are."""
        return all(reason.kind in (Why.OWN_CODES, Why.OWN_CODES_LEARNED) for reason in self.reasons)

    @property
    def says_nothing(self) -> bool:
        """Whether all its codes only say that nothing was found or is known."""
        return bool(self.suggested) and all(code.code in NO_INFORMATION for code in self.suggested)

    @property
    def status(self) -> Status:
        """How the row came to be checked, or not, as the log of decisions says it."""
        if self.needs_review:
            return "queued"
        return "audited" if self.audit else "accepted"

    @property
    def suggested(self) -> list[Code]:
        """The codes of both annexes."""
        return [*self.codes[DEVICE], *self.codes[PATIENT]]

    @property
    def given(self) -> list[str]:
        """The row's own codes, and then its terms that have none."""
        return [*self.input_codes, *(f"{term} [no code]" for term in self.unknown_terms)]

    @property
    def text(self) -> str:
        """The description that the model was given, in its own case."""
        return joined_text(self.record.report.description_blocks)
