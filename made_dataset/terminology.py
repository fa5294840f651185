"""Finds the terminology, which the project may not ship, and merges its files into one `Taxonomy`."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, cache_folder, replacing
from made_core.progress import log

from .parsing.sources import Source, find_files, sources_of
from .readers.terminology_files import Edition, NotTerminologyError, read_edition
from .taxonomy import DEVICE, PATIENT, Taxonomy, Term, spelling

FDA_ANNEXES_URL = "https://www.fda.gov/media/192166/download?attachment"
CACHED_NAME = "fda-annexes.xlsx"
RENAMED_TERMS = Path(__file__).with_name("renamed_terms.csv")


def _annex_of(dictionary: Edition, taxonomy: Taxonomy) -> str:
    """A dictionary does not say which field it serves, and ten numbers are in both. Its terms tell."""
    if len(annexes := {code[0] for code in dictionary.terms}) == 1:
        return annexes.pop()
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

    known, uncoded = Taxonomy(terms, aliases), {DEVICE: dict[str, str](), PATIENT: dict[str, str]()}
    for edition in (edition for edition in ordered if edition.numbered and terms):
        annex = _annex_of(edition, known)
        for number, term_text in edition.numbered.items():
            if found := known.lookup(str(number), annex) or known.lookup(term_text, annex):
                aliases[annex].setdefault(spelling(term_text), found)
                aliases[annex].setdefault(str(number), found)
            else:
                uncoded[annex][str(number)] = term_text

    for annex, keys in aliases.items():
        aliases[annex] = {key: code for key, code in keys.items() if key != spelling(terms[code].term)}
    return Taxonomy(terms, aliases, str(ordered[-1].year) if ordered[-1].year else None, uncoded)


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


def _not_downloaded(cause: str) -> InputError:
    return InputError(
        f"The IMDRF terminology is needed, and could not be downloaded ({cause}). Open {FDA_ANNEXES_URL} in a "
        "browser, save the workbook, and give it with --terminology FILE, or set MADE_TERMINOLOGY to its path."
    )


def download_terminology(url: str = FDA_ANNEXES_URL, target: Path | None = None) -> Path:
    """FDA's current workbook, into the cache and also to `target`. MADE_TERMINOLOGY_URL overrides the address."""
    import requests

    from .fetching.client import new_session

    url = os.environ.get("MADE_TERMINOLOGY_URL", url)
    cached = cache_folder() / CACHED_NAME
    log.info(f"Downloading the terminology from {url}")
    try:
        with new_session() as session:
            response = session.get(url, timeout=(10, 60))
    except requests.RequestException as error:
        raise _not_downloaded(type(error).__name__) from None
    if not response.ok:
        raise _not_downloaded(f"HTTP {response.status_code}")
    with replacing(cached) as temporary:
        temporary.write_bytes(response.content)
        try:
            read_edition(Source(temporary, name="The download"))
        except InputError:
            raise _not_downloaded(f"HTTP {response.status_code}, but it is not the workbook") from None
    if target:
        # A copy and not a link, so that editing it leaves the cache as it is.
        with replacing(target) as temporary:
            shutil.copyfile(cached, temporary)
    return target or cached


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
    return Taxonomy(terms, aliases, merged.release, merged.uncoded)
