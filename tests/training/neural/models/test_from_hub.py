"""What is fetched from the Hub for a pretrained model: one commit of its files, and no code."""

import json
import shutil
from importlib import import_module

import kernels
import pytest
from huggingface_hub import constants
from safetensors.torch import load, save
from transformers import AutoModelForCausalLM
from transformers.integrations import hub_kernels

from made_dataset import InputError
from made_runs import Run
from made_training import load_model, predict
from made_training.neural.models.pretrained import load_weights, require_model
from tests.helpers import contents, read_lines
from tests.hub_stand_in import Repo

NAME = "lab/tiny"
SHORT = {"model_name_or_path": NAME, "max_train_samples": 4, "max_eval_samples": 2, "max_length": 32}


@pytest.fixture
def repo(online, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    # The libraries keep clients that remember the address of an earlier test's stand-in.
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)
    monkeypatch.setattr(import_module("huggingface_hub.hf_api").api, "endpoint", online.url)
    online.repos[f"models/{NAME}"] = Repo(contents(models["llama"]))
    return online.repos[f"models/{NAME}"]


def push_other_weights(repo):
    weights = {name: -tensor for name, tensor in load(repo.files["model.safetensors"]).items()}
    weights["model.norm.weight"] *= 3
    repo.push(repo.files | {"model.safetensors": save(weights, {"format": "pt"})})


def test_an_adapter_goes_onto_the_commit_that_it_was_trained_on(repo, train):
    commit = repo.sha
    run = train("disc", "llama", **SHORT, use_peft=True)
    assert run.metadata.model_commit == commit
    assert json.loads(run.model_file("adapter_config.json").read_bytes())["revision"] == commit

    push_other_weights(repo)
    shutil.rmtree(constants.HF_HUB_CACHE)
    [found] = load_model(run).predict([run.asked(run.release(), "test")["text"][0].as_py()])
    assert found.scores == pytest.approx(read_lines(run.predictions_file("test"))[0]["scores"], abs=1e-5)
    predict.main(["--run", str(run.folder), "--output_dir", "again"])
    assert Run("again").metadata.model_commit == commit


def test_a_resumed_run_keeps_its_commit(repo, train, monkeypatch):
    commit = repo.sha
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr("made_training.gen_ft.fit", lambda *_: 1 / 0)
        train("gen", "llama", "run", **SHORT, use_peft=True, predict=False)
    push_other_weights(repo)
    run = train("gen", "llama", "run", **SHORT, use_peft=True, predict=False)
    assert json.loads((run.model_folder / "adapter_config.json").read_bytes())["revision"] == commit
    assert train("gen", "llama", "run", **SHORT, predict=False, overwrite=True).metadata.model_commit == repo.sha


def test_a_refused_model_keeps_the_hubs_reason(repo, online):
    online.refusals[NAME] = ({}, 403, {"X-Error-Message": "Your request is awaiting a review"})
    with pytest.raises(InputError, match="403: Your request is awaiting a review"):
        require_model(NAME)


def test_offline_the_missing_commit_is_named(repo, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"hf download {NAME} --revision {repo.sha}"):
        require_model(NAME, repo.sha)


def test_a_loaded_model_would_fetch_kernels_only_if_asked(models, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS")
    assert not load_weights(AutoModelForCausalLM, models["llama"]).use_kernels
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    assert load_weights(AutoModelForCausalLM, models["llama"]).use_kernels


def test_a_kernel_that_a_config_names_is_refused(repo, online):
    config = json.loads(repo.files["config.json"]) | {"attn_implementation": "kernels-community/flash-attn2"}
    repo.files["config.json"] = json.dumps(config).encode()
    with pytest.raises(InputError, match=r"downloads no code unasked.*USE_HUB_KERNELS=YES"):
        load_weights(AutoModelForCausalLM, NAME)
    assert not [path for path in online.asked if "kernels" in path]


def test_a_kernel_that_the_command_names_is_asked_for(repo, online, train):
    with pytest.raises(InputError):
        train("disc", "llama", **SHORT, attn_implementation="kernels-community/mine@main")
    assert [path for path in online.asked if "kernels-community" in path]
    with pytest.raises(InputError, match="downloads no code"):
        hub_kernels.get_kernel("kernels-community/another", version=1)


def test_the_kernel_that_bitsandbytes_imports_on_some_cpus_is_refused(online):
    with pytest.raises(InputError, match="downloads no code"):
        kernels.get_kernel("kernels-community/quantization-bitsandbytes", version=1)
    assert online.asked == []
