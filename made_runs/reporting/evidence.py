"""The evidence on a model for coding: how it does on its own history, when each report is kept from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath
from made_dataset.taxonomy import DEVICE, PATIENT, Taxonomy

from ..coding.review.audits import audits_in_log
from ..coding.rules.filing import Answer, agreement, filed, most_specific, runners_up
from ..coding.rules.row_rules import Rules
from ..coding.threshold.audit import AuditResult
from ..coding.threshold.held_out import HarmMissed, harm_missed
from ..coding.threshold.review_threshold import share_interval
from ..cross_fitted import LEAST_SCORE, NAME, CrossFittedReport, read_cross_fitted
from ..run import Run
from ..screening.harmless import clinical_signs
from .miscodes import Miscode, likely_miscodes

ANNEXES = (DEVICE, PATIENT)
FIRST = 3  # suggestions of an annex, among which a person finds the right codes at a glance
NEWEST = 0.2  # the share of the history that is also measured by itself


@dataclass(frozen=True)
class Share:
    """How many of some reports meet a condition.

    Attributes:
        count: How many do.
        total: How many there are.
        n_independent: How many independent reports they are worth, which is fewer where near-copies agree.
    """

    count: int
    total: int
    n_independent: int

    @classmethod
    def of(cls, outcomes: Iterable[tuple[CrossFittedReport, bool]]) -> "Share":
        """Counts reports with their outcomes. Their worth is Kish's: the number at which a binomial varies as much."""
        by_cluster = defaultdict(list)
        for report, is_met in outcomes:
            by_cluster[report.cluster].append(is_met)
        counts = np.array([sum(cluster) for cluster in by_cluster.values()])
        sizes = np.array([len(cluster) for cluster in by_cluster.values()])
        count = int(counts.sum())
        total = int(sizes.sum())
        if count in (0, total):  # nothing shows how far copies agree, so each cluster counts once
            return cls(count, total, len(sizes))
        share = count / total
        variance = ((counts - share * sizes) ** 2).sum() / total**2
        worth = round(share * (1 - share) / variance) if variance else total
        return cls(count, total, max(min(worth, total), 1))

    @property
    def value(self) -> float | None:
        """The share, or None if there are no reports."""
        return self.count / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Clopper and Pearson's 95% interval, for that many independent reports."""
        if not self.total:
            return None
        return share_interval(round(self.count * self.n_independent / self.total), self.n_independent)


@dataclass(frozen=True)
class Accuracy:
    """How often the suggestions in some annexes are right. A report counts in the annexes that it is coded in.

    Attributes:
        exact: The reports whose suggested codes are the recorded ones, with none missing and none to spare.
        within_first: Those, and the reports whose recorded codes are all among their annex's first three suggestions.
    """

    exact: Share
    within_first: Share


@dataclass(frozen=True)
class CodeRecall:
    """How well the model finds one code.

    Attributes:
        code: The code.
        found: Of the reports that are recorded with it, those for which it is suggested.
        within_first: Of the same reports, those for which it is among the first three suggestions.
        confirmed: Of the reports for which it is suggested, those that are recorded with it.
    """

    code: str
    found: Share
    within_first: Share
    confirmed: Share


@dataclass
class Evidence:
    """What an auditor is shown about a model for coding.

    Attributes:
        run: The model's run.
        taxonomy: The terms of its codes.
        history: The reports that it is judged on, oldest first.
        n_learned: How many reports it learned from, which may be more.
        accuracy: By annexes: "AE" for whole reports, "A" and "E".
        newest: The same on the newest fifth of the history.
        without_model: The same if every report were given the history's commonest codes.
        codes: Each recorded code's recall, the commonest code first.
        signs_missed: Of the reports with a recorded clinical sign, those for which none is suggested.
        reports_with_missed_signs: Those reports.
        harm: The newest reports that tell of harm and that no rule would send to review, if that can be told.
        audits: The audits in the log, by the name of the model whose sheets they were drawn from. None without a log.
        miscodes: The reports whose codes the model doubts, the likeliest miscode first.
    """

    run: Run
    taxonomy: Taxonomy
    history: list[CrossFittedReport]
    n_learned: int
    accuracy: dict[str, Accuracy]
    newest: dict[str, Accuracy]
    without_model: dict[str, Accuracy]
    codes: list[CodeRecall]
    signs_missed: Share
    reports_with_missed_signs: list[CrossFittedReport]
    harm: HarmMissed | None
    audits: dict[str, AuditResult] | None
    miscodes: list[Miscode]


@dataclass
class _Judged:
    """A report, with what a coded sheet would have shown for it."""

    report: CrossFittedReport
    recorded: dict[str, set[str]]  # by annex, for those that it is coded in
    suggested: set[str]
    first: set[str]  # the first three of each annex
    exact_annexes: set[str]

    def is_exact(self, annexes: str) -> bool:
        return all(annex in self.exact_annexes for annex in annexes if annex in self.recorded)

    def is_within_first(self, annexes: str) -> bool:
        recorded = [(annex, codes) for annex, codes in self.recorded.items() if annex in annexes]
        return all(annex in self.exact_annexes or codes <= self.first for annex, codes in recorded)


def _recorded(report: CrossFittedReport, taxonomy: Taxonomy) -> dict[str, set[str]]:
    """Returns a report's codes by annex, without any that only stands above another."""
    above = {ancestor for code in report.codes for ancestor in taxonomy.ancestors(code)}
    by_annex = {annex: {code for code in report.codes if code[0] == annex} - above for annex in ANNEXES}
    return {annex: codes for annex, codes in by_annex.items() if codes}


