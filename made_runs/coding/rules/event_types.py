"""The event types that MADE knows, and the user's own words for them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from made_core.errors import InputError
from made_dataset.readers.record import Record
from made_dataset.readers.sheets.event_type_column import SPELLINGS
from made_dataset.report import EVENT_TYPES, event_type

TypeMapping = str | Sequence[str] | Mapping[str, str]

KNOWN = tuple(dict.fromkeys(EVENT_TYPES.values()))
_LISTED = 50


def is_known(kind: str) -> bool:
    """Tells whether a type is one of FDA's, or a list of those. A blank is no type, and so not an unknown one."""
    parts = re.split(r"\s*(?:[,;/&+]|\band\b)\s*", kind.casefold())
    return all(SPELLINGS.fullmatch(part) for part in parts if part) and (any(parts) or not kind)


def type_mapping(given: TypeMapping) -> dict[str, str]:
    """Checks the user's mapping of event types.

    Args:
        given: A dict from their words to FDA's, or entries such as "Fatal=Death".

    Returns:
        FDA's type for each of their words, which are spelled as a report's `event_type` is.
    """
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        entries = [given] if isinstance(given, str) else given
        pairs = [entry.rpartition("=")[::2] for entry in entries]
    mapping: dict[str, str] = {}
    for word, meaning in pairs:
        own = event_type(word)
        known = event_type(meaning)
        if not own or not known or not is_known(known):
            entry = f"{word}={meaning}" if word else meaning
            raise InputError(
                f"--map-event-type is {entry!r}. Give your word, = and one of {', '.join(KNOWN[:4])}, as in "
                "Fatal=Death."
            )
        if mapping.setdefault(own, known) != known:
            raise InputError(f"--map-event-type makes {own!r} both {mapping[own]} and {known}. Give one of them.")
    return mapping


def map_types(records: Iterable[Record], mapping: Mapping[str, str]) -> None:
    """Gives the reports FDA's types, for the rules and for the model. Their cells keep the user's words."""
    for record in records:
        record.report.event_type = mapping.get(record.report.event_type, record.report.event_type)


def unknown_types_note(kinds: Iterable[str]) -> str:
    """Returns a few sentences that list the reports' unknown types, or "" if there is none."""
    counts = Counter(kinds)
    if not counts:
        return ""
    listed = ", ".join(f"{kind[:60]} ({count:,})" for kind, count in counts.most_common(_LISTED))
    if len(counts) > _LISTED:
        listed += f" and {len(counts) - _LISTED:,} more"
    return (
        f'{listed}. Their rows need review. Say what each means with --map-event-type "YOUR WORD=TYPE", where TYPE is '
        f"{', '.join(KNOWN[:3])} or {KNOWN[3]}."
    )
