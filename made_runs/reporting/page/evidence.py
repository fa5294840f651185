"""Writes the evidence on a model for coding as a dated page, and its likely miscodes as a spreadsheet."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from statistics import fmean

from made_core.csv_cells import csv_text
from made_core.errors import InputError
from made_core.files import StrPath, require_not_input, sha256
from made_runs.coding.sheet import model_title
from made_runs.cross_fitted import NAME, CrossFittedReport
from made_runs.metadata import library_versions
from made_runs.outputs import EVIDENCE_PAGE, MISCODE_TABLE
from made_runs.run_files import INFO
from made_runs.screening.harmless import clinical_signs

from ..evidence import Evidence, Share, evidence_of
from ..miscodes import Miscode
from ..table import Cell, Column, Figure, Name, Table
from .rendering import render

LISTED_MISCODES = 50
LISTED_REPORTS = 50  # whose harm was missed
_SCOPES = {"AE": "Whole report", "A": "Device problem (Annex A)", "E": "Clinical signs (Annex E)"}
_TEXT = Column("Report's beginning", style="text")


def _percent(value: float | None) -> Figure:
    return Figure(value, is_percent=True)


def _figure(share: Share) -> Figure:
    return Figure(share.value, interval=share.interval, is_percent=True)


def _named(codes: Iterable[str], evidence: Evidence) -> str:
    return "; ".join(f"{code} {evidence.taxonomy[code].term}" for code in codes)


def _accuracy_table(evidence: Evidence) -> Table:
    parts = {"The model": evidence.accuracy, "On the newest fifth": evidence.newest, "No model": evidence.without_model}
    columns = [Column(heading, group=group) for group in parts for heading in ("Exactly right", "Within three")]
    rows: list[list[Cell]] = []
    for annexes, title in _SCOPES.items():
        if total := evidence.accuracy[annexes].exact.total:
            shares = [share for part in parts.values() for share in (part[annexes].exact, part[annexes].within_first)]
            rows.append([Name(title, f"{total:,} reports"), *map(_figure, shares)])
    return Table(["Codes", *columns], rows, "accuracy-table", "How often the suggestions are right")


def _recall_table(evidence: Evidence) -> Table:
    recorded = "Reports recorded with it"
    suggested = "Reports that it is suggested for"
    header = [Column("Code", style="code")]
    header += [Column(heading, group=recorded) for heading in ("Recorded", "Recall", "Within three")]
    header += [Column(heading, group=suggested) for heading in ("Suggested", "Precision")]
    rows: list[list[Cell]] = [
        [
            Name(one.code, evidence.taxonomy[one.code].term),
            *(one.found.total, _figure(one.found), _figure(one.within_first)),
            *(one.confirmed.total, _figure(one.confirmed)),
        ]
        for one in evidence.codes
    ]
    return Table(header, rows, "recall-table", "Recall by code")


def _independent(count: int, total: int) -> Share:
    return Share(count, total, total)


def _harm_table(evidence: Evidence) -> Table:
    checks = [(Name("No clinical sign was suggested", "in the whole history"), evidence.signs_missed)]
    if harm := evidence.harm:
        for details, keys in (
            ("as they are", harm.missed),
            ("with their event types hidden", harm.missed_without_type),
        ):
            name = Name("No rule sent it to review", f"the newest reports, {details}")
            checks.append((name, _independent(len(keys), harm.harmful)))
    rows: list[list[Cell]] = [[name, share.total, share.count, _figure(share)] for name, share in checks]
    return Table(["Check", "With harm", "Missed", "Share missed"], rows, "harm-table", "Harm missed")


def _report_table(evidence: Evidence, reports: Iterable[CrossFittedReport], name: str, with_excerpts: bool) -> Table:
    header = [Column("Report"), Column("Recorded clinical signs", style="text"), *[_TEXT] * with_excerpts]
    rows: list[list[Cell]] = [
        [report.id, _named(clinical_signs(report.codes), evidence) or "None", *[report.text] * with_excerpts]
        for report in reports
    ]
    return Table(header, rows[:LISTED_REPORTS], name, "Reports whose harm was missed")


def _audit_table(evidence: Evidence) -> Table:
    rows: list[list[Cell]] = []
    for model, audit in (evidence.audits or {}).items():
        name = Name(model, "this model" if model == model_title(evidence.run) else "another model")
        right = _independent(audit.jaccards.count(1), len(audit.jaccards))
        rows.append([name, right.total, right.count, _figure(right), Figure(fmean(audit.jaccards))])
    header = ["Coded by", "Audited", "Exactly right", "Share right", "Mean Jaccard"]
    return Table(header, rows, "audit-table", "The audits so far")


def _miscode_table(evidence: Evidence, miscodes: Iterable[Miscode], with_excerpts: bool) -> Table:
    recorded = "Recorded, and doubted"
    likelier = "The model would give"
    header = [Column("Report"), Column("Place", lower_is_better=True)]
    header += [Column("Doubted code", group=recorded, style="text"), Column("Chance", group=recorded)]
    header += [Column("Likelier code", group=likelier, style="text"), Column("Chance", group=likelier)]
    rows: list[list[Cell]] = [
        [
            miscode.report.id,
            place,
            *(_named([miscode.code], evidence), _percent(miscode.probability)),
            *(_named([miscode.likelier], evidence), _percent(miscode.likelier_probability)),
            *[miscode.report.text] * with_excerpts,
        ]
        for place, miscode in enumerate(miscodes, 1)
    ]
    return Table([*header, *[_TEXT] * with_excerpts], rows, "miscode-table", "Likely miscodes")


def _miscode_csv(evidence: Evidence, with_excerpts: bool) -> str:
    header = ["place", "id", "recorded_codes", "doubted_code", "doubted_chance", "likelier_code", "likelier_chance"]
    rows: list[list[object]] = [[*header, *["text"] * with_excerpts]]
    for place, miscode in enumerate(evidence.miscodes, 1):
        report = miscode.report
        doubted = (_named([miscode.code], evidence), miscode.probability)
        likelier = (_named([miscode.likelier], evidence), miscode.likelier_probability)
        rows.append([place, report.id, "; ".join(report.codes), *doubted, *likelier, *[report.text] * with_excerpts])
    return csv_text(rows, "\r\n")


def _versions(evidence: Evidence) -> dict[str, str]:
    metadata = evidence.run.metadata
    return {
        "Model, as coded sheets name it": model_title(evidence.run),
        "Kind of model": f"{metadata.model}, with seed {metadata.seed}",
        "History": f"Release {metadata.release.name}, with {evidence.n_learned:,} reports",
        "Newest report": metadata.training_cutoff or "Not dated",
        "Terminology": evidence.taxonomy.release or "Its file names no edition",
        "Trained with": ", ".join(f"{name} {version}" for name, version in metadata.versions.items()),
        "This page was written with": f"made-benchmark {library_versions()['made-benchmark']}",
    }


def _hashes(evidence: Evidence, log: StrPath | None) -> dict[str, str]:
    """Returns SHA-256 hashes, which an auditor can check without MADE."""
    files = {INFO: evidence.run.folder / INFO}
    files |= {f"model/{name}": path for name, path in sorted(evidence.run.model_files().items())}
    if log is not None:
        files[f"The log of decisions, {Path(log).name}"] = Path(log)
    return {name: sha256(path) for name, path in files.items()}


def evidence_page(evidence: Evidence, *, log: StrPath | None = None, with_excerpts: bool = False) -> str:
    """Returns the page, with today's date."""
    by_key = {report.key: report for report in evidence.history}
    harm = evidence.harm
    passed = (
        [by_key[key] for key in dict.fromkeys(harm.missed + harm.missed_without_type) if key in by_key] if harm else []
    )
    title = model_title(evidence.run)
    return render(
        "evidence.html",
        evidence=evidence,
        title=title,
        today=date.today(),
        is_whole=evidence.run.has_model_file(NAME),
        with_excerpts=with_excerpts,
        exact=_figure(evidence.accuracy["AE"].exact),
        within_first=_figure(evidence.accuracy["AE"].within_first),
        own_audit=(evidence.audits or {}).get(title),
        accuracy=_accuracy_table(evidence),
        recall=_recall_table(evidence),
        harm=_harm_table(evidence),
        passed=_report_table(evidence, passed, "passed-table", with_excerpts),
        without_sign=_report_table(evidence, evidence.reports_with_missed_signs, "signs-table", with_excerpts),
        audits=_audit_table(evidence),
        miscodes=_miscode_table(evidence, evidence.miscodes[:LISTED_MISCODES], with_excerpts),
        versions=_versions(evidence),
        hashes=_hashes(evidence, log),
    )


