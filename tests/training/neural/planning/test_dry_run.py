"""The memory plan as the scripts use it: to print, to refuse, and to choose the batch size and checkpointing."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from made_dataset import InputError
from made_runs import Run
from made_training import disc_ft, gen_ft
from made_training.neural.planning import GIB, Launch, paper_config
from made_training.neural.train import batch_sizes
from made_training.neural.train.request import Request
from tests.helpers import DATA, contents

SCRIPTS = {"disc": disc_ft, "gen": gen_ft}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(release, monkeypatch, tmp_path_factory):
    """Starts a recipe on a GPU of some size, with its model's config and no weights, and returns its job."""

    def job_of(script, recipe, model, gib, *flags):
        folder = tmp_path_factory.getbasetemp() / Path(model).name
        paper_config(model).save_pretrained(folder)
        jobs = []
        monkeypatch.setattr(Launch, "of_environment", lambda _: Launch(gpu_memory=gib * GIB, host_memory=999 * GIB))
        monkeypatch.setattr(SCRIPTS[script], "train", jobs.append)
        given = ["--config", recipe, "--model_name_or_path", str(folder), "--dataset", str(release.dataset)]
        SCRIPTS[script].main([*given, "--output_dir=run", "--bf16", "--predict=false", *flags])
        return jobs[0]

    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100 * GIB))
    return job_of


@pytest.mark.parametrize(
    ("script", "auto_class"), [("disc", AutoModelForSequenceClassification), ("gen", AutoModelForCausalLM)]
)
def test_a_dry_run_needs_only_the_config_and_writes_nothing(flags, models, release, capsys, script, auto_class):
    Path("model").mkdir()
    shutil.copy(models["llama"] / "config.json", "model")
    settings = {"model_name_or_path": "model", "global_batch_size": 4, "num_train_epochs": 2, "push_to_hub": True}
    SCRIPTS[script].main([*flags(script, "llama", "run", **settings), "--dry_run"])
    out = capsys.readouterr().out
    parameters = auto_class.from_pretrained(models["llama"], num_labels=len(release.labels)).num_parameters()
    assert f"{parameters:,} parameters" in out
    assert "Steps: 12 of 4 reports" in out
    assert all(part in out for part in ("weights", "gradients", "optimizer", "activations", "logits", "Host", "Disk"))
    assert [path.as_posix() for path in sorted(Path().rglob("*"))] == ["model", "model/config.json"]


def test_a_dry_run_plans_a_gated_model_for_another_machine(release, capsys):
    flags = ["--config=llama-3.1-70b", f"--dataset={release.dataset}", "--plan_launch=fsdp", "--plan_gpu_gib=80"]
    gen_ft.main([*flags, "--dry_run", "--plan_gpus=32"])
    out = capsys.readouterr().out
    assert "70,553,706,496 parameters" in out
    assert "32 device(s)" in out
    assert "4 node(s)" in out
    with pytest.raises(InputError, match=r"It would fit with the launch file fsdp\.yaml on 32"):
        gen_ft.main([*flags, "--dry_run", "--plan_gpus=8"])
    with pytest.raises(InputError, match="8-bit weights cannot be sharded"):
        gen_ft.main([*flags, "--dry_run", "--load_in_8bit"])
    with pytest.raises(InputError, match="Add --dry_run"):
        gen_ft.main(flags)


def test_a_launch_that_cannot_fit_is_refused_before_anything_is_loaded_or_written(start):
    with pytest.raises(InputError, match=r"on each GPU.*fsdp\.yaml.*--use_peft"):
        start("gen", "llama-3.1-8b", "meta-llama/Llama-3.1-8B", 80)
    with pytest.raises(InputError, match="of disk"):
        start("gen", "llama-3.1-8b", "meta-llama/Llama-3.1-8B", 400)
    assert not Path("run").exists()


