"""The reasons for which a row needs review."""

from collections.abc import Iterable, Sequence
from enum import Enum

_QUOTED = 6  # details of one reason
_QUOTE_LENGTH = 80  # characters


class Why(Enum):
    """The kinds of reason, the most urgent first. Each has its sentence, with a place for any details."""

    DEATH_TYPE = "Event type: death"
    DEATH = "The text describes a death: {quotes}"
    SERIOUS_TYPE = "Event type: {}"
    HARM = "The text describes serious harm: {quotes}"
    HARM_IN_A_CELL = "Another cell of the row names harm: {quotes}"
    UNKNOWN_TYPE = "Unknown event type: {quotes}"
    NO_TYPE = "No event type"
    SIGN = "The model suggests a clinical sign: {details}"
    UNACCOUNTED = "Not known to be harmless: {quotes}"
    NO_ALL_CLEAR = "Nothing says that nobody was harmed"
    NO_HARMLESS_REPORTS = "The model knows no harmless reports"
    EMPTY = "Empty text"
    NOTHING_TO_CODE = "Nothing to code in the text"
    UNFAMILIAR = "Unlike any training report"
    NO_ANSWER = "No answer from the model: {}"
    NO_CODE = "No code that can be filed"
    EMPTY_ANNEX = "No code in Annex {}"
    ONLY_CATEGORY = "Only a category in Annex {}"
    RETIRED = "{} is retired"
    CONTRADICTION = "Codes that contradict each other in Annex {}"
    OPPOSITES = "Codes that are opposites: {details}"
    UNLIKELY = "An unlikely code in Annex {}"
    NOT_A_CODE = "The model also wrote what is no code: {quotes}"
    DENIED = "The text denies a code that the model gave: {details}"
    OWN_CODES = "The row's own codes differ: {details}"
    OWN_CODES_LEARNED = "The model learned this row's codes, and so cannot check them"
    NO_UNCERTAINTY = "The model gave no uncertainty"
    OTHER_DEVICE = "The model was not tested on this kind of device"
    OTHER_SHEET = "The model was not tested on sheets like this one"
    UNCHECKED = "It is not known which reports the model was tested on"
    NO_THRESHOLD = "The model has not proved accurate enough"
    UNCERTAIN = "Uncertain"


_RANKS = {kind: rank for rank, kind in enumerate(Why)}
_QUOTES_THE_TEXT = (Why.DEATH, Why.HARM, Why.UNACCOUNTED)


def _listed(details: Sequence[str]) -> str:
    more = f" and {len(details) - _QUOTED:,} more" if len(details) > _QUOTED else ""
    return ", ".join(details[:_QUOTED]) + more


class Reason(str):
    """Why a row needs review. As a string it is the sentence that a coded sheet shows.

    Attributes:
        kind: What a program should go by, since sentences may be reworded.
        details: The row's own words or codes that the reason is about.
    """

    kind: Why
    details: tuple[str, ...]

    def __new__(cls, kind: Why, *details: str) -> "Reason":
        quotes = [f'"{detail[:_QUOTE_LENGTH]}"' for detail in details]
        reason = super().__new__(cls, kind.value.format(*details, details=_listed(details), quotes=_listed(quotes)))
        reason.kind = kind
        reason.details = details
        return reason

    def __reduce__(self) -> tuple[type["Reason"], tuple[Why | str, ...]]:
        return Reason, (self.kind, *self.details)

    @property
    def heading(self) -> str:
        """The sentence without a list of the row's own words or codes, so that reasons can be counted."""
        start, _, end = self.kind.value.partition(": ")
        return start if end in ("{quotes}", "{details}") else str(self)


def by_urgency(reasons: Iterable[Reason]) -> list[Reason]:
    """Returns the reasons, the most urgent first."""
    return sorted(reasons, key=lambda reason: _RANKS[reason.kind])


def urgency(reasons: Iterable[Reason]) -> int:
    """Ranks a row for the queue by its most urgent reason, from 0."""
    return min((_RANKS[reason.kind] for reason in reasons), default=len(_RANKS))


def tells_of_harm(reasons: Iterable[Reason]) -> bool:
    """Tells whether a row's event type or its text says that someone died or was seriously harmed."""
    return urgency(reasons) <= _RANKS[Why.HARM]


def alarming_words(reasons: Iterable[Reason]) -> list[str]:
    """Returns the words of the text that tell of harm or are not known to be harmless."""
    return [words for reason in reasons if reason.kind in _QUOTES_THE_TEXT for words in reason.details]
