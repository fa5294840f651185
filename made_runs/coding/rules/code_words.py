"""The clause of a report that speaks for a code, and the codes that the report denies. Any kind of model gets both."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, filterfalse

from made_dataset.phrases.book import Phrases, entry_of
from made_dataset.phrases.clauses import split_clauses
from made_dataset.taxonomy import NO_INFORMATION, PATIENT, Taxonomy
from made_runs.screening.harm import denies_harm
from made_runs.screening.passage import Passage, stem

from .opposites import are_opposites, directions

MAX_CLAUSES = 100  # of a report, among which the evidence is looked for
_PHRASE_SHARE = 0.65  # of a phrase's words, which a clause must have
_RARE_SHARE = 0.01  # of the definitions. A word that more of them have tells no code from another.
_RARE_COUNT = 2
_NEAR = 4  # words
_GENERIC_WORDS = """
the and for with from into not non without was were are has had have been being that this which when while during after
before than then its their his her who due may can could would does did any all one two more other such out off per
device devices problem problems unspecified patient patients use used using medical system related event events
associated including include includes issue result results resulting cause caused term code available appropriate
information report reported received description described condition conditions failure unable either also only there
identified appears appear occurred provided additional procedure product performed part found time following
an as at be by do he in is it me my no of on or so to we she him got went came
"""
_GENERIC = frozenset(map(stem, _GENERIC_WORDS.split()))
# A line for each fault of a device, with the everyday words for it. A text can deny a fault: "no leak". To deny a
# function is to report a problem: "no alarm", "no flow".
_FAULTS = """
leak drip dripping dripped seep spill
break broke broken snapped snap
crack split
fracture
burst rupture popped
tear torn tore ripped
hole puncture
bent bend twisted kink
deformation deformed
scratch scratched
corroded corrosion rust rusty
contamination contaminated debris dirt
obstruction occlusion occluded blocked blockage clog clogged
disconnection
detachment detached separation
dislodged dislodgement dislocated
migration
overheating
melted
smoking smoke
fire flame flames
sparking arcing
noise noisy
"""
_SIGNS = """
pain painful sore ache aching
hemorrhage haemorrhage bleeding bled
burn burnt scalded
swelling swollen edema oedema
infection infected
dyspnea breath breathe breathless
vomiting vomited emesis
nausea nauseous
dizziness lightheaded
fall fell
erythema redness
fever febrile
hypotension hypotensive
hypertension hypertensive
thrombosis thrombus clot
"""
_NO_HARM_WORDS = (
    "harm hurt injury injured consequence consequences sequela sequelae effects impact involved involvement"
)
_NEGATIVE_TERM = re.compile(
    r"\b(no|not|without|unable|failure to|difficult|loss of|lack of|impaired|inadequate|decreased|reduced|low)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"n['\u2019]t\b|\b(?:no|not|nobody|never|cannot|without|unable to|fail(?:s|ed|ure)? to)\b")
_NO_SIGNS = "E2403"
# A smell of burning is no burn, and neither is a burnt plug.
_BURNT_THINGS = re.compile(
    r"\bburn(?:ing|t|ed)?(?= (?:smell|odou?r|plastic|rubber|mark|out))|(?<=\bsmell of )burning", re.IGNORECASE
)


def _stems(text: str) -> list[str]:
    return [own for word in re.findall(r"[a-z]{3,}", text.lower()) if (own := stem(word)) not in _GENERIC]


@dataclass(frozen=True)
class _Phrase:
    """One of the phrase book's."""

    stems: frozenset[str]
    is_negative: bool  # as in "would not turn on"

    @classmethod
    def of(cls, text: str) -> "_Phrase":
        stems = {stem(word) for word in Passage(text).words if len(word) > 1} - _GENERIC
        return cls(frozenset(stems), bool(_NEGATION.search(text)))


def _groups(lines: str) -> dict[str, frozenset[str]]:
    groups = [frozenset(map(stem, line.split())) for line in lines.strip().splitlines()]
    return {member: group for group in groups for member in group}


_FAULT_GROUPS = _groups(_FAULTS)
_KEYWORDS = _FAULT_GROUPS | _groups(_SIGNS)


@dataclass(frozen=True)
class _Vocabulary:
    """The stems that go with one code."""

    named: frozenset[str]  # of its term, with their keywords
    defined: frozenset[str]  # the rare ones of its definition
    deniable: frozenset[str]  # a text that has one of these only negated denies the code
    own_side: frozenset[str]  # for High Readings, "high" and the like
    other_side: frozenset[str]  # and "low" and the like
    is_negative: bool  # as in Failure to Charge, which a text says with a negation


