"""Codes outside the vocabulary, negation, and folds of device families. All reports are synthetic."""

from datetime import date, timedelta

import numpy as np
import pytest
from scipy import sparse

import made_dataset
from made_dataset import Columns
from made_dataset.report import Report
from made_dataset.taxonomy import Taxonomy, Term
from made_runs.decisions.deciding import decide
from made_runs.task import Task
from made_training import code_reports, load_model
from made_training.cpu.baseline import train_baseline
from made_training.cpu.stack import families
from made_training.cpu.stack.label_sets import HeldOut, LabelSelector, NewDeviceRule
from made_training.ensemble import write_ensemble
from tests.helpers import as_csv, read_lines, record, write_json

# Each maker has its own wording and its own signs, so a held-out family needs codes that the others never had.
MAKERS = {
    "alpha": ["Pain", "Arrhythmia", "Dyspnea"],
    "bravo": ["Pain", "Headache", "Hyperglycemia"],
    "charlie": ["Pain", "Cardiac Arrest", "Nausea"],
    "delta": ["Pain", "Impaired Healing", "Foreign Body In Patient"],
}
UNSEEN = "E120203"  # Hypercalcemia


def write_reports(path):
    reports = []
    for number in range(180):
        maker = list(MAKERS)[number % 4]
        sign = MAKERS[maker][number // 4 % 3]
        day = date(2023, 1, 1) + timedelta(number) if number < 130 else date(2024 + number % 2, 1, 1)
        filler = " ".join(f"{maker}{letter * 3}" for letter in "bcdfghjklmnpqrstvwxz")
        device = {"brand_name": maker, "manufacturer_d_name": f"{maker}co", "device_report_product_code": maker[:3]}
        reports.append(record(number + 1, f"{day:%Y%m%d}", f"{filler} {number}. {sign}.", patient=[sign], device=[]))
        reports[-1]["device"] = [device]
    return write_json(path, reports)


@pytest.fixture(scope="module")
def run(tmp_path_factory, terminology):
    folder = tmp_path_factory.mktemp("makers")
    release = made_dataset.build(write_reports(folder / "reports.json"), folder / "made", terminology=terminology)
    assert UNSEEN not in release.labels
    return train_baseline(release, folder / "run")


def coded(run, folder, *texts, out=None):
    (folder / "in.csv").write_text(as_csv([["Text"], *([text] for text in texts)]))
    return code_reports(run, folder / "in.csv", out, columns=Columns("Text"))


def test_a_sheet_has_a_code_that_training_lacks_and_marks_it(run, tmp_path):
    sheet = coded(run, tmp_path, "There was hypercalcemia.", "There was pain.", out=tmp_path / "out.jsonl")
    unseen, seen = read_lines(tmp_path / "out.jsonl")
    assert (unseen["annex_e_codes"][0], unseen["annex_e_terms"][0]) == (UNSEEN, "Hypercalcemia [unseen in training]")
    assert seen["annex_e_terms"] == ["Pain"]
    assert "unseen in training" in str(sheet.reports[0].codes["E"][0])
    assert "Unseen codes" in sheet.about


@pytest.mark.parametrize("step", ["decide", "ensemble"])
def test_an_unseen_code_passes_through_a_decision_and_an_ensemble(run, tmp_path, step):
    derived = decide(run.folder, tmp_path / "decided")
    if step == "ensemble":
        derived = write_ensemble([derived.folder, run.folder], tmp_path / "ensemble")
    [own], [report] = (coded(one, tmp_path, "There was hypercalcemia.").reports for one in (run, derived))
    [code] = [code for code in report.codes["E"] if code.unseen]
    assert (code.code, code.confidence) == (UNSEEN, own.answer.confidences[UNSEEN])
    assert code.words == ("there was hypercalcemia",)


def test_benchmark_predictions_stay_inside_the_vocabulary(run):
    [row] = load_model(run).predict(["There was hypercalcemia."])
    assert list(row.scores) == run.task().labels
    assert set(row.predictions) <= set(row.scores)


@pytest.mark.parametrize("text", ["No hypercalcemia.", "She denies hypercalcemia.", "Hypercalcemia was not observed."])
def test_a_negated_mention_is_no_evidence_for_an_unseen_code(run, tmp_path, text):
    [report] = coded(run, tmp_path, text).reports
    assert UNSEEN not in [*report.answer.labels, *report.answer.confidences]


def text_of(brand, maker, description, event_type=""):
    report = Report(1, brand_name=brand, manufacturer=maker, description_blocks=[description], event_type=event_type)
    return report.text()


def test_a_makers_like_products_are_one_family():
    texts = [
        text_of("pacer", "heartco", "the generator paced poorly"),
        text_of("lead", "heartco", "the lead paced poorly"),
        text_of("lens", "eyeco", "blurred vision"),
        text_of("lens toric", "", "haze"),
        text_of("", "", "something"),
    ]
    pacer, lead, lens, uncoded, nameless = families.device_families(texts, ["AAA", "BBB", "CCC", None, None])
    assert pacer == lead != lens == uncoded
    assert nameless == -1


def test_folds_hold_whole_families_out_and_score_only_some_of_a_large_one():
    of_reports = np.repeat([-1, 0, 1, 2, 3, 4], [50, 200, 90, 60, 30, 10])
    folds = families.family_folds(of_reports, seed=0)
    assert [np.unique(of_reports[fold.held_out]).tolist() for fold in folds] == [[0], [1], [2], [3, 4]]
    assert [(len(fold.held_out), len(fold.scored)) for fold in folds] == [(200, 150), (90, 90), (60, 60), (40, 40)]
    assert all(set(fold.scored) <= set(fold.held_out) for fold in folds)
    assert families.family_folds(np.array([-1, 0, 0]), seed=0) == []


def test_a_family_weighs_the_root_of_its_size_in_the_priors():
    texts = [text_of("a", "b", "c", kind) for kind in ["Malfunction"] * 9 + ["Serious Injury", ""]]
    assert families.event_types(texts).tolist() == [2] * 9 + [1, -1]
    gold = sparse.csr_array(np.array([[1.0]] * 9 + [[0.0]]))
    found = families.Priors(gold, np.array([0] * 9 + [1]), families.event_types(texts[:10]))(texts[8:])
    overall = 3 / (3 + 1 + 1)
    assert found["priors.event_rate"][:, 0] == pytest.approx([(3 + overall) / 4, overall / 2, overall])


def test_far_from_training_it_expects_what_held_out_families_got():
    taxonomy = Taxonomy({"A01": Term("One"), "A02": Term("Two")})
    task = Task(list(taxonomy), {}, taxonomy, [50, 50], 100)
    random = np.random.default_rng(0)
    probabilities = np.tile(np.float32([0.9, 0.05]), (400, 1))

    def gold(share_right):
        is_right = np.arange(400) < share_right * 400
        return np.column_stack([is_right, ~is_right])

    new_devices = NewDeviceRule.fit(HeldOut(probabilities, random.uniform(0.1, 0.3, 400), gold(0.4)), task)
    selector = LabelSelector.fit(HeldOut(probabilities, random.uniform(0.5, 0.9, 400), gold(0.9)), task, new_devices)
    errors = selector(probabilities[:2], np.array([0.7, 0.2]), task).errors
    assert errors == pytest.approx([0.1, 0.6], abs=0.05)
