"""A model's answer as a coder needs it: codes that can be filed, and how they compare with those already given."""

from collections.abc import Collection, Iterable, Sequence

import msgspec

from made_dataset.taxonomy import Taxonomy
from made_metric import set_jaccard
from made_runs.model import Neighbour

RUNNERS_UP = 3
UNSEEN = "unseen in training"
# Confidences at which a difference from the input's codes is pointed out.
SURE = 0.8
UNLIKELY = 0.02


class Answer(msgspec.Struct):
    """What a model says about one report."""

    labels: list[str] = []  # as the benchmark scores them, with ancestors
    confidences: dict[str, float] = {}  # of those, and of the likeliest others
    uncertainty: float | None = None
    rates_all: bool = False  # so a label of the vocabulary that has no confidence is unlikely
    nearest: list[Neighbour] = []
    failure: str = ""
    unseen: list[str] = []  # the codes among `confidences` that had no training reports


class Code(msgspec.Struct, gc=False):
    """A suggested code, as a coded sheet shows it."""

    code: str
    term: str
    fda_number: int | None
    confidence: float | None
    retired: bool
    unseen: bool = False  # in training: it rests on its term and definition alone
    words: tuple[str, ...] = ()  # the report's clause that speaks for it, if there is one

    def __str__(self) -> str:
        facts = []
        if self.fda_number:
            facts.append(f"FDA {self.fda_number}")
        if self.retired:
            facts.append("retired")
        if self.unseen:
            facts.append(UNSEEN)
        if self.confidence is not None:
            facts.append(f"{self.confidence:.0%}")
        if not facts:
            return f"{self.code} {self.term}"
        return f"{self.code} {self.term} ({', '.join(facts)})"


def _ancestors(codes: Iterable[str], taxonomy: Taxonomy) -> set[str]:
    return set[str]().union(*map(taxonomy.ancestors, codes))


def most_specific(codes: Iterable[str], taxonomy: Taxonomy) -> list[str]:
    """Returns the selectable codes that are no ancestor of another one."""
    selectable = [code for code in dict.fromkeys(codes) if code in taxonomy.selectable]
    above = _ancestors(selectable, taxonomy)
    return [code for code in selectable if code not in above]


def _shown(code: str, answer: Answer, taxonomy: Taxonomy) -> Code:
    term = taxonomy[code]
    return Code(code, term.term, term.fda_number, answer.confidences.get(code), term.retired, code in answer.unseen)


def filed(answer: Answer, annex: str, taxonomy: Taxonomy) -> list[Code]:
    """Returns the predicted codes to file in an annex, the likeliest first."""
    codes = [code for code in most_specific(answer.labels, taxonomy) if code[0] == annex]
    codes.sort(key=lambda code: -answer.confidences.get(code, 0))
    return [_shown(code, answer, taxonomy) for code in codes]


def runners_up(answer: Answer, annex: str, taxonomy: Taxonomy) -> list[Code]:
    """Returns the next likeliest codes of an annex.

    A broad code's confidence includes that of the codes below it. It is ranked by what is left without theirs, which
    is the chance that it is the code to file.
    """
    confidences = {code: value for code, value in answer.confidences.items() if code[:1] == annex}
    own = dict(confidences)
    for code, confidence in confidences.items():
        for parent in {path[-2] for path in taxonomy.paths(code) if len(path) > 1} & own.keys():
            own[parent] -= confidence
    taken = _ancestors(answer.labels, taxonomy).union(answer.labels)
    others = [code for code in own if code in taxonomy.selectable and code not in taken]
    others.sort(key=own.__getitem__, reverse=True)
    return [_shown(code, answer, taxonomy) for code in others[:RUNNERS_UP]]


def agreement(answer: Answer, given: Sequence[str], annexes: Collection[str], taxonomy: Taxonomy) -> float:
    """Returns the benchmark's Jaccard, with ancestors, but only over the annexes that the input is coded in."""
    gold = set(taxonomy.propagate(given))
    predicted = {code for code in answer.labels if code[:1] in annexes or code not in taxonomy}
    return set_jaccard(gold, predicted)


def disagreements(
    answer: Answer, given: Sequence[str], annexes: Collection[str], taxonomy: Taxonomy, vocabulary: Collection[str]
) -> list[str]:
    """Returns a sentence for each code on which the model confidently differs from the `given` ones."""
    gold = set(taxonomy.propagate(given))
    sentences = []
    for annex in sorted(annexes):
        for suggested in filed(answer, annex, taxonomy):
            if suggested.code not in gold and (suggested.confidence or 0) >= SURE:
                sentences.append(f"Would add {suggested}")
    if answer.rates_all:
        for code in given:
            if code in vocabulary and code not in answer.labels and answer.confidences.get(code, 0) < UNLIKELY:
                sentences.append(f"Finds no sign of {code} {taxonomy[code].term}")
    return sentences
