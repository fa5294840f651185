"""Finds the terminology, which the project may not ship, and merges its files into one `Taxonomy`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from .errors import InputError
from .files import StrPath, cache_folder, replacing
from .progress import log
from .readers.sources import Source, find_files, sources_of
from .readers.terminology_files import Edition, NotTerminologyError, read_edition
from .taxonomy import DEVICE, PATIENT, Taxonomy, Term, spelling

FDA_ANNEXES_URL = "https://www.fda.gov/media/192166/download?attachment"
CACHED_NAME = "fda-annexes.xlsx"
RENAMED_TERMS = Path(__file__).with_name("renamed_terms.csv")


def _annex_of(dictionary: Edition, taxonomy: Taxonomy) -> str:
    """A dictionary does not say which field it serves, and ten numbers are in both. Its terms tell."""
    terms = dictionary.numbered.values()
    return max((DEVICE, PATIENT), key=lambda annex: sum(bool(taxonomy.lookup(term, annex)) for term in terms))


def _precedence(edition: Edition) -> tuple[int, bool, bool, bytes]:
    """Within a year, a file with paths wins, and then FDA's, which has its numbers."""
    terms = edition.terms.values()
    content = msgspec.json.encode([edition.terms, edition.renamed, edition.numbered])
    return edition.year, any(t.paths for t in terms), any(t.fda_number for t in terms), content


def merge(editions: Iterable[Edition]) -> Taxonomy:
    """The newest edition wins; the others add codes, spellings and FDA numbers. The files' order does not matter."""
    ordered = sorted(editions, key=_precedence)
    terms: dict[str, Term] = {}
    aliases: dict[str, dict[str, str]] = {DEVICE: {}, PATIENT: {}}
    for edition in ordered:
        for code, term in edition.terms.items():
            old = terms.get(code, term)
            aliases[code[0]][spelling(term.term)] = code
            terms[code] = msgspec.structs.replace(
                term,
                definition=term.definition or old.definition,
                paths=term.paths or old.paths,
                fda_number=term.fda_number or old.fda_number,
            )
    for term_text, code in read_edition(Source(RENAMED_TERMS)).renamed:
        if code in terms:
            aliases[code[0]].setdefault(spelling(term_text), code)
    for edition in ordered:
        for term_text, code in edition.renamed:
            if code not in terms:
                raise InputError(f"{edition.name}: {term_text!r} maps to {code}, which the terminology lacks. Mend it.")
            aliases[code[0]][spelling(term_text)] = code

    known = Taxonomy(terms, aliases)
    for edition in (edition for edition in ordered if edition.numbered and terms):
        annex = _annex_of(edition, known)
        for number, term_text in edition.numbered.items():
            if found := known.lookup(str(number), annex) or known.lookup(term_text, annex):
                aliases[annex].setdefault(spelling(term_text), found)
                aliases[annex].setdefault(str(number), found)

    for annex, keys in aliases.items():
        aliases[annex] = {key: code for key, code in keys.items() if key != spelling(terms[code].term)}
    return Taxonomy(terms, aliases, str(ordered[-1].year) if ordered[-1].year else None)


def read_terminology(*paths: StrPath) -> Taxonomy:
    """The taxonomy in these files or folders."""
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


def download_terminology() -> Path:
    """FDA's current workbook, into the cache."""
    import requests

    url, target = os.environ.get("MADE_TERMINOLOGY_URL", FDA_ANNEXES_URL), cache_folder() / CACHED_NAME
    log.info(f"Downloading the terminology from {url}")
    try:
        response = requests.get(url, timeout=(10, 60))
        response.raise_for_status()
        with replacing(target) as temporary:
            temporary.write_bytes(response.content)
            read_edition(Source(temporary, name="The download"))
    except (requests.RequestException, InputError) as error:
        cause = "it is not the workbook" if isinstance(error, InputError) else type(error).__name__
        raise InputError(
            f"The IMDRF terminology is needed, and could not be downloaded ({cause}). Get FDA's annex workbook from "
            f"{FDA_ANNEXES_URL} and give it with --terminology FILE, or set MADE_TERMINOLOGY to its path."
        ) from None
    return target


def find_terminology(
    given: Sequence[StrPath] = (), among_inputs: Sequence[Source] = (), *, download: bool = True
) -> dict[Source, Edition]:
    """`given`, else MADE_TERMINOLOGY, else the cached copy, else a download; with the files among the inputs."""
    from_environment = [path for path in os.environ.get("MADE_TERMINOLOGY", "").split(os.pathsep) if path]
    editions = read_editions(given) | {source: read_edition(source) for source in among_inputs}

    # A table of renamed terms, or a dictionary of FDA's, extends the annexes and cannot stand in for them.
    def lacks_annexes() -> bool:
        return not any(term.paths for edition in editions.values() for term in edition.terms.values())

    if given and any(edition.terms for edition in editions.values()):
        return editions
    if from_environment and (lacks_annexes() or not given):
        editions |= read_editions(from_environment)
    if lacks_annexes() and ((cached := cache_folder() / CACHED_NAME).exists() or download):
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
    return Taxonomy(terms, aliases, merged.release)
