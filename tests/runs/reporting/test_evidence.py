"""The evidence on a model for coding. The histories are synthetic."""

import csv
import hashlib
import shutil
from datetime import date
from pathlib import Path

import pytest
from scipy import stats

from made_dataset import Columns, build, read_terminology
from made_runs import Run
from made_runs.coding.sheet import model_title
from made_runs.cross_fitted import CrossFittedReport, write_cross_fitted
from made_runs.reporting import evidence_of, write_evidence
from made_runs.reporting.evidence import Share
from made_runs.reporting.miscodes import likely_miscodes
from made_training.cpu.baseline import train_baseline
from tests.coded_sheets import write_csv, write_log_of_version_1
from tests.helpers import DATA
from tests.runs.reporting.looking import PHONE, assert_markup_is_text, printed_on_a4, rows_of
from tests.runs.reporting.synthetic import MARKUP

STORIES = {
    "A0401; E2403": "the handle snapped in two and nobody was hurt",
    "A0404; E2403": "a hairline crack ran along the housing and nobody was hurt",
    "A1409; E2330": "the line was blocked and the patient was in pain",
}
MISCODED_ID = '=HYPERLINK("x")'
N_REPORTS = 90


@pytest.fixture(scope="module")
def model(tmp_path_factory, terminology):
    """Report 40 tells of a crack, and is recorded as a blocked line."""
    folder = tmp_path_factory.mktemp("evidence")
    rows = [["id", "date", "text", "codes"]]
    for number in range(N_REPORTS):
        codes, story = list(STORIES.items())[number % 3]
        details = " ".join(f"w{number}x{word}" for word in range(4))  # so that the reports are no near-copies
        rows.append([f"C{number}", date.fromordinal(739_000 + number), f"{story} {details}", codes])
    rows[41] = [MISCODED_ID, rows[41][1], f"{rows[41][2]} {MARKUP}", "A1409; E2403"]
    write_csv(folder / "history.csv", rows)
    columns = Columns("text", "id", labels="codes", date="date")
    release = build(folder / "history.csv", folder / "made", terminology=terminology, columns=columns)
    return train_baseline(release, folder / "ours", model="linear")


@pytest.fixture(scope="module")
def taxonomy(terminology):
    return read_terminology(terminology)


def report(taxonomy, key, codes, scores, cluster=None):
    """A report whose predicted codes are those with a score over a half."""
    with_ancestors = {above: score for code, score in scores.items() for above in taxonomy.ancestors(code)} | scores
    predicted = taxonomy.propagate(code for code, score in scores.items() if score > 0.5)
    labels = taxonomy.propagate(codes)
    stored = {"codes": codes, "labels": labels, "predictions": predicted, "scores": with_ancestors, "uncertainty": None}
    return CrossFittedReport(key=key, id=f"C{key}", cluster=key if cluster is None else cluster, text="", **stored)


def test_the_figures_are_those_counted_by_hand(model, taxonomy, tmp_path):
    history = [
        report(taxonomy, 0, ["A0401", "E2403"], {"A0401": 0.9, "E2403": 0.9}),  # exactly right
        report(taxonomy, 1, ["A0401"], {"A0401": 0.9, "E2330": 0.9}),  # likewise, since it has no code in Annex E
        report(taxonomy, 2, ["A1409", "E2403"], {"A1409": 0.3, "A0401": 0.8, "E2403": 0.9}),  # the second is right
        report(taxonomy, 3, ["A0401", "E2330"], {"A0401": 0.9, "E2403": 0.9}),  # pain is missed
        report(taxonomy, 4, ["A1409", "E2330"], {"A1409": 0.9, "A0401": 0.6, "E2330": 0.9}),  # one is too many
    ]
    copy = Run(shutil.copytree(model.folder, tmp_path / "copy"))
    copy.update(finished=False)
    write_cross_fitted(copy.model_folder, history)
    copy.update(finished=True)
    evidence = evidence_of(copy.folder)

    def counts(accuracy):
        return accuracy.exact.count, accuracy.within_first.count, accuracy.exact.total

    assert {name: counts(one) for name, one in evidence.accuracy.items()} == {
        "AE": (2, 4, 5),
        "A": (3, 5, 5),
        "E": (3, 3, 4),
    }
    assert counts(evidence.newest["AE"]) == (0, 1, 1)
    assert counts(evidence.without_model["A"]) == (3, 5, 5)
    recalls = {one.code: (one.found.count, one.found.total, one.confirmed.total) for one in evidence.codes}
    assert recalls == {"A0401": (3, 3, 5), "A1409": (1, 2, 1), "E2330": (1, 2, 1), "E2403": (2, 2, 3)}
    assert (evidence.signs_missed.count, evidence.signs_missed.total) == (1, 2)
    assert [one.id for one in evidence.reports_with_missed_signs] == ["C3"]


