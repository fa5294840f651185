"""The scripts as people start them, in processes of their own."""

import json
import socket
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file

from made_runs import Run, score
from made_runs.reporting import score_frequent_labels
from made_training import disc_ft, gen_ft
from tests.helpers import ROOT, contents, python, read_lines

LAUNCH = ("-m", "accelerate.commands.launch")
CASES = [("disc", "modernbert"), ("gen", "llama")]


def weights(run):
    return load_file(run.model_folder / "model.safetensors")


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
    assert two.info["processes"] == 2 and out.count("frequent labels") == 1
    assert len(one.info["losses"]) == 10
    for alone, together in zip(one.info["losses"], two.info["losses"], strict=True):
        assert together == pytest.approx(alone, rel=1e-3)
    for split in ("validation", "test"):
        keys = [row["idx"] for row in read_lines(two.predictions_file(split))]
        assert len(keys) == 11 and keys == two.info["reports"][split]["idx"]


@pytest.mark.slow
@pytest.mark.parametrize(("script", "architecture"), CASES)
def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(train, flags, tmp_path, caplog, script, architecture):
    settings = {
        "num_train_epochs": 12,
        "global_batch_size": 4,
        "dropout": 0.1,
        "save_strategy": "steps",
        "save_steps": 8,
    }
    arguments = flags(script, architecture, tmp_path, **settings)
    process = subprocess.Popen([sys.executable, "-m", f"made_training.{script}_ft", *arguments])
    while not (tmp_path / "checkpoints" / "checkpoint-16").exists():
        assert process.poll() is None
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert not (tmp_path / "model").exists()
    with caplog.at_level("INFO", "made"):
        resumed = train(script, architecture, tmp_path, **settings)
    assert "Resuming from" in caplog.text
    unbroken = train(script, architecture, **settings)
    assert all((weights(resumed)[name] == tensor).all() for name, tensor in weights(unbroken).items())
    assert read_lines(resumed.predictions_file("test")) == read_lines(unbroken.predictions_file("test"))


@pytest.mark.slow
@pytest.mark.parametrize("script", [disc_ft, gen_ft])
def test_without_the_hub_the_trial_trains_a_tiny_model_from_scratch(release, tmp_path, caplog, script):
    with caplog.at_level("INFO", "made"):
        # More epochs than the recipe's, as this release has a seventh of the demo's reports.
        script.main(
            [f"--dataset={release.dataset}", f"--output_dir={tmp_path}", "--cpu_threads=1", "--num_train_epochs=12"]
        )
    assert "from scratch" in caplog.text and "small trial" in caplog.text and "--config ettin-1b" in caplog.text
    assert score(tmp_path)["jaccard"] > score_frequent_labels(Run(tmp_path), release).values["jaccard"]


@pytest.mark.slow
def test_push_to_hub_uploads_the_model_privately_and_saves_no_token(flags, tmp_path, hub):
    settings = {"push_to_hub": True, "hub_model_id": "me/coder", "hub_token": hub.token}
    done = python("-m", "made_training.gen_ft", *flags("gen", "llama", tmp_path, **settings), HF_ENDPOINT=hub.url)
    repo = hub.repos["models/me/coder"]
    assert repo.private and {"README.md", "model.safetensors", "task.json", "scores.json"} <= set(repo.files)
    assert json.loads(repo.files["scores.json"])["n_evaluated"] == 11
    uploaded, saved = b"".join(repo.files.values()), b"".join(contents(tmp_path).values())
    assert hub.token.encode() not in uploaded + saved + (done.stdout + done.stderr).encode()
    assert b"Synthetic definition" not in uploaded and str(tmp_path.parent).encode() not in uploaded
