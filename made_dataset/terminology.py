"""Finds the terminology, which the project may not ship, and merges its files into one `Taxonomy`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, cache_folder
from made_core.progress import log

from .fetching.workbook import CACHED_NAME, FDA_ANNEXES_URL, download_terminology
from .parsing.sources import Source, find_files, sources_of
from .readers.terminology_files import Edition, NotTerminologyError, read_edition
from .taxonomy import DEVICE, LABEL_ANNEXES, PATIENT, Taxonomy, Term, shipped_renamings, spelling

RENAMED_TERMS = Path(__file__).with_name("renamed_terms.csv")


def _annex_of(dictionary: Edition, taxonomy: Taxonomy) -> str:
    """A dictionary does not say which field it serves, and ten numbers are in both. Its terms tell."""
    if len(annexes := {code[0] for code in dictionary.terms}) == 1:
        return annexes.pop()
    terms = dictionary.numbered.values()
    return max((DEVICE, PATIENT), key=lambda annex: sum(bool(taxonomy.lookup(term, annex)) for term in terms))


def _precedence(edition: Edition) -> tuple[int, bool, bool, bytes]:
    """Within a year, a file with paths wins, and then FDA's, which has its numbers."""
    terms = (edition.terms or edition.other_terms).values()
    content = msgspec.json.encode([edition.terms, edition.renamed, edition.numbered, edition.other_terms])
    return edition.year, any(t.paths for t in terms), any(t.fda_number for t in terms), content


class _Merged:
    """The terms and spellings of some annexes, as one edition after another adds to them."""

    def __init__(self, editions: Iterable[Mapping[str, Term]]) -> None:
        self.terms: dict[str, Term] = {}
        self.aliases: dict[str, dict[str, str]] = defaultdict(dict)
        for code, term in (entry for edition in editions for entry in edition.items()):
            old = self.terms.get(code, term)
            self.aliases[code[0]][spelling(term.term)] = code
            self.terms[code] = msgspec.structs.replace(
                term,
                definition=term.definition or old.definition,
                paths=term.paths or old.paths,
                fda_number=term.fda_number or old.fda_number,
            )

    def add_dictionaries(self, editions: Iterable[Edition]) -> dict[str, dict[str, str]]:
        """Adds FDA's numbers and their spellings. Returns, by annex, the terms of the numbers that have no code."""
        known = Taxonomy(self.terms, self.aliases)
        uncoded: dict[str, dict[str, str]] = {DEVICE: {}, PATIENT: {}}
        for edition in (edition for edition in editions if edition.numbered and self.terms):
            annex = _annex_of(edition, known)
            for number, term in edition.numbered.items():
                if code := known.lookup(str(number), annex) or known.lookup(term, annex):
                    self.aliases[annex].setdefault(spelling(term), code)
                    self.aliases[annex].setdefault(str(number), code)
                else:
                    uncoded[annex][str(number)] = term
        return uncoded

    def further_spellings(self) -> dict[str, dict[str, str]]:
        """Returns the aliases, without those that are their codes' own terms."""
        return {
            annex: {key: code for key, code in keys.items() if key != spelling(self.terms[code].term)}
            for annex, keys in sorted(self.aliases.items())
        }


def merge(editions: Iterable[Edition]) -> Taxonomy:
    """The newest edition wins; the others add codes, spellings and FDA numbers. The files' order does not matter."""
    ordered = sorted(editions, key=_precedence)
    labels = _Merged(edition.terms for edition in ordered)
    others = _Merged(edition.other_terms for edition in ordered)
    for term, code in shipped_renamings(RENAMED_TERMS):
        if code in labels.terms:
            labels.aliases[code[0]].setdefault(spelling(term), code)
    for edition in ordered:
        for term, code in edition.renamed:
            merged = labels if code[0] in LABEL_ANNEXES else others
            if code not in merged.terms:
                raise InputError(f"{edition.name}: {term!r} maps to {code}, which the terminology lacks. Fix that row.")
            merged.aliases[code[0]][spelling(term)] = code
    uncoded = labels.add_dictionaries(ordered)
    year = max((edition.year for edition in ordered if edition.bears_on_labels), default=0)
    other_annexes = Taxonomy(others.terms, others.further_spellings()) if others.terms else None
    return Taxonomy(labels.terms, labels.further_spellings(), str(year) if year else None, uncoded, other_annexes)


