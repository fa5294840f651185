"""`--teacher`: the student's loss, and each kind of teacher's scores out of fold."""

import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml

from made_dataset import InputError
from made_runs import Run, write_run
from made_runs.decisions.calibrating import calibrate
from made_training import few_shot, load_model
from made_training.cpu.baseline import train_baseline
from made_training.distillation.teacher import Teacher, TeacherScores
from made_training.ensemble import write_ensemble
from made_training.options.arguments import DiscArguments
from tests.helpers import DATA, write_lines
from tests.openai_stand_in import serve_openai
from tests.training.neural.helpers import load_predictor, logged, training_sample


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trained_folds(monkeypatch):
    """Has a teacher's folds train in this process, and gives the recipe of each."""
    recipes = []
    run = subprocess.run

    def in_process(command, **options):
        if "--config" not in command:
            return run(command, **options)
        recipes.append(yaml.safe_load(Path(command[-1]).read_text()))
        return import_module(command[2]).main(command[3:])

    monkeypatch.setattr(subprocess, "run", in_process)
    return recipes


@pytest.fixture(scope="module")
def linear_run(release, tmp_path_factory):
    return train_baseline(release, tmp_path_factory.mktemp("linear"), model="linear")


def teacher_scores(teacher, release, reports, **options):
    """Reports by labels, as a student gets them."""
    scores = Teacher(DiscArguments(teacher=str(teacher), **options), release, "runs/student").scores(reports)
    return scores.dense(np.arange(len(reports)))


def gold_of(reports, release):
    return np.array([[label in codes for label in release.labels] for codes in reports["labels"].to_pylist()])


