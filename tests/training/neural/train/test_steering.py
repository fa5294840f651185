"""Validation while training: the benchmark's metrics, the best checkpoint, early stopping, and TensorBoard."""

import shutil
import sys

import pytest
import torch

from made_core.errors import InputError
from made_runs import Run
from made_runs.metadata import BestStep
from made_training import disc_ft
from made_training.neural.train.steering import EarlyStopping, steering_settings
from tests.training.neural.helpers import saved_weights, validation_scores

STEPS = {"max_steps": 8, "eval_steps": 1, "global_batch_size": 4, "max_length": 32}
# Best at step 2; steps 3 to 5 do not beat it, and step 6 would.
COURSE = {1: 0.1, 2: 0.5, 3: 0.4, 4: 0.5, 5: 0.3, 6: 0.9, 7: 0.9, 8: 0.9}


@pytest.fixture
def scripted(monkeypatch):
    """Has macro-F1 take `COURSE`, and gives the weights at each validation."""
    seen = {}

    def metrics(trainer, evaluation):
        step = trainer.state.global_step
        seen[step] = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
        return {"macro_f1": COURSE[step]}

    monkeypatch.setattr(disc_ft.ClassifierTrainer, "validation_metrics", metrics)
    return seen


def test_a_classifier_logs_what_its_finished_run_scores(train, release):
    run = train("disc", "modernbert", metric_for_best_model="jaccard", max_eval_samples=41, **STEPS | {"eval_steps": 3})
    validations = {entry["step"]: entry for entry in run.metadata.validations}
    assert list(validations) == [3, 6, 8]
    best = max(validations.values(), key=lambda entry: entry["jaccard"])
    assert run.metadata.best == BestStep(best["step"], "jaccard", best["jaccard"])
    scores = validation_scores(run, release)
    assert scores["jaccard"] > 0
    for name in ("macro_f1", "micro_f1", "jaccard", "prr_stable"):
        assert best[name] == pytest.approx(scores[name], abs=1e-4)


def test_a_generative_model_logs_what_its_finished_run_scores(train, release):
    short = STEPS | {"eval_steps": 4, "constrained": True, "num_samples": 0}
    run = train("gen", "llama", early_stopping_patience=3, **short, use_peft=True, attn_implementation="varlen")
    assert run.metadata.best.metric == "macro_f1"
    [best] = [entry for entry in run.metadata.validations if entry["step"] == run.metadata.best.step]
    scores = validation_scores(run, release)
    for name in ("macro_f1", "micro_f1", "jaccard"):
        assert best[name] == pytest.approx(scores[name])


def test_training_stops_early_and_keeps_the_best_weights(train, scripted):
    run = train("disc", "modernbert", early_stopping_patience=3, predict=False, **STEPS)
    assert list(scripted) == [1, 2, 3, 4, 5]
    assert run.metadata.best == BestStep(2, "macro_f1", 0.5)
    torch.testing.assert_close(saved_weights(run), scripted[2], rtol=0, atol=0)


@pytest.mark.parametrize("killed_at", [4, 5])
def test_a_moved_and_resumed_run_stops_at_the_same_step(train, scripted, tmp_path, monkeypatch, killed_at):
    settings = STEPS | {"early_stopping_patience": 3, "predict": False}

    def die(callback, args, state, control, **_):
        if state.global_step == killed_at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EarlyStopping, "on_save", die)
        train("disc", "modernbert", tmp_path / "before", **settings)
    shutil.move(tmp_path / "before", tmp_path / "after")
    run = train("disc", "modernbert", tmp_path / "after", **settings)
    assert [entry["step"] for entry in run.metadata.validations] == [1, 2, 3, 4, 5]
    torch.testing.assert_close(saved_weights(run), scripted[2], rtol=0, atol=0)


def test_tensorboard_has_the_metrics_and_logging_changes_nothing(train):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    settings = {"max_steps": 4, "global_batch_size": 4, "max_length": 32, "dropout": 0.3, "save_steps": 2}
    replaced = train("disc", "modernbert", report_to="tensorboard", predict=False, **settings | {"max_steps": 3})
    settings["overwrite"] = True
    run = train("disc", "modernbert", replaced.folder, report_to="tensorboard", save_strategy="steps", **settings)
    assert not (run.folder / "checkpoints").exists()
    logged = events.EventAccumulator(str(run.folder / "logs")).Reload().Scalars("eval/jaccard")
    assert [event.step for event in logged] == [2, 4]
    assert [event.value for event in logged] == pytest.approx([entry["jaccard"] for entry in run.metadata.validations])
    plain = train("disc", "modernbert", **settings)
    assert plain.identity == Run(run.folder).identity
    torch.testing.assert_close(saved_weights(run), saved_weights(plain), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("paradigm", "values", "message"),
    [
        ("discriminative", {"metric_for_best_model": "f1"}, "Give one of: macro_f1"),
        ("discriminative", {"early_stopping_patience": 2, "eval_strategy": "no"}, "needs validation"),
        ("discriminative", {"early_stopping_patience": 2, "max_validation_samples": 0}, "needs validation reports"),
        ("discriminative", {"report_to": "tensorbord"}, "tensorbord is not supported"),
        ("discriminative", {"report_to": ["wandb"]}, "pip install wandb"),
        ("generative", {"metric_for_best_model": "jaccard", "fsdp": True}, "--metric_for_best_model loss"),
    ],
)
def test_what_cannot_work_is_refused_before_training(release, monkeypatch, paradigm, values, message):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=message):
        steering_settings(paradigm, values | {"use_cpu": False}, release)
