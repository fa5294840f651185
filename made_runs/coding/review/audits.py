"""What people found when they checked the random sample of the accepted rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from made_core.files import StrPath
from made_dataset.reviews.log import read_decisions
from made_dataset.reviews.states import ReportState, report_states
from made_dataset.taxonomy import Taxonomy

from ..threshold.audit import AuditResult, audit_result
from .rows import ReviewedRow, copies


def audits_of_sheets(rows: Sequence[ReviewedRow]) -> dict[str, AuditResult]:
    """Returns the audit of some coded sheets, by model."""
    drawn = defaultdict(list)
    for row, *_ in copies(row for row in rows if row.report.record.status == "audited"):
        drawn[row.report.record.model].append(row)
    audits = {}
    for model, sample in drawn.items():
        audit = audit_result([(row.merged.decision, row.merged.state) for row in sample], sample[0].report.taxonomy)
        promises = {(row.report.record.promise, row.report.record.exact_promise) for row in sample}
        if len(promises) == 1:
            audit.promise, audit.exact_promise = promises.pop()
        audits[model] = audit
    return audits


def audits_of_states(states: Iterable[ReportState], taxonomy: Taxonomy) -> dict[str, AuditResult]:
    """Returns the audits that some reports' decisions hold, by model. A log does not say how many rows were drawn."""
    drawn = defaultdict(list)
    for state in states:
        by_model = {row.model: row for row in reversed(state.decisions) if row.status == "audited"}
        for model, row in by_model.items():
            drawn[model].append((row, state))
    audits = {model: replace(audit_result(sample, taxonomy), drawn=None) for model, sample in drawn.items()}
    return {model: audit for model, audit in audits.items() if audit.jaccards}


def audits_in_log(log: StrPath, taxonomy: Taxonomy) -> dict[str, AuditResult]:
    """Returns the audits so far.

    Args:
        log: The log of decisions.
        taxonomy: It gives the broader codes.

    Returns:
        The result for each model that has decided audit rows, by the name that `model_title` gives it.
    """
    return audits_of_states(report_states(read_decisions(log)).values(), taxonomy)
