"""The workbook's two sheets of words: what was found, and how."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path

from ..workbook.worksheets import WARNING
from .comparison import Against
from .exact_test import BASELINE, FALSE_DISCOVERY_RATE, WINDOWS
from .result import Trends, number_of, some

Notes = list[tuple[str, str]]

MAUDE_LIMITS = (
    "FDA's database, MAUDE, holds only the events that someone had to report or chose to, and nobody has verified "
    "them. It does not say how many devices were used. So it cannot show how often an event happens, that a device "
    "caused it, or that one device is safer than another. Makers also differ in what they report and how they code "
    "it, and one summary report can stand for many events. Your own complaints include many that are not reportable. "
    "Take a difference in shares as a question to look into, and not as a finding."
)


def _fdas_reports(against: Against) -> str:
    products = Counter(complaint.product or "none" for complaint in against.reports).most_common()
    listed = some([f"{product} ({count:,})" for product, count in products], 8)
    days = [complaint.received for complaint in against.reports if complaint.received]
    received = f", received from {min(days)} to {max(days)}" if days else ""
    own = f" A further {against.own:,} are among your own reports, and were left out." if against.own else ""
    partly_read = sum(bool(complaint.unread) for complaint in against.reports)
    unread = f" {partly_read:,} also have a term without a code, as many older ones do." if partly_read else ""
    return (
        f"Your reports are compared with {number_of(len(against.reports), 'report')} of FDA's{received}.{unread}"
        f"{own} Check that their product codes are those of devices like yours: {listed}."
    )


def summary(trends: Trends, sheets: Notes) -> Notes:
    """Returns what was found, what to beware of, and where to look next."""
    notes = [*trends.findings().items(), *((WARNING, text) for text in trends.warnings())]
    if trends.against:
        notes += [("FDA's reports", _fdas_reports(trends.against)), ("What they cannot show", MAUDE_LIMITS)]
    return [*notes, *((f"Sheet: {name}", text) for name, text in sheets)]


def method(trends: Trends, inputs: Sequence[Path]) -> Notes:
    """Returns how the figures were made."""
    period = trends.counts.calendar.period
    *shorter, longest = WINDOWS[period]
    notes = [
        (
            "Counting",
            f"A report counts in the {period} in which it was received. It counts once under each of its codes, and "
            "once under each broader code above those. So a broader code can have fewer reports than the codes below "
            "it add up to, and the codes do not add up to all reports. A summary report counts as one.",
        ),
        (
            "One report",
            "Rows with the same id, date and product are one report, also in different files. A person's decision "
            "goes before the codes of a history, and those go before codes that the model gave and nobody checked.",
        ),
        (
            "Rises",
            f"For each product and code, the latest {', '.join(map(str, shorter))} and {longest} {period}s are each "
            f"compared with up to {BASELINE} {period}s before them. The comparison is by units where the sales give "
            "them, and otherwise by days. It is the exact binomial test for two rates. Where the earlier counts are "
            "still more uneven than chance would make them, it is the beta-binomial one. If less than half of the "
            f"last {period} is covered, it is tested together with the one before.",
        ),
        (
            "Batches",
            "The test counts events. Reports with the same product and codes are one event if more of them came on "
            f"one day than the other days of that {period} explain. A batch counts in full if it is over twice as "
            "large as any before the periods that are tested. Every other figure counts each report.",
        ),
        (
            "False alarms",
            "With many codes, some will rise by chance. So the false discovery rate is held to "
            f"{FALSE_DISCOVERY_RATE:.0%} over the whole workbook, by a form of the Benjamini-Hochberg procedure for "
            "counts. If nothing has changed, at most 1 workbook in 20 lists any rise. The p-value that is shown is "
            "that of the one test, before this correction.",
        ),
        (
            "What a rise means",
            "Something changed, but it need not be the device. More sales, a recall letter, a backlog that was "
            "entered at once, a season and a new way of coding all raise counts. Read the reports. And no rise does "
            "not mean no problem: a single serious report can matter, and a rare code seldom has enough for a test.",
        ),
    ]
    if trends.sales:
        notes.append(
            (
                "Rates",
                f"A rate is the reports of a {period} for each 1,000 units of the same {period}. For a device that "
                "stays in use, give the number in use and not the number sold. Where the units are not known, the "
                "cell is empty.",
            )
        )
    if trends.against:
        notes.append(
            (
                "Shares",
                "A share is one of the reports that have any code of the same annex. The interval is a 95% one for "
                "your share minus FDA's, by Newcombe's method. It allows for chance alone, and not for the number of "
                "codes: about 1 row in 20 is marked higher or lower by chance.",
            )
        )
    files = some([path.name for path in inputs], 20)
    return [*notes, ("Made", f"On {date.today()} by MADE {version('made-benchmark')}, from {files}.")]
