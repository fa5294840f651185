"""Sets each code's share of the user's reports beside its share of FDA's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np
from scipy import sparse

from made_core.errors import InputError

from .complaints import Complaint
from .counts import ANY_CODE, CodeSets, Counts

_Z = 1.959964  # for 95%
_COMMON = 0.01  # a code with this share of FDA's reports is listed for a product that has none


@dataclass
class Comparison:
    """One code's share of a product's reports, beside its share of FDA's.

    A share is one of the reports that have any code of the same annex, since many of FDA's lack an annex.

    Attributes:
        product: The product, or "All products".
        code: The code, with those below it.
        term: The code's term.
        reports: The product's reports with the code.
        of: Its reports with any code of that annex.
        fda_reports: FDA's reports with the code.
        fda_of: FDA's reports with any code of that annex.
    """

    product: str
    code: str
    term: str
    reports: int
    of: int
    fda_reports: int
    fda_of: int

    @property
    def share(self) -> float:
        """The code's share of the product's reports."""
        return self.reports / self.of

    @property
    def fda_share(self) -> float:
        """Its share of FDA's."""
        return self.fda_reports / self.fda_of

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `share - fda_share`, by Newcombe's method from the two Wilson intervals."""
        low, high = _wilson(self.reports, self.of)
        fda_low, fda_high = _wilson(self.fda_reports, self.fda_of)
        difference = self.share - self.fda_share
        below = hypot(self.share - low, fda_high - self.fda_share)
        above = hypot(high - self.share, self.fda_share - fda_low)
        return difference - below, difference + above


def _wilson(reports: int, of: int) -> tuple[float, float]:
    centre = (reports + _Z**2 / 2) / (of + _Z**2)
    margin = _Z * sqrt(reports * (of - reports) / of + _Z**2 / 4) / (of + _Z**2)
    return centre - margin, centre + margin


@dataclass
class Against:
    """A comparison with FDA's reports.

    Attributes:
        rows: The shares, by product and code.
        reports: FDA's reports that it rests on.
        own: How many more there were, which are the user's own and so were left out.
    """

    rows: list[Comparison]
    reports: list[Complaint]
    own: int


def _with_annex(codes: Sequence[str], matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    """Marks, for each annex, the reports that have any code of it."""
    letters = np.array([code[:1] for code in codes])
    return {annex: matrix @ (letters == annex).astype(np.int32) > 0 for annex in set(letters.tolist()) - {ANY_CODE}}


def _rows(counts: Counts, fdas: Sequence[Complaint]) -> Iterator[Comparison]:
    fda_codes, fda_matrix = CodeSets(fdas, counts.taxonomy).matrix()
    fda_counts = dict(zip(fda_codes, fda_matrix.sum(axis=0).tolist(), strict=True))
    fda_of = {annex: int(marks.sum()) for annex, marks in _with_annex(fda_codes, fda_matrix).items()}
    common = {code for code in fda_codes if code and fda_counts[code] >= _COMMON * fda_of[code[0]]}
    own_of = {}
    for annex, marks in _with_annex(counts.codes, counts.matrix).items():
        own_of[annex] = np.bincount(counts.product_of_report[marks], minlength=len(counts.products))
        own_of[annex][0] = marks.sum()
    own_counts = [Counter[str]() for _ in counts.products.names]
    for series, total in enumerate(counts.table.sum(axis=1).tolist()):
        own_counts[counts.product_of[series]][counts.code(series)] = total
    for number, product in enumerate(counts.products.names):
        codes = {*own_counts[number], *common} - {ANY_CODE}
        for code in sorted(codes, key=lambda code: min(counts.taxonomy.paths(code))):
            annex = code[0]
            if annex in fda_of and annex in own_of and (of := int(own_of[annex][number])):
                reports = own_counts[number][code]
                yield Comparison(product, code, counts.term(code), reports, of, fda_counts.get(code, 0), fda_of[annex])


def compare(counts: Counts, fdas: Sequence[Complaint]) -> Against:
    """Compares the counted reports with FDA's, among which they do not count again."""
    own_keys = {(complaint.id, complaint.received) for complaint in counts.complaints if complaint.id}
    coded = [complaint for complaint in fdas if complaint.codes]
    others = [complaint for complaint in coded if (complaint.id, complaint.received) not in own_keys]
    if not others:
        cause = "are all among the input's own" if coded else "have no codes"
        raise InputError(f"The reports given to --against {cause}. Give FDA's reports on other, similar devices.")
    return Against(list(_rows(counts, others)), others, len(coded) - len(others))