def in_first_half(reports, release):
    keys = release.table("train")["idx"].to_numpy()
    return np.isin(reports["idx"].to_numpy(), keys[: (len(keys) + 1) // 2])


def test_the_loss_mixes_the_teacher_with_the_labels_where_the_teacher_answered(train, release, caplog):
    reports = training_sample(release, 21)
    gold = gold_of(reports, release)
    soft = np.random.default_rng(0).uniform(0.01, 1, gold.shape)
    rows = [
        {"idx": key, "predictions": [], "scores": dict(zip(release.labels, scores, strict=True))}
        for key, scores in zip(reports["idx"].to_pylist(), soft.tolist(), strict=True)
    ]
    rows[1] = {"idx": rows[1]["idx"], "predictions": release.labels[:1]}  # a label without a score counts as sure
    soft[1] = np.arange(len(release.labels)) == 0
    write_lines("teacher.jsonl", rows[:0:-1])  # in another order, and without the first

    settings = {"learning_rate": 0, "global_batch_size": 21, "per_device_train_batch_size": 4, "loss": "focal"}
    settings |= {"label_weighting": "equal", "eval_strategy": "epoch", "predict": False}
    run = train("disc", "llama", teacher="teacher.jsonl", teacher_weight=0.3, **settings)
    scores = load_predictor(run).scores(reports["text"].to_pylist())
    right = np.where(gold, scores, 1 - scores)
    focal = -((1 - right) ** 2) * np.log(right)
    mixed = 0.7 * focal - 0.3 * (soft * np.log(scores) + (1 - soft) * np.log(1 - scores))
    assert logged(run)[0] == pytest.approx((focal[0].sum() + mixed[1:].sum()) / 21, rel=1e-4)
    assert "no answer for 1 of 21" in caplog.text

    write_lines("teacher.jsonl", rows)
    with pytest.raises(InputError, match="its teacher_identity"):
        train("disc", "llama", run.folder, teacher="teacher.jsonl", teacher_weight=0.3, **settings)


def test_a_cpu_teacher_knows_less_than_it_does_of_reports_that_it_learned_from(linear_run, release):
    reports = training_sample(release, 100)
    gold = gold_of(reports, release)
    rows = load_model(linear_run).predict(reports["text"].to_pylist())
    memorised = np.array([list(row.scores.values()) for row in rows])
    error = np.abs(teacher_scores(linear_run.folder, release, reports) - gold).mean()
    assert np.abs(memorised - gold).mean() < error < np.abs(gold.mean(0) - gold).mean()


def test_several_ranks_take_stored_scores_and_make_none(train, linear_run, release, monkeypatch, flags):
    reports = training_sample(release, 21)
    with monkeypatch.context() as launch, pytest.raises(InputError, match="--teacher_only"):
        launch.setenv("WORLD_SIZE", "2")
        teacher_scores(linear_run.folder, release, reports)
    arguments = flags("disc", "llama", "runs/student", teacher=linear_run.folder, teacher_only=True)
    import_module("made_training.disc_ft").main(arguments)
    assert list(Path("runs").iterdir()) == [Path("runs/teachers")]
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert teacher_scores(linear_run.folder, release, reports).shape == (21, len(release.labels))


@pytest.mark.parametrize("script", ["disc", "gen"])
def test_a_fine_tuned_teacher_is_trained_again_without_each_fold(train, release, trained_folds, script):
    settings = {"global_batch_size": 1, "max_eval_samples": 1, "max_train_samples": 7, "logging_steps": 1}
    settings |= {"constrained": True, "num_samples": 0} if script == "gen" else {}
    teacher = train(script, "llama", **settings)
    reports = training_sample(release, 7)
    found = teacher_scores(teacher.folder, release, reports, teacher_folds=2)

    first_half = in_first_half(reports, release)
    for recipe, held_out in zip(trained_folds, (first_half, ~first_half), strict=True):
        fold = Run(recipe["output_dir"])
        assert fold.metadata.settings == teacher.metadata.settings | {
            "seed": 42,
            "held_out_fold": recipe["held_out_fold"],
        }
        assert fold.metadata.losses[-1]["step"] == (~held_out).sum()
        rows = load_model(fold).predict(reports.filter(held_out)["text"].to_pylist())
        expected = [[row.scores.get(label, 0) for label in release.labels] for row in rows]
        assert found[held_out] == pytest.approx(np.array(expected), abs=2e-4)

    assert (teacher_scores(teacher.folder, release, reports, teacher_folds=2) == found).all()
    assert len(trained_folds) == 2


def test_a_taught_teacher_with_its_own_loss_needs_trust_and_the_same_file(train, linear_run, release, trained_folds):
    Path("mine.py").write_text("def loss(logits, targets):\n    return (logits.sigmoid() - targets) ** 2")
    settings = {"loss": "mine.py:loss", "teacher": linear_run.folder, "max_eval_samples": 1}
    teacher = train("disc", "llama", **settings)
    reports = release.table("train").slice(0, 2)
    with pytest.raises(InputError, match=r"runs the code of .*mine\.py:loss.*--trust_code"):
        teacher_scores(teacher.folder, release, reports)
    teacher_scores(teacher.folder, release, reports, trust_code=True)
    [recipe] = trained_folds
    assert Run(recipe["output_dir"]).metadata.settings == teacher.metadata.settings | {
        "seed": 42,
        "held_out_fold": "1/5",
    }
    Path("mine.py").write_text("")
    with pytest.raises(InputError, match="has changed"):
        teacher_scores(teacher.folder, release, reports, trust_code=True)


def test_a_fold_that_fails_to_train_leaves_its_recipe(train, release, monkeypatch):
    teacher = train("disc", "llama", max_train_samples=2, max_eval_samples=1)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: None)
    with pytest.raises(InputError, match=r"accelerate launch -m made_training.disc_ft --config .*fold-1-of-5\.yaml"):
        teacher_scores(teacher.folder, release, release.table("train"))
    assert len(list(Path("runs/teachers").glob("*/fold-*.yaml"))) == 5


def test_a_served_teacher_never_sees_a_report_as_its_own_example_and_is_paid_once(release):
    reports = training_sample(release, 6)
    with serve_openai() as server:
        settings = {"dataset": release.dataset, "model": "m", "base_url": f"{server.url}/v1", "shots": 3}
        settings |= {"output_dir": "served", "max_eval_samples": 1, "max_validation_samples": 0}
        few_shot.main([f"--{key}={value}" for key, value in settings.items()])
        server.requests.clear()
        with pytest.raises(InputError, match=r"allow.remote"):
            teacher_scores("served", release, reports)
        assert server.requests == []

        found = teacher_scores("served", release, reports, allow_remote=True)
        prompts = [request["messages"][-1]["content"] for request in server.requests]
        assert len(prompts) == 6
        for text in reports["text"].to_pylist():
            assert max(prompt.count(text) for prompt in prompts) == 1
        assert found.max(axis=1) == pytest.approx(np.exp(-0.25))

        # Other reports make other files of scores, and the answers are still there.
        assert (teacher_scores("served", release, reports.slice(0, 5), allow_remote=True) == found[:5]).all()
        assert len(server.requests) == 6


def test_an_ensemble_fuses_its_members_scores_and_a_calibration_is_kept(linear_run, cpu_run, release):
    reports = training_sample(release, 60)
    gold = gold_of(reports, release)
    ensemble = write_ensemble([linear_run.folder, cpu_run.folder], "ensemble")
    calibrate(linear_run.folder, "calibrated")
    linear = teacher_scores(linear_run.folder, release, reports)
    for teacher in (ensemble.folder, "calibrated"):
        found = teacher_scores(teacher, release, reports)
        assert np.abs(found - linear).max() > 0.01
        assert np.square(found - gold).mean() < np.square(gold.mean(0) - gold).mean()


def test_what_could_leak_or_cannot_be_trained_again_is_refused(train, release, linear_run):
    reports = training_sample(release, 2)
    for_coding = train_baseline(release, "coding", model="linear", purpose="coding")
    external = write_run("external", release, name="mine", test=[[]] * release.size("test"))
    first = train("disc", "llama", max_train_samples=2, predict=False)
    trained_on = train("disc", "llama", model_name_or_path=first.model_folder, max_train_samples=2, max_eval_samples=1)
    for teacher, message in (
        (for_coding.folder, "learned from validation and test"),
        (shutil.copytree(DATA / "stored" / "v1" / "stack", "other"), "made on other data"),
        (external.folder, "give that predictions file"),
        (first.folder, "not finished"),
        (trained_on.folder, "may have learned from the training reports"),
        (linear_run.predictions_file("test"), "none of the training reports"),
    ):
        with pytest.raises(InputError, match=message):
            teacher_scores(teacher, release, reports)


def test_stored_scores_open():
    """The file is synthetic, and is never regenerated."""
    scores = TeacherScores.load(DATA / "stored" / "teacher-scores-v1.npz")
    np.testing.assert_array_equal(scores.dense(np.arange(2)), [[0.5, 0, 0.25], [np.nan] * 3])
