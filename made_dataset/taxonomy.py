"""IMDRF's terminology: the codes of its seven annexes, the words for them, and their hierarchy.

Labels come from Annex A (device problems) and Annex E (clinical signs) alone. The other five are typed and counted.
"""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path

import msgspec

from .label_cells import ANNEXES as ANNEXES
from .label_cells import DEVICE, LABEL_ANNEXES, PATIENT, Entry, MistypedError, read_cell, read_decision
from .report import Report, clean

CODE = re.compile(r"(?:[A-F]\d\d(?:\d\d){0,2}|G\d\d(?:\d{3}(?:\d\d)?)?)")
FORMAT_VERSION = 1
_BRACKET = re.compile(r"[\[({]")
# These say that no problem was found, that too little is known, or that no code fits.
NO_INFORMATION = frozenset({"A24", "A25", "A26", "A27", "E24", "E2401", "E2402", "E2403"})
# Terms that differ between IMDRF's editions. Unlike `renamed_terms.csv`, these are not stored with a release: a new
# row changes no release's digest, and old releases and runs understand it too.
EDITION_TERMS = Path(__file__).with_name("edition_terms.csv")

ByAnnex = Mapping[str, Mapping[str, str]]


@lru_cache(maxsize=1024)  # a label is looked up in one annex after another
def spelling(term: str) -> str:
    """What two spellings share if they differ only in case, or in spacing."""
    return re.sub(r" ?/ ?", "/", clean(unicodedata.normalize("NFKC", term))).casefold()


@cache
def shipped_renamings(table: Path) -> list[tuple[str, str]]:
    """Returns the rows of one of the package's tables of terms: each one's spelling, and its code."""
    with table.open(encoding="utf-8", newline="") as file:
        return [(spelling(row["term"]), row["code"]) for row in csv.DictReader(file)]


def level(code: str) -> int:
    """1 for A04, 2 for A0401 and G02002, 3 for A040104. Labels from outside IMDRF are all on level 1."""
    return (len(code) - 1) // 2 if CODE.fullmatch(code) else 1


class Term(msgspec.Struct, omit_defaults=True):
    """What the terminology says about one code.

    Attributes:
        term: Its name, such as "Break".
        definition: IMDRF's definition.
        paths: Each list of codes from the top of its annex down to the code itself. Some codes have several.
        fda_number: FDA's own number for it, such as 1069.
        selectable: False for a heading, which only groups other codes.
        retired: Whether IMDRF has withdrawn it.
    """

    term: str
    definition: str = ""
    paths: tuple[tuple[str, ...], ...] = ()
    fda_number: int | None = None
    selectable: bool = True
    retired: bool = False


class _StoredTaxonomy(msgspec.Struct, omit_defaults=True):
    format_version: int
    release: str | None
    terms: dict[str, Term]
    aliases: dict[str, dict[str, str]]
    other_annexes: "_StoredTaxonomy | None" = None

    def restored(self) -> "Taxonomy":
        others = self.other_annexes.restored() if self.other_annexes else None
        return Taxonomy(self.terms, self.aliases, self.release, other_annexes=others)


