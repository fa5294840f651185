"""What keeps a training from going wrong silently, as far as one process shows it."""

import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from transformers import TrainingArguments

from made_dataset import InputError
from made_training.neural.launch import checks as launch_checks
from made_training.neural.models import pretrained
from made_training.neural.train import fitting
from tests.training.neural.helpers import load_predictor


def test_a_training_that_diverges_stops_and_keeps_a_finite_checkpoint(train, tmp_path):
    settings = {"learning_rate": 1e30, "warmup_steps": 0, "global_batch_size": 4}
    with pytest.raises(InputError, match=r"of step \d is not finite.*last good checkpoint is .*checkpoint-\d") as error:
        train("gen", "llama", tmp_path, **settings, save_strategy="steps", save_steps=1)
    last = fitting.last_checkpoint(tmp_path / "checkpoints")
    assert str(last) in str(error.value)
    assert f"step {int(last.name.split('-')[1]) + 1} " in str(error.value)
    assert all(tensor.isfinite().all() for tensor in load_file(last / "model.safetensors").values())
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("script", "architecture", "settings"),
    [
        ("disc", "modernbert", {"use_peft": True}),  # without autocast, as on a CPU
        ("gen", "llama", {"load_in_4bit": True, "bf16": True}),  # whose adapter TRL makes bfloat16
    ],
)
def test_all_that_trains_beside_a_bfloat16_model_is_float32(train, script, architecture, settings):
    run = train(script, architecture, **settings, dtype="bfloat16", max_train_samples=4, predict=False)
    adapter = load_file(run.model_folder / "adapter_model.safetensors")
    assert {tensor.dtype for tensor in adapter.values()} == {torch.float32}


def test_a_model_that_has_only_a_pickle_trains_and_predicts_as_from_safetensors(train, pickled_model):
    runs = [
        train("disc", "modernbert", use_peft=True, **model) for model in ({}, {"model_name_or_path": pickled_model})
    ]
    assert runs[0].predictions_file("test").read_bytes() == runs[1].predictions_file("test").read_bytes()


def test_such_a_model_is_found_in_the_cache_without_the_hub(pickled_model, tmp_path, monkeypatch):
    repo = tmp_path / "models--some--ettin"
    shutil.copytree(pickled_model, repo / "snapshots" / ("0" * 40))
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text("0" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert pretrained.is_available("some/ettin")
    assert not pretrained.is_available("some/other")


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("fault", ["code", "cut off", "empty"])
def test_a_pickle_that_is_more_or_less_than_tensors_is_refused(train, pickled_model, tmp_path, fault):
    weights = shutil.copytree(pickled_model, tmp_path / "model") / "pytorch_model.bin"
    contents = {"code": pickle.dumps(Touch(tmp_path / "ran"), 2), "cut off": weights.read_bytes()[:9000], "empty": b""}
    weights.write_bytes(contents[fault])
    with pytest.raises(InputError, match=r"cannot be loaded|damaged, or holds more than tensors"):
        train("disc", "modernbert", model_name_or_path=weights.parent)
    assert not (tmp_path / "ran").exists()


def test_a_runs_own_model_is_never_read_from_a_pickle(train):
    run = train("disc", "llama", max_train_samples=2, predict=False)
    torch.save(load_file(run.model_folder / "model.safetensors"), run.model_folder / "pytorch_model.bin")
    (run.model_folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"model\.safetensors"):
        load_predictor(run, 1)


def test_one_process_that_sees_several_gpus_trains_on_one(train, monkeypatch):
    settings = {"global_batch_size": 8, "logging_steps": 1, "predict": False}
    expected = train("gen", "llama", **settings).metadata.losses
    set_up = TrainingArguments.__post_init__

    def with_four_gpus(arguments):
        set_up(arguments)
        arguments._n_gpu = 4

    monkeypatch.setattr(TrainingArguments, "__post_init__", with_four_gpus)
    assert train("gen", "llama", **settings).metadata.losses == expected


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}, "8 processes.*4 GPU.*--num_processes 8"),
        ({"ACCELERATE_MIXED_PRECISION": "bf16"}, "bf16, which these GPUs lack. Give --fp16"),
    ],
)
def test_a_launch_file_for_other_gpus_is_refused(monkeypatch, environment, message):
    monkeypatch.setattr(launch_checks, "device_type", lambda _: "cuda")
    monkeypatch.setattr(launch_checks, "has_bf16", lambda _: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=message):
        launch_checks.check_launch({"use_cpu": False})


@pytest.mark.parametrize(
    ("strategy", "setting", "message"),
    [
        ("fsdp", {"load_in_8bit": True}, "cannot be sharded. Give --load_in_4bit"),
        ("fsdp", {"save_only_model": True}, "Leave out --save_only_model"),
        ("zero3", {"head_init": "terms"}, "--head_init frequency, or launch with fsdp.yaml"),
        ("zero3", {"head": "terms"}, "--head terms .* fsdp.yaml"),
        ("zero3", {"torch_compile": True}, "Leave out --torch_compile"),
    ],
)
def test_what_the_libraries_cannot_shard_is_refused(monkeypatch, strategy, setting, message):
    monkeypatch.setenv("FSDP_STATE_DICT_TYPE", "SHARDED_STATE_DICT")
    with pytest.raises(InputError, match=message):
        launch_checks.check_sharding(setting | {"use_cpu": False}, strategy)


def test_deepspeed_on_a_cpu_is_refused(train, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
    with pytest.raises(InputError, match="DeepSpeed needs GPUs"):
        train("disc", "llama", use_cpu=True)


def test_deepspeeds_checkpoint_is_refused_at_another_number_of_processes(tmp_path):
    (tmp_path / "global_step3").mkdir()
    for rank in range(2):
        (tmp_path / "global_step3" / f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt").touch()
    trainer = SimpleNamespace(is_deepspeed_enabled=True, args=SimpleNamespace(world_size=4))
    with pytest.raises(InputError, match=r"zero3\.yaml and 2 processes"):
        launch_checks.check_checkpoint(tmp_path, trainer)