def _judge(report: CrossFittedReport, rules: Rules) -> _Judged:
    taxonomy = rules.taxonomy
    answer = rules.suggestion(Answer(report.predictions, report.scores))
    judged = _Judged(report, _recorded(report, taxonomy), set(), set(), set())
    for annex, codes in judged.recorded.items():
        suggested = filed(answer, annex, taxonomy)
        judged.suggested.update(code.code for code in suggested)
        judged.first.update(code.code for code in (suggested + runners_up(answer, annex, taxonomy))[:FIRST])
        if agreement(answer, list(codes), annex, taxonomy) == 1:
            judged.exact_annexes.add(annex)
    return judged


def _with_commonest_codes(judged: Sequence[_Judged]) -> list[_Judged]:
    """Gives every report each annex's commonest set of codes, and as its first three the commonest codes."""
    usual: dict[str, frozenset[str]] = {}
    first: set[str] = set()
    for annex in ANNEXES:
        if sets := [frozenset(one.recorded[annex]) for one in judged if annex in one.recorded]:
            [(usual[annex], _)] = Counter(sets).most_common(1)
            counts = Counter(code for codes in sets for code in sorted(codes))
            first.update(code for code, _ in counts.most_common(FIRST))
    return [
        _Judged(one.report, one.recorded, set(), first, {a for a, codes in one.recorded.items() if codes == usual[a]})
        for one in judged
    ]


def _accuracy(judged: Sequence[_Judged]) -> dict[str, Accuracy]:
    found = {}
    for annexes in ("".join(ANNEXES), *ANNEXES):
        coded = [one for one in judged if not one.recorded.keys().isdisjoint(annexes)]
        found[annexes] = Accuracy(
            exact=Share.of((one.report, one.is_exact(annexes)) for one in coded),
            within_first=Share.of((one.report, one.is_within_first(annexes)) for one in coded),
        )
    return found


def _code_recalls(judged: Sequence[_Judged]) -> list[CodeRecall]:
    recorded = defaultdict(list)
    suggested = defaultdict(list)
    for one in judged:
        for code in set[str]().union(*one.recorded.values()):
            recorded[code].append(one)
        for code in one.suggested:
            suggested[code].append(one)
    return [
        CodeRecall(
            code,
            found=Share.of((one.report, code in one.suggested) for one in recorded[code]),
            within_first=Share.of((one.report, code in one.first | one.suggested) for one in recorded[code]),
            confirmed=Share.of((one.report, code in one.recorded[code[0]]) for one in suggested[code]),
        )
        for code in sorted(recorded, key=lambda code: (-len(recorded[code]), code))
    ]


def _validation_history(run: Run, labels: Sequence[str], taxonomy: Taxonomy) -> list[CrossFittedReport]:
    """Returns the validation reports, which are all that a run without a stored history has cross-fitted."""
    predictions, gold = run.validation(labels)
    history = []
    for row, scores in zip(predictions.rows, predictions.scores.matrix.tolist(), strict=True):
        history.append(
            CrossFittedReport(
                key=row.idx,
                id=str(row.idx),
                cluster=row.idx,
                text="",
                codes=most_specific(gold[row.idx], taxonomy),
                labels=gold[row.idx],
                predictions=row.predictions,
                scores={code: score for code, score in zip(labels, scores, strict=True) if score >= LEAST_SCORE},
                uncertainty=None,
            )
        )
    return history


def is_for_coding(source: StrPath) -> bool:
    """Whether `source` is the folder of a model for coding."""
    return Path(source).is_dir() and Run(source).metadata.for_coding


def evidence_of(run: StrPath, *, log: StrPath | None = None, dataset: StrPath | None = None) -> Evidence:
    """Measures a model for coding on the history that it learned from. It trains nothing.

    Each report is judged by the prediction that was stored for it in training, which came from a model that was
    fitted without that report and its near-copies.

    Args:
        run: The model's folder.
        log: The log of decisions that `made review` keeps, for the audits so far.
        dataset: Where the model's dataset is, if it has moved. Only a model of an earlier version of MADE needs it.

    Returns:
        The figures that `write_evidence` shows.

    Examples:
        >>> evidence_of("runs/ours").accuracy["AE"].exact.value
    """
    model = Run(run)
    model.require_finished()
    if not model.metadata.for_coding:
        raise InputError(
            f"{run} is no model for coding, so it has a test set. Score it there, with `made score {run}`."
        )
    task = model.task()
    taxonomy = task.taxonomy
    audits = None if log is None else audits_in_log(log, taxonomy)
    stored = read_cross_fitted(model.model_file(NAME).parent) if model.has_model_file(NAME) else None
    history = stored or _validation_history(model, task.labels, taxonomy)
    if not history:
        raise InputError(f"{run} learned from too few reports to be measured. Train it on a longer history.")

    rules = Rules(taxonomy, ())
    judged = [_judge(report, rules) for report in history]
    if not any(one.recorded for one in judged):
        raise InputError(f"{run} learned from labels that are no IMDRF codes of Annex A or E, so it has no evidence.")
    with_signs = [one for one in judged if clinical_signs(one.report.codes)]
    return Evidence(
        run=model,
        taxonomy=taxonomy,
        history=history,
        n_learned=task.n_train,
        accuracy=_accuracy(judged),
        newest=_accuracy(judged[int((1 - NEWEST) * len(judged)) :]),
        without_model=_accuracy(_with_commonest_codes(judged)),
        codes=_code_recalls(judged),
        signs_missed=Share.of((one.report, not clinical_signs(one.suggested)) for one in with_signs),
        reports_with_missed_signs=[one.report for one in with_signs if not clinical_signs(one.suggested)],
        harm=harm_missed(model, dataset),
        audits=audits,
        miscodes=likely_miscodes(history, taxonomy),
    )
