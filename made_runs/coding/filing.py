"""A model's answer as a coder needs it: codes that can be filed, and how they compare with those already given."""

from collections.abc import Collection, Iterable, Sequence

import msgspec

from made_dataset.taxonomy import Taxonomy

from ..model import Neighbour as Neighbour

RUNNERS_UP = 3
SURE, UNLIKELY = 0.8, 0.02  # confidences at which a difference from the input's codes is pointed out


class Answer(msgspec.Struct):
    labels: list[str] = []  # as the benchmark scores them, with ancestors
    confidences: dict[str, float] = {}  # of those, and of the likeliest others
    uncertainty: float | None = None
    rates_all: bool = False  # so a label of the vocabulary that has no confidence is unlikely
    nearest: list[Neighbour] = []
    failure: str = ""


class Code(msgspec.Struct):
    code: str
    term: str
    fda_number: int | None
    confidence: float | None
    retired: bool

    def __str__(self) -> str:
        facts = [f"FDA {self.fda_number}"] * bool(self.fda_number) + ["retired"] * self.retired
        facts += [] if self.confidence is None else [f"{self.confidence:.0%}"]
        return f"{self.code} {self.term}" + f" ({', '.join(facts)})" * bool(facts)


def _above(codes: Iterable[str], taxonomy: Taxonomy) -> set[str]:
    return {ancestor for code in codes for path in taxonomy.paths(code) for ancestor in path[:-1]}


def _selectable(codes: Iterable[str], taxonomy: Taxonomy) -> list[str]:
    return [code for code in dict.fromkeys(codes) if code in taxonomy and taxonomy[code].selectable]


def most_specific(codes: Iterable[str], taxonomy: Taxonomy) -> list[str]:
    """The selectable ones that are above no other."""
    selectable = _selectable(codes, taxonomy)
    above = _above(selectable, taxonomy)
    return [code for code in selectable if code not in above]


def _ranked(codes: Iterable[str], answer: Answer, taxonomy: Taxonomy) -> list[Code]:
    terms = {code: taxonomy[code] for code in sorted(codes, key=lambda code: -answer.confidences.get(code, 0))}
    return [
        Code(code, own.term, own.fda_number, answer.confidences.get(code), own.retired) for code, own in terms.items()
    ]


def filed(answer: Answer, annex: str, taxonomy: Taxonomy) -> list[Code]:
    return _ranked((code for code in most_specific(answer.labels, taxonomy) if code[0] == annex), answer, taxonomy)


def runners_up(answer: Answer, annex: str, taxonomy: Taxonomy) -> list[Code]:
    taken = {*answer.labels, *_above(answer.labels, taxonomy)}
    others = [code for code in _selectable(answer.confidences, taxonomy) if code[0] == annex and code not in taken]
    ranked = _ranked(others, answer, taxonomy)

    def stands_for_a_child(own: Code) -> bool:
        """A broad code that owes nearly all its confidence to one below it would only take that one's place."""
        below = (other for other in ranked if own.code in _above([other.code], taxonomy))
        return any((other.confidence or 0) >= 0.7 * (own.confidence or 0) for other in below)

    chosen: list[Code] = []
    for own in ranked:
        if len(chosen) < RUNNERS_UP and not stands_for_a_child(own):
            chosen.append(own)
    return chosen


def agreement(answer: Answer, given: Sequence[str], annexes: Collection[str], taxonomy: Taxonomy) -> float:
    """The benchmark's Jaccard, with ancestors, but only over the annexes that the input is coded in."""
    gold = set(taxonomy.propagate(given))
    predicted = {code for code in answer.labels if code[:1] in annexes or code not in taxonomy}
    return len(gold & predicted) / len(gold | predicted)


def disagreements(
    answer: Answer, given: Sequence[str], annexes: Collection[str], taxonomy: Taxonomy, vocabulary: Collection[str]
) -> list[str]:
    gold, found = set(taxonomy.propagate(given)), []
    for own in (code for annex in sorted(annexes) for code in filed(answer, annex, taxonomy)):
        if own.code not in gold and (own.confidence or 0) >= SURE:
            found.append(f"Would add {own}")
    for code in given if answer.rates_all else ():
        if code in vocabulary and code not in answer.labels and answer.confidences.get(code, 0) < UNLIKELY:
            found.append(f"Finds no sign of {code} {taxonomy[code].term}")
    return found
