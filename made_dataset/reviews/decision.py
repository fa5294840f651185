"""What one person decided about one report."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from datetime import date as Day
from typing import Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from ..report import Report, clean, event_type, own_key
from ..taxonomy import LABEL_ANNEXES
from .identity import Likeness, text_digest

DUPLICATE = "duplicate"
NOT_A_COMPLAINT = "not a complaint"
WITHDRAWN = "withdrawn"
EXCLUSIONS = (DUPLICATE, NOT_A_COMPLAINT)
VERDICTS = (*EXCLUSIONS, WITHDRAWN)  # what can be decided in place of codes

Status = Literal["queued", "accepted", "audited"]


def now() -> datetime:
    """Returns the present time as the log keeps it: in UTC, to the second."""
    return datetime.now(UTC).replace(microsecond=0)


def label_codes(codes: Iterable[str]) -> tuple[str, ...]:
    """Returns the codes of the annexes that models suggest and learn."""
    return tuple(code for code in codes if code[0] in LABEL_ANNEXES)


def new_id(facts: Iterable[object]) -> str:
    """Returns the id of the decision with these facts."""
    return xxh3_64_hexdigest("\n".join(map(str, facts)).encode())


class Links(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What ties a decision to its report and to other decisions, so that no order of rows and no clock has to.

    Attributes:
        text_digest: That of the report's text as it was coded.
        sheet: The file that the decision was typed in, as seen from the log's folder.
        id: The decision's own, once it is logged.
        replaces: The ids of the decisions that it changes, withdraws or settles.
        settles: Whether it was typed in order to end a conflict.
        has_twin: For `duplicate`: another row of its sheet has the same id and text, and the report lives on there.
        is_inferred: Whether the log did not hold these links, so that `migrations` works them out.
    """

    text_digest: str = ""
    sheet: str = ""
    id: str = ""
    replaces: tuple[str, ...] = ()
    settles: bool = False
    has_twin: bool = False
    is_inferred: bool = False


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What one person decided about one report. With neither codes nor a verdict, it stands for an undecided row.

    Attributes:
        text: The report's description, as it stood when it was decided.
        decided_codes: The codes that the person gave it, of any annex.
        verdict: In place of codes, one of `VERDICTS`.
        report_id: The user's own id, or FDA's key, if there is one.
        date: The day on which the report was received, if it is known.
        device: The device, as `device_text` gives it.
        event_type: The event type.
        suggested_codes: The codes that the model gave it.
        reviewer: Who decided.
        comment: What they noted.
        decided_at: When the decision was logged. It does not count when decisions are compared, nor do the last two.
        status: Whether the row had been queued for review, accepted without it, or accepted and drawn for the audit.
        model: The model that made the suggestion.
        source: The file and row that the report was coded from.
        links: What ties it to its report and to other decisions. By default its text is the one that was coded.
    """

    text: str
    decided_codes: tuple[str, ...] = ()
    verdict: str = ""
    report_id: str = ""
    date: Day | None = None
    device: str = ""
    event_type: str = ""
    suggested_codes: tuple[str, ...] = ()
    reviewer: str = ""
    comment: str = ""
    decided_at: datetime = field(default_factory=now, compare=False)
    status: Status = "queued"
    model: str = ""
    source: str = field(default="", compare=False)
    links: Links = field(default_factory=Links, compare=False)

    def __post_init__(self) -> None:
        if not self.links.text_digest:
            object.__setattr__(self, "links", msgspec.structs.replace(self.links, text_digest=text_digest(self.text)))

    def with_links(self, **changes: str | bool | tuple[str, ...]) -> "Decision":
        """Returns a copy in which some of the `Links` differ."""
        return replace(self, links=msgspec.structs.replace(self.links, **changes))

    def report(self) -> Report:
        """Returns the report as a model sees it, with the decided codes as its problems."""
        report = Report(
            key=0,
            date_received=self.date,
            event_type=event_type(self.event_type),
            description_blocks=[self.text],
            problems=[("", "; ".join(self.decided_codes))],
            name=clean(self.report_id),
        )
        if _is_in_template(self.device):
            report.generic_name = self.device
        else:
            report.brand_name = self.device
        report.key = own_key(report)
        return report

    @property
    def answer(self) -> str:
        """The verdict, or else the codes in order. It is empty for an undecided row."""
        return self.verdict or "; ".join(sorted(set(self.decided_codes)))

    @property
    def person(self) -> str:
        """The reviewer, as names are compared."""
        return clean(self.reviewer).casefold()

    @property
    def sheet(self) -> str:
        """The file that it was typed in, if that is known."""
        return self.links.sheet

    @property
    def settles(self) -> bool:
        """Whether it was typed in order to end a conflict."""
        return self.links.settles

    @property
    def id(self) -> str:
        """What other decisions know it by, once it is logged."""
        return self.links.id

    @property
    def is_text_edited(self) -> bool:
        """Whether the text is known to differ from the one that was coded."""
        return not text_digest(self.text).startswith(self.links.text_digest)

    def likeness(self) -> Likeness:
        """Returns what its report is known by where no digest finds it."""
        return Likeness(clean(self.report_id).casefold(), self.date, self.source, self.text)

    def __str__(self) -> str:
        who = self.reviewer or "no reviewer"
        return f"{self.answer} ({who}, in {self.sheet})" if self.sheet else f"{self.answer} ({who})"


def _is_in_template(device: str) -> bool:
    return "(" in device or "operated by " in device


def device_text(report: Report) -> str:
    """Returns a report's device as one text, from which `Decision.report` restores what the model saw."""
    brand = clean(report.brand_name)
    is_plain = report.device() == f"({brand})" and not _is_in_template(brand)
    return brand if is_plain else report.device()
