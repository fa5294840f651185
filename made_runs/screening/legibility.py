"""Whether a model that learned from English reports can read a text at all."""

import re
from collections.abc import Callable

import pycld2

from .passage import Passage

ANOTHER = "another language"

_SHORT = 12  # words. A longer text is left to the check for unfamiliar ones.
_FEW_WORDS = 60  # characters
_LONG = 1_000  # characters
_MIXED_PERCENT = 25
_FILE_OR_LINK = re.compile(r"\S+\.(pdf|docx?|xlsx?|msg|eml|jpe?g|png|txt|zip)\b|https?://\S+|\S+@\S+", re.IGNORECASE)
# These point elsewhere, or hold a place. None says what happened.
_EMPTY_WORDS = """
a an the and or of to in on at by for from with as per is are was were be been has have will not no none nothing yet
this that it its we i our their all any more further other additional same full only see seen refer reference ref
please pls cf attached attach attachment attachments enclosed enclosure appendix annex above below previous prior next
earlier original separate related linked link email mail letter fax form file folder document documents doc scan photo
photos picture pictures image video note notes comment comments log sheet row line item page section field report
reported reports complaint case ticket record entry number id call called caller phone voicemail customer cust client
detail details description information info narrative text summary event issue problem incident data available
provided given received sent send known unknown unk unspecified na nil null nan tbd tbc tba pending awaiting waiting
follow following up later soon update updated duplicate dup ditto copy test testing sample dummy placeholder
applicable determined confirmed investigation under review requested xxx misc
"""
_EMPTY = frozenset(_EMPTY_WORDS.split())


def _detected(text: str, **hint: str) -> str | None:
    # The detector refuses control characters, and takes serial numbers for words.
    letters = re.sub(r"[^\w']+|[\d_]+", " ", text) if text.isascii() else "".join(map(_printable, text))
    _, _, languages = pycld2.detect(letters, isPlainText=True, bestEffort=True, **hint)
    others = (name for name, code, percent, _ in languages if code not in ("en", "un") and percent >= _MIXED_PERCENT)
    return next(others, None)


def other_language(text: str, is_term_word: Callable[[str], bool]) -> str | None:
    """Names the language of a text, if a quarter or more of it is not English.

    Args:
        text: A report's description, in lower case.
        is_term_word: Tells the terminology's words, which show that a text of a few words is English.

    Returns:
        A name such as "German", `ANOTHER` for a text that is too short to name its language, or None for English.
    """
    if name := _detected(text, hintLanguage="en"):
        return re.sub("^X_|T$(?<=[a-z]T)", "", name).replace("_", " ").title()
    # A few words never outweigh the hint. Without it, though, the detector takes shorthand for some rare language.
    if len(text) > _FEW_WORDS:
        return None
    words = [word for word in Passage(text).words if word.isalpha() and not word.startswith("patient")]
    if any(word in _EMPTY or is_term_word(word) for word in words):
        return None
    return ANOTHER if words and _detected(text) else None


def _printable(character: str) -> str:
    return character if character.isprintable() else " "


def has_nothing_to_code(text: str, is_term_word: Callable[[str], bool]) -> bool:
    """Tells whether a text only points elsewhere or holds a place, as "see attached" and "n/a" do.

    Args:
        text: A report's description.
        is_term_word: Tells the terminology's words. A short text needs one, or a sentence of its own words.
    """
    if len(text) > _LONG:
        return False
    words = [word for word in Passage(_FILE_OR_LINK.sub(" ", text)).words if word.isalpha() and len(word) > 1]
    own = [word for word in words if word not in _EMPTY]
    if not own or own in (["blank"], ["empty"]):
        return True
    is_mostly_empty = len(own) == 1 or 2 * len(own) <= len(words)
    return len(words) <= _SHORT and is_mostly_empty and not any(map(is_term_word, own))
