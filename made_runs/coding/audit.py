"""The audit: a random sample of the accepted reports, which people check as well."""

import random
from collections.abc import Sequence
from math import ceil

from made_dataset.errors import InputError

from .sheet import CodedReport

AUDIT_SHARE = 0.05


def require_share(share: float) -> None:
    """Refuses a size of the audit that is no share."""
    if not 0 <= share <= 1:
        raise InputError(f"--audit is {share}, but must be a share from 0 to 1, such as {AUDIT_SHARE}.")


def choose_audit(reports: Sequence[CodedReport], share: float = AUDIT_SHARE) -> list[CodedReport]:
    """Marks a random sample of the accepted reports with `audit`. They stay accepted, and join the review queue.

    The draw is seeded by the reports, so coding the same sheet again does not give a second try at the audit.

    Args:
        reports: All reports of a sheet, with their final reasons for review.
        share: The share of the accepted ones to draw, rounded up.

    Returns:
        The sample.
    """
    require_share(share)
    accepted = [report for report in reports if not report.needs_review]
    generator = random.Random(str([report.record.report.key for report in accepted]))
    # 100 * 0.07 is a little more than 7.
    sample = generator.sample(accepted, ceil(round(len(accepted) * share, 6)))
    for report in reports:
        report.audit = False
    for report in sample:
        report.audit = True
    return sample
