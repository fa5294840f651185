"""Makes a model's labels a set that can be filed, and says what still stands in the way.

A benchmark rewards a guess at a rare code, and does not mind two codes that contradict each other. A filed report must
have neither.
"""

from collections.abc import Callable, Collection, Iterable
from itertools import chain, combinations

import msgspec

from made_dataset.taxonomy import DEVICE, PATIENT, Taxonomy

from .filing import Answer, most_specific
from .opposites import are_opposites
from .reasons import Reason, Why

MIN_CONFIDENCE = 0.3
LIKELY = 0.5
# Each says that its annex has no problem, or none that is known, and so stands alone in it.
EXCLUSIVE = frozenset({"A24", "A25", "A26", "E2401", "E2403"})


def _is_below(answer: Answer, code: str, confidence: float) -> bool:
    return answer.confidences.get(code, 1) < confidence


def _with_codes(answer: Answer, codes: Iterable[str], taxonomy: Taxonomy) -> Answer:
    """Returns the answer with only these codes and their ancestors. What cannot be filed at all stays, to be told."""
    kept = set(taxonomy.propagate(codes))
    coded_annexes = {code[0] for code in most_specific(answer.labels, taxonomy)}
    labels = [code for code in answer.labels if code in kept or code not in taxonomy or code[0] not in coded_annexes]
    # A decision or a fusion may have dropped the ancestors of a code that is unseen in training.
    return msgspec.structs.replace(answer, labels=[*labels, *sorted(kept.difference(labels))])


def without_denied(answer: Answer, is_denied: Callable[[str], bool], taxonomy: Taxonomy) -> Answer:
    """Returns the answer without the codes that the report denies, and without ancestors that only they had."""
    denied = set(filter(is_denied, filter(taxonomy.terms.__contains__, chain(answer.labels, answer.confidences))))
    if not denied:
        return answer
    codes = most_specific(answer.labels, taxonomy)
    if denied.intersection(codes):
        answer = _with_codes(answer, set(codes) - denied, taxonomy)
    confidences = {
        code: value for code, value in answer.confidences.items() if code in answer.labels or code not in denied
    }
    return msgspec.structs.replace(answer, confidences=confidences)


def _settled(answer: Answer, codes: Collection[str]) -> Collection[str]:
    """Settles a contradiction among the codes of one annex for the likelier side, but never drops a likely problem."""
    if not EXCLUSIVE.intersection(codes) or any(code not in answer.confidences for code in codes):
        return codes
    problems = [code for code in codes if code not in EXCLUSIVE]
    best = max(codes, key=answer.confidences.__getitem__)
    if best in problems or not all(_is_below(answer, code, LIKELY) for code in problems):
        return problems
    return [best]


def trimmed(answer: Answer, taxonomy: Taxonomy) -> Answer:
    """Returns the answer without its unlikely codes, and without one side of a contradiction.

    An unlikely code gives way to its parent, if that is likely enough. An annex with only unlikely codes keeps them,
    for a person to judge. The codes that go become runners-up.
    """
    suggested = most_specific(answer.labels, taxonomy)
    plausible = most_specific((code for code in answer.labels if not _is_below(answer, code, MIN_CONFIDENCE)), taxonomy)
    kept: list[str] = []
    for annex in {code[0] for code in suggested}:
        codes = [code for code in plausible if code[0] == annex] or [code for code in suggested if code[0] == annex]
        kept += _settled(answer, codes)
    return _with_codes(answer, kept, taxonomy)


def obstacles(answer: Answer, taxonomy: Taxonomy) -> list[Reason]:
    """Returns why the answer's codes cannot be filed as they are."""
    codes = most_specific(answer.labels, taxonomy)
    if not codes:
        return [Reason(Why.NO_CODE)]
    reasons = [Reason(Why.RETIRED, code) for code in codes if taxonomy[code].retired]
    for annex in (DEVICE, PATIENT):
        of_annex = [code for code in codes if code[0] == annex]
        if not of_annex:
            has_category = any(code[0] == annex for code in answer.labels if code in taxonomy)
            reasons.append(Reason(Why.ONLY_CATEGORY if has_category else Why.EMPTY_ANNEX, annex))
        if len(of_annex) > 1 and EXCLUSIVE.intersection(of_annex):
            reasons.append(Reason(Why.CONTRADICTION, annex))
        if any(_is_below(answer, code, MIN_CONFIDENCE) for code in of_annex):
            reasons.append(Reason(Why.UNLIKELY, annex))
        for first, second in combinations(sorted(of_annex), 2):
            if are_opposites(taxonomy[first].term, taxonomy[second].term):
                reasons.append(Reason(Why.OPPOSITES, first, second))
    if unknown := [code for code in answer.labels if code not in taxonomy]:
        reasons.append(Reason(Why.NOT_A_CODE, unknown[0][:30]))
    return reasons