@pytest.mark.parametrize("copies", [1, 5])
def test_a_shares_interval_is_clopper_and_pearsons_and_copies_do_not_narrow_it(taxonomy, copies):
    outcomes = [(report(taxonomy, key, [], {}, cluster=key % 40), key % 40 < 30) for key in range(40 * copies)]
    assert Share.of(outcomes).interval == pytest.approx(tuple(stats.binomtest(30, 40).proportion_ci()))


def test_doubt_about_a_code_that_the_model_seldom_finds_counts_for_less(taxonomy):
    found = [report(taxonomy, key, ["A0401"], {"A0401": 0.9}) for key in range(10)]
    never_found = [report(taxonomy, key, ["A1409"], {"A0404": 0.9}) for key in range(10, 20)]
    slip = report(taxonomy, 20, ["A0401"], {"A0401": 0.01, "A0404": 0.9})
    miscodes = likely_miscodes([*found, *never_found, slip], taxonomy)
    assert [miscode.report.key for miscode in miscodes] == [20, *range(10, 20)]
    assert (miscodes[0].code, miscodes[0].likelier) == ("A0401", "A0404")


def test_a_doubt_that_recurs_stands_below_a_single_one(taxonomy):
    found = [report(taxonomy, key, [code], {code: 0.9}) for key, code in enumerate(["A0401", "A1409"] * 20)]
    habit = [report(taxonomy, key, ["A1409"], {"A1409": 0.3, "A0404": 0.9}) for key in range(40, 49)]
    slip = report(taxonomy, 49, ["A0401"], {"A0401": 0.3, "A0404": 0.85})
    assert likely_miscodes([*found, *habit, slip], taxonomy)[0].report.key == 49


def test_the_command_finds_the_miscode_and_quotes_no_report(made, model):
    outcome = made("report", model.folder, "--per-report", "miscodes.csv")
    assert f"On {N_REPORTS} reports" in outcome.out
    page = Path(f"evidence-{date.today()}.html").read_text(encoding="utf-8")
    table = Path("miscodes.csv").read_text(encoding="utf-8-sig")
    first = next(csv.DictReader(table.splitlines()))
    assert (first["id"], first["doubted_code"][:5], first["likelier_code"][:5]) == (f"'{MISCODED_ID}", "A1409", "A0404")
    assert "hairline" not in page + table
    assert hashlib.sha256((model.folder / "run.json").read_bytes()).hexdigest() in page


def test_the_page_shows_the_audits_keeps_text_as_text_and_fits_a_phone_and_a_sheet(model, visit, tmp_path):
    audited = {"status": "audited", "suggested_codes": "A0401; E2403", "model": model_title(model)}
    final_codes = ["A0401; E2403", "A0401; E2403", "A0404; E2403"]
    rows = [
        audited | {"report_id": n, "text": f"Report {n}.", "decided_codes": codes}
        for n, codes in enumerate(final_codes)
    ]
    log = write_log_of_version_1(
        tmp_path / "log.csv", *rows, rows[0] | {"report_id": 9, "text": "Other.", "model": MARKUP}
    )
    write_evidence(model.folder, tmp_path / "evidence.html", log=log, with_excerpts=True)

    tab = visit(tmp_path / "evidence.html", PHONE)
    assert str(date.today()) in tab.inner_text(".scope")
    audits = rows_of(tab, "#audit-table")
    assert [audits[model_title(model)][name].text for name in ("Audited", "Share right")] == ["3", "66.7%"]
    assert audits[MARKUP]["Coded by"].under == "another model"
    assert MARKUP.lower() in rows_of(tab, "#miscode-table")[MISCODED_ID]["Report's beginning"].text.lower()
    assert_markup_is_text(tab)
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE
    assert hashlib.sha256(log.read_bytes()).hexdigest() in "".join(printed_on_a4(tab))


def test_a_stored_model_without_its_whole_history_gets_a_page_that_says_so(made):
    shutil.copytree(DATA / "stored" / "coding-v1" / "run", "old")
    assert made("report", "old", "--out", "old.html").status == 0
    assert "only for its newest reports" in Path("old.html").read_text(encoding="utf-8")


def test_what_does_not_fit_is_refused_and_nothing_is_written(made, model, run):
    Path("mine.html").write_text("mine")
    made("report", model.folder, "--out", "mine.html").refused("not replaced")
    made("report", model.folder, run.folder).refused("another run")
    made("report", model.folder, "--by", "month").refused("--by")
    made("report", model.folder, "--log", "absent.csv").refused("absent.csv")
    made("report", run.folder, "--log", "log.csv").refused("for a model for coding")
    assert [path.name for path in Path().iterdir()] == ["mine.html"]
