"""What `made review` did, and what it says about that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from made_dataset.reviews.columns import FINAL_CODES
from made_dataset.reviews.decision import Decision, label_codes
from made_dataset.reviews.states import ReportState, ReportStatus

from ..threshold.audit import AuditResult
from .final_rows import FinalReport

_LISTED = 20  # mistakes, changes or conflicts; the others are counted
_WORDS: dict[ReportStatus, str] = {
    "decided": "decided",
    "accepted": "accepted",
    "open": "still open",
    "conflict": "in conflict",
    "excluded": "left out as duplicates or as no complaints",
}


@dataclass
class Conflict:
    """A report on which decisions differ.

    Attributes:
        state: Its decisions.
        place: Where it can be settled, if one of the sheets has it.
    """

    state: ReportState
    place: str = ""

    def __str__(self) -> str:
        return f"{self.state}; see {self.place}" if self.place else str(self.state)


@dataclass
class Review:
    """What `review` did.

    Attributes:
        appended: The decisions that are new in the log.
        already_logged: How many others it held before.
        reports: The final table: a row for each report of the sheets, with its status and its final codes.
        changes: A sentence on each new decision that replaces an earlier one.
        conflicts: The reports of the whole log whose decisions are in conflict. No model learns from them.
        mistakes: A sentence on each row that was held back, with its cell.
        audits: How the accepted rows did in the audit of these sheets, by model.
        audits_so_far: The same over the whole log, where that holds more.
        warnings: What was logged, or not, but may be unintended.
    """

    appended: list[Decision]
    already_logged: int
    reports: list[FinalReport]
    changes: list[str]
    conflicts: list[Conflict]
    mistakes: list[str]
    audits: dict[str, AuditResult]
    audits_so_far: dict[str, AuditResult]
    warnings: list[str]

    @property
    def statuses(self) -> Counter[ReportStatus]:
        """How many of the reports are decided, accepted, open, in conflict and excluded."""
        return Counter(report.status for report in self.reports)

    @property
    def waiting(self) -> int:
        """How many reports are still open, the audit included."""
        return self.statuses["open"]

    def _decisions(self) -> str:
        text = f"{len(self.appended):,} new"
        if self.appended:
            agreed = sum(
                not new.verdict and set(label_codes(new.decided_codes)) == set(new.suggested_codes)
                for new in self.appended
            )
            text += f", of which {agreed:,} agree with the suggestion"
        if self.already_logged:
            text += f"; {self.already_logged:,} already logged"
        return f"{text}."

    def _reports(self) -> str:
        statuses = self.statuses
        counted = ", ".join(f"{statuses[status]:,} {word}" for status, word in _WORDS.items() if statuses[status])
        return f"{len(self.reports):,}, of which {counted}." if self.reports else "None."

    def findings(self) -> dict[str, str]:
        """Returns the summary that `made review` prints, by heading."""
        found = {"Decisions": self._decisions(), "Reports": self._reports()}
        if self.changes:
            found["Changed"] = f"{len(self.changes):,}. The log keeps what they replace.{_listed(self.changes)}"
        if self.conflicts:
            found["Conflicts"] = (
                f'{len(self.conflicts):,} open. Those reports have no final codes yet. To end one, type "settle: " '
                f"and the right answer under {FINAL_CODES}, and run this again. If you have settled it before, also "
                f"change your comment.{_listed(self.conflicts)}"
            )
        for model, audit in self.audits.items():
            heading = "Audit" if len(self.audits) == 1 else f"Audit of {model}"
            found[heading] = str(audit)
            if model in self.audits_so_far:
                found[f"{heading}, whole log"] = str(self.audits_so_far[model])
        return found

    def held_back(self) -> str:
        """Returns the message on the mistakes, or "" if there are none."""
        if not self.mistakes:
            return ""
        return (
            f"{len(self.mistakes):,} row(s) were held back, and all others were logged. Fix these, save, and run this "
            f"again:{_listed(self.mistakes)}"
        )


def _listed(items: Sequence[object]) -> str:
    more = [f"and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
    return "".join(f"\n  {item}" for item in [*items[:_LISTED], *more])