def write_evidence(
    run: StrPath,
    out: StrPath,
    *,
    log: StrPath | None = None,
    per_report: StrPath | None = None,
    with_excerpts: bool = False,
    dataset: StrPath | None = None,
) -> Evidence:
    """Writes the evidence on a model for coding as one dated page, as `made report` does for such a model.

    Args:
        run: The model's folder.
        out: The page. Only an unedited page of evidence is replaced.
        log: The log of decisions that `made review` keeps, for the audits so far.
        per_report: Write every report whose codes the model doubts to this CSV file, the likeliest miscode first.
        with_excerpts: Quote the beginning of each listed report. Otherwise the files name reports only by their ids.
        dataset: Where the model's dataset is, if it has moved. Only a model of an earlier version of MADE needs it.

    Returns:
        The figures that the page shows.

    Examples:
        >>> write_evidence("runs/ours", "evidence.html", log="decisions.csv").accuracy["AE"].exact.value
    """
    if per_report and Path(per_report).resolve() == Path(out).resolve():
        raise InputError(f"Two outputs would be written to {out}. Give each its own name.")
    for path, kind in ((out, EVIDENCE_PAGE), (per_report, MISCODE_TABLE)):
        if path:
            require_not_input(path, [run, log])
            kind.require_replaceable(Path(path))
    evidence = evidence_of(run, log=log, dataset=dataset)
    EVIDENCE_PAGE.write_text(Path(out), evidence_page(evidence, log=log, with_excerpts=with_excerpts))
    if per_report:
        with MISCODE_TABLE.replacing(Path(per_report)) as temporary:
            # Without a byte-order mark, Excel reads Windows-1252.
            temporary.write_text(_miscode_csv(evidence, with_excerpts), encoding="utf-8-sig", newline="")
    return evidence