def read_terminology(*paths: StrPath) -> Taxonomy:
    """Reads IMDRF's terminology.

    Args:
        *paths: Files or folders: FDA's or IMDRF's workbook, IMDRF's JSON, NCI's list, FDA's dictionaries, or a table
            with the columns `term` and `code`. Of several, the newest wins, and the others add spellings.

    Returns:
        The codes of Annexes A and E. Its `all_annexes` has those of all seven.
    """
    return merge(read_editions(paths).values())


def read_editions(paths: Iterable[StrPath]) -> dict[Source, Edition]:
    editions = {}
    for given in paths:
        for source in (source for path in find_files([given]) for source in sources_of(path)):
            try:
                editions[source] = read_edition(source)
            except NotTerminologyError:
                if not Path(given).is_dir():
                    raise
                log.warning(f"Skipped {source.name}, which holds no terms.")
    return editions


def find_terminology(
    given: Sequence[StrPath] = (), among_inputs: Sequence[Source] = (), *, download: bool = True
) -> dict[Source, Edition]:
    """The annexes from `given`, else MADE_TERMINOLOGY, else the input folder, else the cache, else a download.

    Tables of renamed terms and FDA's dictionaries extend the annexes, wherever they are found.
    """

    def has_paths(edition: Edition) -> bool:
        return any(term.paths for term in edition.terms.values())

    editions = read_editions(given)
    is_settled = any(edition.terms for edition in editions.values())
    if not is_settled:
        editions |= read_editions(filter(None, os.environ.get("MADE_TERMINOLOGY", "").split(os.pathsep)))
    has_annexes = any(map(has_paths, editions.values()))
    for source in among_inputs:
        if not (has_paths(edition := read_edition(source)) and has_annexes):
            editions[source] = edition
    cached = cache_folder() / CACHED_NAME
    if not (is_settled or any(map(has_paths, editions.values()))) and (download or cached.exists()):
        editions |= read_editions([cached if cached.exists() else download_terminology()])
    return editions


def with_hierarchy(editions: dict[Source, Edition]) -> Taxonomy:
    """The codes whose paths are known, for paths are never guessed from a code's digits."""
    merged = merge(editions.values())
    terms = {code: term for code, term in merged.items() if term.paths}
    if not terms:
        raise InputError(
            f"{', '.join(source.name for source in editions)}: there is no hierarchy (CodeHierarchy), so labels "
            f"cannot be propagated. Add FDA's annex workbook with --terminology; it is at {FDA_ANNEXES_URL}"
        )
    for annex in sorted({DEVICE, PATIENT} - {code[0] for code in terms}):
        log.warning(f"The terminology has no hierarchy for Annex {annex}, so none of its terms gets a code.")
    aliases = {annex: {k: code for k, code in keys.items() if code in terms} for annex, keys in merged.aliases.items()}
    return Taxonomy(terms, aliases, merged.release, merged.uncoded, merged.other_annexes)


def with_other_annexes(taxonomy: Taxonomy, given: Sequence[StrPath] = ()) -> Taxonomy:
    """Adds Annexes B, C, D, F and G to a stored taxonomy that lacks them, if they are at hand without a download."""
    if taxonomy.all_annexes.annexes - set(LABEL_ANNEXES):
        return taxonomy
    editions = find_terminology(given, download=False).values()
    if not any(edition.other_terms for edition in editions):
        return taxonomy
    return taxonomy.with_others(merge(editions).other_annexes)