class Taxonomy(Mapping[str, Term]):
    """A mapping from each code to its `Term`.

    One that MADE reads or loads lists the codes of Annexes A and E, which are the ones that can be labels. Its
    `all_annexes` has those of all seven.

    Attributes:
        terms: Each code's term, definition, paths and FDA number.
        aliases: By annex, further spellings and FDA numbers, each with its code.
        release: The year of the terminology's edition, if its files tell.
        uncoded: By annex, the terms of the FDA numbers that have no code.
        other_annexes: The codes of Annexes B, C, D, F and G, if the terminology has them.
    """

    def __init__(
        self,
        terms: Mapping[str, Term],
        aliases: ByAnnex | None = None,
        release: str | None = None,
        uncoded: ByAnnex | None = None,
        other_annexes: "Taxonomy | None" = None,
    ) -> None:
        aliases = {DEVICE: {}, PATIENT: {}, **(aliases or {})}
        self.terms = dict(sorted(terms.items()))
        self.aliases = {annex: dict(sorted(keys.items())) for annex, keys in aliases.items()}
        self.release = release
        self.uncoded = uncoded or {DEVICE: {}, PATIENT: {}}
        self.other_annexes = other_annexes
        self.selectable = frozenset(code for code, term in self.terms.items() if term.selectable)
        self._cells: dict[tuple[str, str], list[Entry]] = {}
        self._ancestors: dict[str, frozenset[str]] = {}

    def __getitem__(self, code: str) -> Term:
        return self.terms[code]

    def __contains__(self, code: object) -> bool:
        return code in self.terms

    def __iter__(self) -> Iterator[str]:
        return iter(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    @cached_property
    def all_annexes(self) -> "Taxonomy":
        """The taxonomy that also lists the codes of `other_annexes`, such as F26 and G02002."""
        if not self.other_annexes:
            return self
        terms = self.other_annexes.terms | self.terms
        return Taxonomy(terms, self.other_annexes.aliases | self.aliases, self.release, self.uncoded)

    @cached_property
    def annexes(self) -> frozenset[str]:
        """The letters of the annexes whose codes it lists."""
        return frozenset(code[:1] for code in self.terms)

    @cached_property
    def _codes(self) -> dict[tuple[str, str], str]:
        """Each code, by its annex and any of its spellings."""
        codes = {(code[0], key): code for key, code in shipped_renamings(EDITION_TERMS) if code in self.terms}
        codes |= {(annex, key): code for annex, keys in self.aliases.items() for key, code in keys.items()}
        # A retired code yields its term to a live one.
        for code, term in sorted(self.terms.items(), key=lambda item: not item[1].retired):
            for key in filter(None, (spelling(term.term), code.casefold(), str(term.fda_number or ""))):
                codes[code[0], key] = code
        # A few terms end in a full stop, which a cell's part loses.
        return {(annex, key[:-1]): code for (annex, key), code in codes.items() if key.endswith(".")} | codes

    def lookup(self, term: str, annex: str) -> str | None:
        """Returns the code for a term, an FDA number or a code. Each annex, such as "A", has its own spellings."""
        if annex not in self.annexes:
            return self.other_annexes.lookup(term, annex) if self.other_annexes else None
        return self._codes.get((annex, spelling(term)))

    def _entries(self, cell: str, annex: str) -> list[Entry]:
        """Far fewer cells occur than reports, so each is read once."""
        if (annex, cell) not in self._cells:
            if code := self.lookup(cell, annex):
                entries = [Entry(cell, (code,))]
            elif ";" in cell and not _BRACKET.search(cell):  # and fewer parts than cells
                entries = [entry for part in cell.split(";") for entry in self._entries(part, annex)]
            else:
                entries = read_cell(cell, self, annex)
            self._cells[annex, cell] = entries
        return self._cells[annex, cell]

    def _unchecked_code(self, text: str) -> str | None:
        """Returns a text that is shaped like a code of an annex which is no label's, and which the files lack."""
        code = text.upper()
        if not CODE.fullmatch(code) or code[0] in LABEL_ANNEXES:
            return None
        return None if code[0] in self.all_annexes.annexes else code

    def assign_all(self, report: Report) -> tuple[list[str], list[str]]:
        """Returns a report's codes of all seven annexes, and its terms that have none; both sorted and distinct."""
        if report.decision:
            try:
                return list(read_decision(*report.decision, self)), []
            except MistypedError:
                return [], [clean(report.decision[0])]
        codes = set()
        unmapped = set()
        for annex, terms in ((DEVICE, report.device_problems), (PATIENT, report.patient_problems)):
            for term in terms:
                # Each of FDA's is one label, whatever commas it has.
                entries = self._entries(term, annex)
                if len(entries) == 1 and (code := entries[0].code):
                    codes.add(code)
                elif term.isdecimal():
                    field = "device" if annex == DEVICE else "patient"
                    unmapped.add(self.uncoded[annex].get(term, f"FDA {field} problem {term}"))
                else:
                    unmapped.add(clean(term))
        for annex, cell in report.problems:
            for entry in self._entries(cell, annex):
                if code := entry.code or self._unchecked_code(entry.text):
                    codes.add(code)
                else:
                    unmapped.add(entry.text)
        return sorted(codes), sorted(unmapped)

    def assign(self, report: Report) -> tuple[list[str], list[str]]:
        """Returns a report's codes of Annexes A and E, and its terms that have no code; both sorted and distinct."""
        codes, unmapped = self.assign_all(report)
        return [code for code in codes if code[0] in LABEL_ANNEXES], unmapped

    def has_fda_numbers(self, annex: str) -> bool:
        """Returns whether any code of this annex can be looked up by FDA's number."""
        return any(key.isdecimal() for own, key in self._codes if own == annex)

    def paths(self, code: str) -> tuple[tuple[str, ...], ...]:
        """Returns each list of codes from a root down to `code`. A code with two parents has two."""
        return (self.terms[code].paths if code in self.terms else ()) or ((code,),)

    def ancestors(self, code: str) -> frozenset[str]:
        """Returns the codes above one, on all of its paths."""
        if code not in self._ancestors:
            self._ancestors[code] = frozenset(ancestor for path in self.paths(code) for ancestor in path[:-1])
        return self._ancestors[code]

    def propagate(self, codes: Iterable[str]) -> list[str]:
        """Returns the codes with everything on their own paths. An ancestor's other paths are not followed."""
        return sorted({ancestor for code in codes for path in self.paths(code) for ancestor in path})

    def with_others(self, other_annexes: "Taxonomy | None") -> "Taxonomy":
        """Returns a copy that has these `other_annexes`."""
        return Taxonomy(self.terms, self.aliases, self.release, self.uncoded, other_annexes)

    def without_definitions(self) -> "Taxonomy":
        """Returns a copy for publishing, since IMDRF's terms of reuse are unconfirmed."""
        terms = {code: msgspec.structs.replace(term, definition="") for code, term in self.terms.items()}
        others = self.other_annexes.without_definitions() if self.other_annexes else None
        return Taxonomy(terms, self.aliases, self.release, other_annexes=others)

    def _stored(self) -> _StoredTaxonomy:
        others = self.other_annexes._stored() if self.other_annexes else None
        return _StoredTaxonomy(FORMAT_VERSION, self.release, self.terms, self.aliases, others)

    def to_json(self) -> dict[str, object]:
        """Returns it in plain values, as a release and a run store it."""
        return msgspec.to_builtins(self._stored())

    @classmethod
    def from_json(cls, content: Mapping[str, object]) -> "Taxonomy":
        """Returns the taxonomy that `to_json` gave."""
        return msgspec.convert(content, _StoredTaxonomy).restored()
