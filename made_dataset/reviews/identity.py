"""What makes a report the same one in a coded sheet, in the log of decisions and in a build.

It is its id, if it has one, and a digest of its text as it was coded. The digest travels in `made_record` and then in
the log, so the text itself may be redacted, cut or garbled on the way.
"""

import re
from datetime import date
from typing import NamedTuple

from xxhash import xxh3_64_intdigest, xxh32_intdigest

from ..report import Report, clean

SHORT = 8  # characters of a digest, which are all that a `made_record` of version 1 has
_LONG = 30_000  # characters, of which a text that Excel cut has more
_WORD = re.compile(r"[^\W\d]+")
_SHARED_WORDS = 0.7  # of the shorter text's


def hashes_of(description: bytes) -> tuple[int, int]:
    """Returns the two hashes that `digest_from` joins, of an encoded `Report.description`."""
    return xxh32_intdigest(description), xxh3_64_intdigest(description)


def digest_from(short_hash: int, long_hash: int) -> str:
    """Returns a text's digest from its two hashes."""
    return f"{short_hash:08x}{long_hash >> 32:08x}"


def text_digest(text: str) -> str:
    """Returns the digest of a report's description, whatever its case and spacing."""
    return digest_from(*hashes_of(Report(0, description_blocks=[text]).description().encode()))


def is_same_digest(first: str, second: str) -> bool:
    """Returns whether two digests, of which one may be short, are of one text."""
    return first.startswith(second) or second.startswith(first)


class Likeness(NamedTuple):
    """What is left to know a report by where its text was changed and no digest was kept."""

    name: str  # its id, in lower case
    received: date | None
    origin: str  # the file and row that it was read from
    text: str

    def is_edit_of(self, other: "Likeness") -> bool:
        """Returns whether the id, the date and the origin agree, or two of them and most of the words.

        A text that was cut is known by its beginning.
        """
        known = [(own, others) for own, others in zip(self[:2], other[:2], strict=True) if own and others]
        if any(own != others for own, others in known):
            return False
        agreeing = len(known) + bool(self.origin and self.origin == other.origin)
        own_text, other_text = (clean(text).lower() for text in (self.text, other.text))
        if agreeing == 3 or (len(own_text) > _LONG and own_text[:_LONG] == other_text[:_LONG]):
            return True
        if agreeing < 2:
            return False
        words, other_words = (set(_WORD.findall(text)) for text in (own_text, other_text))
        return len(words & other_words) >= _SHARED_WORDS * max(min(len(words), len(other_words)), 1)