class CodeWords:
    """The words of a terminology's codes, with a user's `own_phrases`. `of` matches a report with them."""

    def __init__(self, taxonomy: Taxonomy, own_phrases: Phrases | None = None) -> None:
        self.taxonomy = taxonomy
        self._own_phrases = own_phrases
        self._phrases: dict[str, list[_Phrase]] = {}
        self._vocabularies: dict[str, _Vocabulary] = {}

    @cached_property
    def _definition_counts(self) -> Counter[str]:
        return Counter(own for term in self.taxonomy.values() for own in set(_stems(f"{term.term} {term.definition}")))

    @cached_property
    def deniable_by(self) -> dict[str, set[str]]:
        """For a stem, the codes that a report may deny by negating it, or by saying it of their subject."""
        codes = defaultdict(set)
        for code in self.taxonomy:
            for own in self.vocabulary(code).deniable | self.vocabulary(code).other_side:
                codes[own].add(code)
        return dict(codes)

    def is_term_word(self, word: str) -> bool:
        """Tells whether any term, keyword or definition has a form of this word."""
        return stem(word) in _KEYWORDS or stem(word) in self._definition_counts

    def phrases(self, code: str) -> list[_Phrase]:
        """Returns the everyday phrases for a code."""
        if code not in self._phrases:
            found = map(_Phrase.of, entry_of(code, self._own_phrases).phrases)
            self._phrases[code] = [phrase for phrase in found if phrase.stems]
        return self._phrases[code]

    def vocabulary(self, code: str) -> _Vocabulary:
        """Returns the stems that go with a code."""
        if code not in self._vocabularies:
            self._vocabularies[code] = self._vocabulary(code)
        return self._vocabularies[code]

    def _vocabulary(self, code: str) -> _Vocabulary:
        term = self.taxonomy[code]
        # Over-Sensing is mostly written as one word.
        joined = " ".join(re.findall(r"\w+-\w+", term.term)).replace("-", "")
        own = _stems(f"{term.term} {joined}")
        is_negative = bool(_NEGATIVE_TERM.search(term.term))
        if is_negative or code in NO_INFORMATION or term.term.endswith("Problem"):
            heads = []
        elif code[0] == PATIENT:
            # The last word of each of its names: "no infection" denies Wound Infection, and "no wound" does not.
            heads = [name[-1] for name in map(_stems, term.term.replace("(s)", "").split("/")) if name]
        else:
            heads = [word for word in own if word in _FAULT_GROUPS]
        if code == _NO_SIGNS:
            own += _stems(_NO_HARM_WORDS)
        own_side, other_side = directions(term.term)
        if other_side and not any(are_opposites(term.term, other.term) for other in self.taxonomy.values()):
            other_side = ()
        limit = max(_RARE_SHARE * len(self.taxonomy), _RARE_COUNT)
        return _Vocabulary(
            named=frozenset(keyword for word in own for keyword in _KEYWORDS.get(word, [word])),
            defined=frozenset(word for word in _stems(term.definition) if self._definition_counts[word] <= limit),
            deniable=frozenset(keyword for word in heads for keyword in _KEYWORDS.get(word, [word])),
            own_side=frozenset(map(stem, own_side)),
            other_side=frozenset(map(stem, other_side)),
            is_negative=is_negative,
        )

    def of(self, passage: Passage) -> "ReportWords":
        """Returns a report's words, to be matched with codes."""
        return ReportWords(self, passage)


def _without_burnt_things(passage: Passage) -> Passage:
    return Passage(_BURNT_THINGS.sub("", passage.text)) if "burn" in passage.text else passage


