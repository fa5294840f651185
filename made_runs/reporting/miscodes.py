"""Finds the reports of a history whose recorded code is probably wrong, from cross-fitted predictions.

A miscode is taken to be one code in place of another. The evidence for it is the odds of the likeliest code that the
report lacks, over the odds of the recorded one. That is divided by how often the model overlooks the recorded code in
the other reports that have it, since doubt about a code that it seldom finds says little. It is also divided by the
root of the number of reports with the very same doubt, since what recurs is more often a way of coding than a slip.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from made_dataset.taxonomy import Taxonomy

from ..cross_fitted import LEAST_SCORE, CrossFittedReport

PLAUSIBLE = 0.1  # the least probability of a code that is put forward in place of a recorded one
OVERLOOKED = 0.2  # a recorded code with a lower probability counts as overlooked
_MOST_OF_IT = 0.7


@dataclass(frozen=True)
class Miscode:
    """A recorded code that a model which has not seen the report doubts.

    Attributes:
        report: The report, with its `id` and its `codes`.
        code: The doubted code.
        probability: The model's probability for it, or 0 if that is too small to have been stored.
        likelier: The code of the same annex that the model would give in its place.
        likelier_probability: The model's probability for that one.
        suspicion: What orders the list. It is no probability.
    """

    report: CrossFittedReport
    code: str
    probability: float
    likelier: str
    likelier_probability: float
    suspicion: float


def _odds(probability: float) -> float:
    bounded = min(max(probability, LEAST_SCORE), 1 - LEAST_SCORE)
    return bounded / (1 - bounded)


def _is_overlooked(report: CrossFittedReport, code: str) -> bool:
    return report.scores.get(code, 0) < OVERLOOKED


def _narrowest(broad: str, candidates: dict[str, float], taxonomy: Taxonomy) -> str:
    """A code that owes most of its probability to one below it stands for that one."""
    floor = _MOST_OF_IT * candidates[broad]
    below = [code for code, score in candidates.items() if score >= floor and broad in taxonomy.ancestors(code)]
    return max(below, key=lambda code: (len(code), candidates[code]), default=broad)


class _Doubts:
    def __init__(self, history: Sequence[CrossFittedReport], taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self.recorded = Counter(code for report in history for code in report.codes)
        self.overlooked = Counter(code for report in history for code in report.codes if _is_overlooked(report, code))

    def _share_overlooked(self, report: CrossFittedReport, code: str) -> float:
        """Returns the share among the code's other reports, with one more that counts half."""
        return (self.overlooked[code] - _is_overlooked(report, code) + 0.5) / self.recorded[code]

    def of(self, report: CrossFittedReport) -> Iterator[Miscode]:
        lacking = {
            code: score
            for code, score in report.scores.items()
            if score >= PLAUSIBLE and code in self.taxonomy.selectable and code not in report.labels
        }
        for code in report.codes:
            probability = report.scores.get(code, 0.0)
            candidates = {
                other: score for other, score in lacking.items() if other[0] == code[0] and score > probability
            }
            if candidates:
                best = max(candidates, key=candidates.__getitem__)
                suspicion = _odds(candidates[best]) / _odds(probability) / self._share_overlooked(report, code)
                likelier = _narrowest(best, candidates, self.taxonomy)
                yield Miscode(report, code, probability, likelier, candidates[likelier], suspicion)


def likely_miscodes(history: Sequence[CrossFittedReport], taxonomy: Taxonomy) -> list[Miscode]:
    """Returns the most doubtful code of each report that has one, the likeliest miscode first."""
    doubts = _Doubts(history, taxonomy)
    by_report = [list(doubts.of(report)) for report in history]
    alike = Counter((miscode.code, miscode.likelier) for of_report in by_report for miscode in of_report)

    def discounted(miscode: Miscode) -> Miscode:
        return replace(miscode, suspicion=miscode.suspicion / alike[miscode.code, miscode.likelier] ** 0.5)

    suspicion = attrgetter("suspicion")
    found = [max(map(discounted, of_report), key=suspicion) for of_report in by_report if of_report]
    return sorted(found, key=suspicion, reverse=True)
