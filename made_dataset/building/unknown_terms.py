"""Stops a build in which a common term has no code, as happens when IMDRF renames one and reports keep the old name."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from datetime import date
from difflib import SequenceMatcher

from made_core.errors import InputError
from made_core.progress import log

from ..readers.fda.openfda import UNNAMED
from ..taxonomy import Taxonomy, spelling
from .selection import Selection, count_unknown_terms
from .staging import Staged

# Older reports have many terms that predate IMDRF, and rightly have no code.
CHECKED_FROM = date(2022, 1, 1)
MAX_SHARE = 0.05
_SHOWN = 5
_CLOSE = 0.8


def _words(term: str) -> list[str]:
    """Returns the words' beginnings, so that "Labelling" and "Labeling" are one."""
    return [word[:5] for word in re.findall(r"\w+", spelling(term))]


def _letter_likeness(term: str, other: str) -> float:
    return SequenceMatcher(None, spelling(term), spelling(other)).ratio()


def nearest_codes(term: str, taxonomy: Taxonomy, in_use: Collection[str] = (), count: int = _SHOWN) -> list[str]:
    """Returns the current codes whose terms are most like `term`, the likeliest first."""
    words = _words(term)

    def likeness(code: str) -> float:
        other = _words(taxonomy[code].term)
        by_letters = _letter_likeness(term, taxonomy[code].term)
        by_words = SequenceMatcher(None, words, other).ratio()
        # A renamed code is seldom among those that the reports did get.
        return by_letters + by_words - (0.3 if code in in_use else 0)

    current = [code for code, entry in taxonomy.items() if not entry.retired]
    return sorted(current, key=likeness, reverse=True)[:count]


def _describe(term: str, share: str, nearest: Sequence[str], taxonomy: Taxonomy) -> str:
    # A wrong code that is pasted unchecked would mislabel every such report, so only a close match is filled in.
    code = nearest[0] if nearest and _letter_likeness(term, taxonomy[nearest[0]].term) >= _CLOSE else "CODE"
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow([term, code])
    listed = "; ".join(f"{code} {taxonomy[code].term}" for code in nearest)
    return f"  {term!r}, in {share}\n    Nearest current terms: {listed}\n    Row to add: {row.getvalue()}"


def _known_to_have_no_code(taxonomy: Taxonomy) -> set[str]:
    """FDA's dictionaries list the terms that predate IMDRF. Only by its number can a renamed one be told from those."""
    annexes = [annex for annex in taxonomy.uncoded if taxonomy.has_fda_numbers(annex)]
    return {spelling(UNNAMED)} | {spelling(term) for annex in annexes for term in taxonomy.uncoded[annex].values()}


def require_known_terms(staged: Staged, taxonomy: Taxonomy, first: date, last: date, allow_unknown_terms: bool) -> None:
    """Checks FDA's reports that were received from `first` to `last`. A user's own rows are not counted."""
    if not staged.unmapped_terms():
        return
    reports, counts, in_use = count_unknown_terms(staged.parts, max(first, CHECKED_FROM), last)
    codeless = _known_to_have_no_code(taxonomy)
    common = [term for term, count in counts.items() if count > MAX_SHARE * reports and spelling(term) not in codeless]
    if not common:
        return
    finding = (
        f"{len(common):,} term(s) that no table knows are each in over {MAX_SHARE:.0%} of the {reports:,} FDA reports "
        f"received since {CHECKED_FROM.year}"
    )
    if allow_unknown_terms:
        log.warning(f"{finding}, and get no code: {'; '.join(common[:_SHOWN])}.")
        return
    described = []
    for term in common[:_SHOWN]:
        share = f"{counts[term]:,} reports ({counts[term] / reports:.0%})"
        described.append(_describe(term, share, nearest_codes(term, taxonomy, in_use), taxonomy))
    listed = "\n".join(described)
    raise InputError(
        f"{finding}, so their labels would be lost. IMDRF may have renamed them.\n{listed}\n"
        "Check or fill in each row's code, put the rows in a CSV file under the header term,code, and give that "
        "file with --terminology, beside the annex workbook. Or go on without them: --allow-unknown-terms."
    )


def require_some_label(staged: Staged, selection: Selection) -> None:
    """Names the cause where no report is left because none got a code, before an empty split takes the blame."""
    if len(selection.rows) or not selection.dropped["no_label"]:
        return
    terms = staged.unmapped_terms()
    examples = ", ".join(repr(term[:80]) for term, _ in terms.most_common(3))
    cause = f"The terminology has none of their entries, such as {examples}." if terms else "Their labels are empty."
    raise InputError(
        f"No report with a date and a text has a code. {cause} Check --label-column and --terminology. "
        f"{selection.why_so_few()}"
    )
