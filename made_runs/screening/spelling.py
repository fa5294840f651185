"""Mends slips of the keys in the long words for harm."""

from functools import cache, lru_cache

# A word that is one slip of the keys away from one of these is taken for it. None is that near to another word.
_OFTEN_MISSPELLED = """
hospitalized hospitalised hospitalization hospitalisation hemorrhage hemorrhaged hemorrhaging haemorrhage resuscitated
resuscitation unconscious unresponsive ambulance seizure seizures paralyzed paralysed amputated amputation anaphylaxis
anaphylactic overdose transfusion fatality autopsy pneumothorax
"""
OFTEN_MISSPELLED = tuple(_OFTEN_MISSPELLED.split())
_MISSPELLED_LETTERS = (6, 16)


def _without_a_letter(word: str) -> set[str]:
    return {word, *(word[:position] + word[position + 1 :] for position in range(len(word)))}


@cache
def _misspellings() -> dict[str, str]:
    return {variant: word for word in OFTEN_MISSPELLED for variant in _without_a_letter(word)}


@lru_cache(maxsize=1 << 17)
def respelled(word: str) -> str:
    """Mends one missing, added, wrong or swapped letter in a word for harm."""
    if not _MISSPELLED_LETTERS[0] <= len(word) <= _MISSPELLED_LETTERS[1] or word in OFTEN_MISSPELLED:
        return word
    known = _misspellings()
    return min((known[variant] for variant in _without_a_letter(word) if variant in known), default=word)
