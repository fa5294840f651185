"""From files of coded reports to the workbook of trends."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from made_core.errors import InputError
from made_core.files import StrPath, as_list, require_not_input
from made_core.outputs import OutputKind
from made_dataset.readers.sheets.spreadsheet import Columns
from made_dataset.readers.terminology_files import Edition
from made_dataset.taxonomy import LABEL_ANNEXES, Taxonomy
from made_dataset.terminology import FDA_ANNEXES_URL, find_terminology, merge, with_hierarchy

from .comparison import compare
from .complaints import ComplaintFiles, each_once
from .counts import count
from .periods import MONTHS_IN, PeriodName
from .result import Trends
from .rises import find_rises
from .sales import sales_for
from .sheets import write_workbook

TRENDS = OutputKind("workbook of trends")


def _require_writable(out: Path) -> None:
    if out.suffix.lower() != ".xlsx":
        raise InputError(f"{out} must be a workbook, since it has several sheets and charts. End --out with .xlsx.")
    TRENDS.require_replaceable(out)
    if out.exists():
        out.open("ab").close()  # fails for a file that Excel has open


def _terminology(given: Sequence[StrPath], inputs: Sequence[ComplaintFiles]) -> Taxonomy:
    """Returns the terminology at hand, with any further codes that the final tables list. Nothing is downloaded."""
    tables = [table for files in inputs for table in files.final_tables.values()]
    carried = {code: term for table in tables for code, term in (table.taxonomy or {}).items()}
    has_terms_to_read = any(files.others.files for files in inputs)
    if carried and not (given or has_terms_to_read):
        return Taxonomy(carried)
    among_inputs = [source for files in inputs for source in files.others.terminology]
    editions = find_terminology(given, among_inputs, download=False)
    if any(edition.terms for edition in editions.values()):
        known = with_hierarchy(editions).all_annexes
        return Taxonomy(carried | known.terms, known.aliases, known.release, known.uncoded)
    if has_terms_to_read and not carried:
        raise InputError(
            f"The IMDRF terminology is needed to read the codes. Open {FDA_ANNEXES_URL} in a browser, save the "
            "workbook, and give it with --terminology FILE."
        )
    # Merging adds the other spellings that FDA's reports use.
    edition = Edition("The final table")
    for code, term in carried.items():
        (edition.terms if code[0] in LABEL_ANNEXES else edition.other_terms)[code] = term
    return merge([edition]).all_annexes


def trends(
    inputs: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    columns: Columns | None = None,
    terminology: StrPath | Sequence[StrPath] = (),
    period: PeriodName = "month",
    sales: StrPath | None = None,
    against: StrPath | Sequence[StrPath] = (),
    first: date | None = None,
    last: date | None = None,
    encoding: str | None = None,
) -> Trends:
    """Counts coded reports by product, code and period, and finds the codes that rose, as `made trends` does.

    Args:
        inputs: Final tables from `made review`, coded histories or FDA's files, or folders of them.
        out: The workbook to write. Without it, nothing is written.
        columns: The columns of a history, which needs `labels` and `date`. Its `device` names the product. For a
            final table, `date` and `device` stand in for those that it was coded with. For FDA's files, `device` can
            be "brand_name", "generic_name" or "manufacturer" in place of the product code.
        terminology: One or more terminology files. By default the codes that a final table lists, or else
            `MADE_TERMINOLOGY` or a cached workbook.
        period: "month" or "quarter".
        sales: A table of units by product and month or quarter. Rises are then judged by the rates.
        against: FDA's files on similar devices, to compare each code's share with.
        first: The first day to count. By default, that of the earliest report.
        last: The last day to count, up to which the input is complete. By default, that of the latest report.
        encoding: Of text files that are not Unicode. By default cp1252.

    Returns:
        The counts, the rates, the rises and the comparison.

    Examples:
        >>> found = trends("final.xlsx", "trends.xlsx", sales="sales.csv")
        >>> [(rise.product, rise.code) for rise in found.rises]
    """
    if period not in MONTHS_IN:
        raise InputError(f"--period cannot be {period!r}. Give month or quarter.")
    if first and last and first > last:
        raise InputError(f"The dates are out of order: --from {first} is after --until {last}. Change one of them.")
    if last and last > date.today():
        raise InputError(f"--until {last} is in the future. Give the last day up to which the input is complete.")
    require_not_input(out, [*as_list(inputs), *as_list(against), sales])
    if out:
        _require_writable(Path(out))
    own = ComplaintFiles(as_list(inputs), columns, encoding)
    fdas = ComplaintFiles(as_list(against), encoding=encoding) if against else None
    taxonomy = _terminology(as_list(terminology), [own, fdas] if fdas else [own])

    rows = own.read(taxonomy)
    complaints = each_once(rows)
    counts = count(complaints, taxonomy, period, first, last)
    units = sales_for(counts, Path(sales), encoding) if sales else None
    rises = find_rises(counts, units.units if units else None)
    found = Trends(counts, rises or [], is_tested=rises is not None, repeats=len(rows) - len(complaints), sales=units)
    if fdas:
        found.against = compare(counts, each_once(fdas.read(taxonomy)))
    if out:
        with TRENDS.replacing(Path(out)) as temporary:
            write_workbook(found, temporary, own.paths)
    return found
