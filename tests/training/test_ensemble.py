"""`made ensemble`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import bernoulli
from sklearn.metrics import f1_score

from made_dataset import Columns, InputError, load
from made_dataset.sample import write_complaints
from made_dataset.taxonomy import Taxonomy, Term
from made_runs import Outputs, Run, score, write_run
from made_runs.decisions.deciding import decide
from made_runs.metadata import ReleaseReference
from made_runs.task import Task
from made_runs.thresholds import shared
from made_training import code_reports, few_shot, load_model
from made_training.cpu.baseline import train_baseline
from made_training.ensemble import Ensemble, disagreement, write_ensemble
from tests.helpers import DATA, read_lines, write_json
from tests.openai_stand_in import serve_openai


def test_disagreement_worked_by_hand():
    assert disagreement([["a", "b"], ["b", "c"], ["a", "b"]]) == pytest.approx(1 - (1 / 3 + 1 + 1 / 3) / 3)
    assert disagreement([[], []]) == 0


def test_it_matches_the_better_member_at_the_head_and_at_the_tail():
    """Synthetic: each member knows one bucket, and gives confident noise for the other."""
    rng = np.random.default_rng(0)
    shares = np.concatenate([np.geomspace(0.4, 0.1, 10), np.geomspace(0.02, 0.005, 30)])
    is_head = shares > 0.05
    labels = [f"A{number:02}" for number in range(1, 41)]
    task = Task(
        labels,
        {},
        Taxonomy({label: Term(label, paths=((label,),)) for label in labels}),
        (shares * 10_000).astype(int).tolist(),
        10_000,
    )

    def split(size):
        gold = rng.random((size, 40)) < shares
        members = []
        for knows in (is_head, ~is_head):
            believed = np.where(knows, gold, rng.random(gold.shape) < shares)
            scores = expit(rng.normal(8.0 * believed - 4, 1.6)).astype(np.float32)
            members.append(Outputs.of_scores(labels, range(size), scores, scores > 0.5))
        return members, gold

    validation, validation_gold = split(1_500)
    test, gold = split(3_000)
    fused = Ensemble.fit(validation, validation_gold, task)(test, task).chosen()
    for number, bucket in enumerate((is_head, ~is_head)):
        counts = np.array(task.label_counts)[bucket]
        thresholds = shared(validation[number].dense[:, bucket], validation_gold[:, bucket], counts)
        better = f1_score(gold[:, bucket], test[number].dense[:, bucket] >= thresholds, average="macro")
        worse = f1_score(gold[:, bucket], test[1 - number].chosen()[:, bucket], average="macro")
        assert f1_score(gold[:, bucket], fused[:, bucket], average="macro") > better - 0.02 > worse + 0.3


@pytest.fixture
def server():
    with serve_openai() as stand_in:
        yield stand_in


def test_it_codes_and_publishes_without_its_members_and_asks_before_it_sends(made, release, cpu_run, server):
    shutil.copytree(cpu_run.folder, "cpu")
    Path("prompt.txt").write_text("Code this. A secret instruction.")
    flags = ["--model=m", f"--base_url={server.url}/v1", "--max_eval_samples=30", "--system_prompt=prompt.txt"]
    few_shot.main([*flags, f"--dataset={release.dataset}", "--output_dir=served"])
    asked = len(server.requests)
    outcome = made("ensemble", "cpu", "served", "--out", "both")
    assert outcome.status == 0
    assert "30 test reports that all runs predict" in outcome.err
    shutil.rmtree("cpu")
    shutil.rmtree("served")
    found = score("both")
    assert found["n_evaluated"] == 30
    assert "disagreement" in found["signals"]

    write_complaints(Path("in.csv"), 3)
    host = server.url.removeprefix("http://")
    made("predict", "both", "in.csv", "--text-column", "Description", "--out", "c.csv").refused(host, "--allow-remote")
    assert len(server.requests) == asked
    sheet = code_reports("both", "in.csv", columns=Columns("Description"), allow_remote=True)
    assert f"sent to {host}" in sheet.about["Made"]
    assert len(server.requests) > asked
    assert any(report.answer.nearest for report in sheet.reports)

    assert made("publish", "me/m", "--run", "both", "--dry-run", "--out", "up").status == 0
    files = [path for path in Path("up").rglob("*") if path.is_file()]
    assert "stack.npz" in {path.name for path in files}
    assert not list(Path("up").rglob("*.parquet"))
    assert "allow_remote=True" in Path("up/README.md").read_text(encoding="utf-8")
    for withheld in (host, "secret instruction", "Synthetic definition", str(release.dataset)):
        assert not [path for path in files if withheld.encode() in path.read_bytes()], withheld
    assert made("publish", "me/m", "--run", "both", "--with-text", "--dry-run", "--out", "whole").status == 0
    made("predict", "whole", "in.csv", "--text-column", "Description", "--out", "c.csv").refused("--base-url")
    access = {"base_url": f"{server.url}/v1", "allow_remote": True, "dataset": release.dataset}
    again = code_reports("whole", "in.csv", columns=Columns("Description"), **access)
    assert [report.answer.labels for report in again.reports] == [report.answer.labels for report in sheet.reports]


def test_a_member_may_be_an_ensemble_with_a_step_and_damage_to_it_is_found(made, release, cpu_run):
    linear = train_baseline(release, "linear", model="linear")
    wide = decide(write_ensemble([cpu_run.folder, linear.folder], "inner").folder, "wide", "recall=0.9")
    outer = write_ensemble([wide.folder, linear.folder], "outer")
    assert made("publish", "me/m", "--run", "outer", "--dry-run", "--out", "up").status == 0
    assert not list(Path("up").rglob("*.parquet"))
    rows = load_model("up").predict(release["test"]["text"][:5])
    stored = read_lines(outer.predictions_file("test"))[:5]
    assert [row.uncertainty for row in rows] == pytest.approx([row["uncertainty"] for row in stored], abs=1e-3)
    write_complaints(Path("in.csv"), 1)
    write_json(Path("up/members/0/decision.json"), {})
    made("predict", "up", "in.csv", "--text-column", "Description", "--out", "c.csv").refused(
        "decision.json is damaged"
    )


def test_mutual_information_comes_from_the_members_scores(release, tmp_path):
    rng = np.random.default_rng(0)
    shapes = {split: (2, release.size(split), len(release.labels)) for split in ("validation", "test")}
    scores = {split: rng.random(shape) ** 8 for split, shape in shapes.items()}
    for n in range(2):
        write_run(tmp_path / f"{n}", release, name="m", validation=scores["validation"][n], test=scores["test"][n])
    rows = read_lines(write_ensemble([tmp_path / "0", tmp_path / "1"], tmp_path / "both").predictions_file("test"))
    expected = bernoulli.entropy(scores["test"].mean(axis=0)) - bernoulli.entropy(scores["test"]).mean(axis=0)
    found = [row["signals"]["mutual_information"] for row in rows]
    assert [signal["report"] for signal in found] == pytest.approx(expected.sum(axis=1), abs=1e-4)
    of_first = {code: expected[0, release.labels.index(code)] for code in rows[0]["predictions"]}
    assert found[0]["labels"] == pytest.approx(of_first, abs=1e-5)


def test_a_report_that_one_member_failed_on_has_no_row(release, cpu_run, tmp_path):
    codes = {split: list(release[split]["labels"]) for split in ("validation", "test")}
    other = write_run(tmp_path / "other", release, name="m", **codes)
    lines = other.predictions_file("test").read_text().splitlines(keepends=True)
    other.predictions_file("test").write_text("".join(lines[1:]))
    other.update(finished=True, failed=[{"split": "test", "idx": release["test"]["idx"][0], "cause": "timeout"}])
    found = score(write_ensemble([cpu_run.folder, other.folder], tmp_path / "both").folder)
    assert found["n_evaluated"] == len(lines) - 1
    assert found["jaccard"] > 0.95
    with pytest.raises(InputError, match="its member m holds predictions"):
        load_model(tmp_path / "both")


def test_what_cannot_be_fused_is_refused(made, release, cpu_run):
    made("ensemble", cpu_run.folder).refused("two or more")
    made("ensemble", cpu_run.folder, cpu_run.folder).refused("named twice")
    write_run("other", release, name="m", test=list(release["test"]["labels"]))
    made("ensemble", cpu_run.folder, "other").refused("0 validation predictions")
    made("ensemble", cpu_run.folder, "other", "--out", "other", "--overwrite").refused("itself")
    other = Run("other")
    other.update(release=ReleaseReference("2019q1", "0" * 16, None, synthetic=True))
    made("ensemble", cpu_run.folder, "other").refused("2019q1", "same release")
    assert not Path("runs/ensemble").exists()


def test_a_stored_ensemble_with_a_decision_codes_as_it_did():
    """One member has a classifier's signals, and the other is from before there were any."""
    folder = DATA / "stored" / "v1-steps" / "decided-ensemble"
    rows = load_model(folder).predict(load(DATA / "stored" / "v1" / "made").table("test")["text"].to_pylist())
    stored = read_lines(folder / "test.jsonl")
    assert [row.predictions for row in rows] == [row["predictions"] for row in stored]
    assert [row.uncertainty for row in rows] == pytest.approx([row["uncertainty"] for row in stored], abs=1e-3)
