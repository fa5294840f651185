"""The scripts as people start them, in processes of their own."""

import json
import socket

import pytest
import torch
from transformers import TrainerCallback

from made_runs import Run, score
from made_training import disc_ft, gen_ft
from tests.helpers import ROOT, contents, python, read_lines
from tests.training.neural.helpers import saved_weights

LAUNCH = ("-m", "accelerate.commands.launch")


@pytest.mark.slow
def test_two_cpu_ranks_match_one_and_predict_each_report_once(train, flags, tmp_path):
    """With nothing patched, unlike in `test_two_ranks.py`."""
    script, architecture = "gen", "llama"
    # Neither the 21 reports nor the batch of 5 divide among two ranks.
    settings = {"global_batch_size": 5, "per_device_train_batch_size": 2, "num_train_epochs": 2, "logging_steps": 1}
    one = train(script, architecture, **settings)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ranks = ("--multi_gpu", "--num_processes", 2, "--main_process_ip", "127.0.0.1", "--main_process_port", port)
    arguments = flags(script, architecture, tmp_path / "run", **settings, save_strategy="epoch")
    out = python(*LAUNCH, *ranks, ROOT / "training" / f"{script}_ft.py", *arguments).stdout
    two = Run(tmp_path / "run")
    assert two.metadata.processes == 2
    assert out.count("frequent labels") == 1
    assert len(one.metadata.losses) == 10
    for alone, together in zip(one.metadata.losses, two.metadata.losses, strict=True):
        assert together == pytest.approx(alone, rel=1e-3)
    for split in ("validation", "test"):
        keys = [row["idx"] for row in read_lines(two.predictions_file(split))]
        assert len(keys) == 11
        assert keys == two.metadata.reports[split].idx


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_result_of_an_unbroken_one(train, tmp_path, caplog, monkeypatch):
    """`test_two_ranks.py` kills a process outright."""
    script, architecture = "gen", "llama"
    settings = {"num_train_epochs": 2, "global_batch_size": 4, "dropout": 0.1, "max_eval_samples": 2}
    settings |= {"save_strategy": "steps", "save_steps": 4}

    def interrupt(callback, args, state, control, **_):
        if state.global_step == 9:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainerCallback, "on_step_begin", interrupt)
        train(script, architecture, tmp_path, **settings)
    assert not (tmp_path / "model").exists()
    with caplog.at_level("INFO", "made"):
        resumed = train(script, architecture, tmp_path, **settings)
    assert "Resuming from" in caplog.text
    unbroken = train(script, architecture, **settings)
    torch.testing.assert_close(saved_weights(resumed), saved_weights(unbroken), rtol=0, atol=0)
    assert read_lines(resumed.predictions_file("test")) == read_lines(unbroken.predictions_file("test"))


@pytest.mark.slow
@pytest.mark.parametrize("script", [disc_ft, gen_ft])
def test_without_the_hub_the_trial_trains_a_tiny_model_from_scratch(release, tmp_path, caplog, script):
    with caplog.at_level("INFO", "made"):
        script.main(
            [f"--dataset={release.dataset}", f"--output_dir={tmp_path}", "--max_steps=2", "--max_eval_samples=2"]
        )
    assert "from scratch" in caplog.text
    assert "small trial" in caplog.text
    assert "--config ettin-1b" in caplog.text
    assert score(tmp_path)["n_evaluated"] == 2


@pytest.mark.slow
def test_push_to_hub_uploads_the_model_privately_and_saves_no_token(train, tmp_path, online, capfd, caplog):
    hub = online
    settings = {"push_to_hub": True, "hub_model_id": "me/coder", "hub_token": hub.token}
    train("gen", "llama", tmp_path, **settings)
    repo = hub.repos["models/me/coder"]
    assert repo.private
    assert {"README.md", "model.safetensors", "task.json", "scores.json"} <= set(repo.files)
    assert json.loads(repo.files["scores.json"])["n_evaluated"] == 11
    uploaded, saved = b"".join(repo.files.values()), b"".join(contents(tmp_path).values())
    assert hub.token.encode() not in uploaded + saved + "".join([*capfd.readouterr(), caplog.text]).encode()
    assert b"Synthetic definition" not in uploaded
    assert str(tmp_path.parent).encode() not in uploaded