class _Clause:
    """One clause of a report."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._passage = _without_burnt_things(Passage(text))
        self._stems = list(map(stem, self._passage.words))
        self.present = frozenset(self._stems)
        self.has_negation = bool(_NEGATION.search(text))

    @cached_property
    def affirmed(self) -> frozenset[str]:
        """The stems that it has other than negated."""
        return frozenset(own for position, own in enumerate(self._stems) if not self._passage.is_negated(position))

    def has(self, stems: frozenset[str], *, may_be_negated: bool) -> int:
        """Counts those of `stems` that it has."""
        shared = stems & self.present
        return len(shared if may_be_negated or not shared else shared & self.affirmed)

    def words_of(self, phrase: _Phrase) -> int:
        """Counts the words that it has of a phrase, if it has most of them and says them in the same sense."""
        needed = _PHRASE_SHARE * len(phrase.stems)
        if len(phrase.stems & self.present) < needed or (phrase.is_negative and not self.has_negation):
            return 0
        count = self.has(phrase.stems, may_be_negated=phrase.is_negative)
        return count if count >= needed else 0


class ReportWords:
    """One report, as evidence for or against codes."""

    def __init__(self, codes: CodeWords, passage: Passage) -> None:
        self._codes = codes
        self._clauses = list(map(_Clause, split_clauses(passage.text, MAX_CLAUSES)))
        passage = self._passage = _without_burnt_things(passage)
        self._stems = list(map(stem, passage.words))
        self._present = set(self._stems)
        self._places: dict[str, list[int]] = {}
        self._affirmed_places: dict[str, list[int]] = {}
        by_stem = codes.deniable_by
        # The few codes that the report may deny by their words, of the many that a model gives a confidence.
        self._suspects = set[str]().union(*map(by_stem.__getitem__, by_stem.keys() & self._present))
        self._denies_harm = denies_harm(passage)

    def _positions(self, own: str) -> list[int]:
        if own not in self._places:
            positions = self._places[own] = []
            for _ in range(self._stems.count(own)):
                positions.append(self._stems.index(own, positions[-1] + 1 if positions else 0))
        return self._places[own]

    def _affirmed_positions(self, own: str) -> list[int]:
        if own not in self._affirmed_places:
            self._affirmed_places[own] = list(filterfalse(self._passage.is_negated, self._positions(own)))
        return self._affirmed_places[own]

    def _mentions(self, stems: frozenset[str]) -> list[int]:
        return sorted(chain.from_iterable(map(self._positions, stems & self._present)))

    def _affirmed(self, stems: frozenset[str]) -> list[int]:
        return sorted(chain.from_iterable(map(self._affirmed_positions, stems & self._present)))

    def _affirms(self, stems: frozenset[str]) -> bool:
        return any(map(self._affirmed_positions, stems & self._present))

    def _says_the_opposite(self, vocabulary: _Vocabulary) -> bool:
        """As "the readings were too high" does of Low Readings."""
        if self._mentions(vocabulary.own_side):
            return False
        subjects = self._mentions(vocabulary.named - vocabulary.own_side)
        sides = self._affirmed(vocabulary.other_side)
        return any(abs(subject - side) <= _NEAR for subject in subjects for side in sides)

    def denies(self, code: str) -> bool:
        """Tells whether the report only negates a code, says its opposite, or denies harm and shows no such sign."""
        if code not in self._suspects and not (self._denies_harm and code[0] == PATIENT):
            return False
        vocabulary = self._codes.vocabulary(code)
        if vocabulary.other_side and self._says_the_opposite(vocabulary):
            return True
        if not vocabulary.deniable or self._affirms(vocabulary.named):
            return False
        if not self._present.isdisjoint(vocabulary.deniable):
            return True
        return code[0] == PATIENT and self._denies_harm and not self._affirms(vocabulary.defined)

    def behind(self, code: str) -> tuple[str, ...]:
        """Returns the clause that best matches a code's term, phrases or definition, or nothing if none does."""
        if code in NO_INFORMATION and code != _NO_SIGNS:
            return ()  # what speaks for these is what the report lacks
        vocabulary = self._codes.vocabulary(code)
        phrases = [
            phrase
            for phrase in self._codes.phrases(code)
            if len(phrase.stems & self._present) >= _PHRASE_SHARE * len(phrase.stems)
        ]
        named = vocabulary.named & self._present
        defined = vocabulary.defined & self._present
        telling = named.union(defined, *(phrase.stems for phrase in phrases))

        def support(clause: _Clause) -> float:
            if telling.isdisjoint(clause.present):
                return 0
            of_phrase = max(map(clause.words_of, phrases), default=0)
            if code == _NO_SIGNS:
                return of_phrase + len(named & clause.present - clause.affirmed)
            of_term = clause.has(named, may_be_negated=vocabulary.is_negative)
            of_definition = clause.has(defined, may_be_negated=vocabulary.is_negative)
            # One word of a definition is mostly there by chance.
            return of_term + of_phrase + (0.5 if of_definition > 1 else 0)

        supports = list(map(support, self._clauses))
        if not any(supports):
            return ()
        return (self._clauses[supports.index(max(supports))].text,)