@pytest.mark.slow
def test_the_batch_and_checkpointing_follow_the_gpu_unless_given_and_the_run_stays_the_same(start):
    recipe = ("disc", "llama-3.2-3b-lora", "meta-llama/Llama-3.2-3B")
    small = start(*recipe, 16).training
    large = start(*recipe, 140).training
    assert small.activation_checkpointing
    assert not large.activation_checkpointing
    larger = start(*recipe, 280).training
    assert larger.per_device_train_batch_size > large.per_device_train_batch_size > 1
    given = start(*recipe, 140, "--per_device_train_batch_size=2", "--activation_checkpointing").training
    assert (given.per_device_train_batch_size, given.activation_checkpointing) == (2, True)
    for training in (small, large, larger, given):
        slots = training.per_device_train_batch_size * training.gradient_accumulation_steps
        assert 512 <= slots < 512 + training.gradient_accumulation_steps
    assert Run("run").metadata.settings["global_batch_size"] == 512
    with pytest.raises(InputError, match=r"would fit with --per_device_train_batch_size \d+"):
        start(*recipe, 16, "--per_device_train_batch_size=512")


@pytest.mark.slow
def test_accumulation_steps_divide_a_recipes_step(start):
    recipe = ("disc", "ettin-150m", "jhu-clsp/ettin-encoder-150m", 80, "--gradient_accumulation_steps=8")
    job = start(*recipe)
    assert (job.options.global_batch_size, job.training.per_device_train_batch_size) == (512, 64)


def test_a_cpu_short_of_memory_checkpoints_and_is_refused_nothing(release, models, monkeypatch):
    values = {"model_name_or_path": str(models["llama"]), "output_dir": "run", "per_device_eval_batch_size": 1}
    here = Launch.of_environment(use_cpu=True)
    for memory, has_checkpointing in ((64 * GIB, False), (GIB, True)):
        monkeypatch.setattr(Launch, "of_environment", lambda _, memory=memory: replace(here, host_memory=memory))
        settings = batch_sizes.planned_settings(Request("discriminative", values | {"use_cpu": True}, {}), release)
        assert settings["activation_checkpointing"] == has_checkpointing
        assert settings["global_batch_size"] == settings["per_device_train_batch_size"] == 16


@pytest.mark.parametrize(
    ("script", "name", "flags"),
    [
        ("disc", "discriminative", "--model_name_or_path encoder --num_train_epochs 10"),
        (
            "gen",
            "generative-lora",
            "--model_name_or_path base --num_train_epochs 20 --use_peft --lora_r 2 --constrained --max_new_tokens 10 "
            "--num_samples 2 --top_logprobs 2",
        ),
    ],
)
def test_a_run_of_the_first_release_is_still_the_same_run(monkeypatch, caplog, script, name, flags):
    monkeypatch.chdir(shutil.copytree(DATA / "stored" / "v1", Path("v1")))
    before = contents(f"{name}/model")
    with caplog.at_level("INFO", "made"):
        shared = ["--learning_rate=0.01", "--max_validation_samples=20", "--use_cpu", f"--output_dir={name}"]
        SCRIPTS[script].main([*flags.split(), *shared])
    assert "is finished already" in caplog.text
    assert contents(f"{name}/model") == before


@pytest.mark.parametrize(
    "flag", ["--max_length=-1", "--max_new_tokens=0", "--global_batch_size=0", "--plan_gpus=0", "--plan_launch=tpu"]
)
@pytest.mark.parametrize("dry_run", [[], ["--dry_run"]])
def test_a_bad_number_reaches_the_user_as_a_message(flags, flag, dry_run):
    with pytest.raises(InputError, match=r"or more|Add --dry_run|no launch file"):
        gen_ft.main([*flags("gen", "llama", "run"), flag, *dry_run])


@pytest.mark.parametrize(
    ("settings", "dtype"),
    [({}, torch.float32), ({"dtype": "bfloat16"}, torch.bfloat16), ({"bf16": True}, torch.bfloat16)],
)
def test_on_a_cpu_a_recipes_bfloat16_becomes_float32_unless_it_is_asked_for(
    flags, tmp_path, monkeypatch, settings, dtype
):
    loaded = []
    monkeypatch.setattr(
        gen_ft, "fit", lambda job, trainer, _: loaded.append(trainer.model.get_input_embeddings().weight.dtype)
    )
    gen_ft.main(flags("gen", "llama", tmp_path, config="llama-3.2-1b-lora", predict=False, **settings))
    assert loaded == [dtype]
