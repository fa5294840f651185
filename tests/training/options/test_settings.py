import importlib.metadata
import os
import shutil
import subprocess
import sys

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from accelerate.commands.launch import launch_command_parser
from hypothesis import given
from hypothesis import strategies as st

from made_core.stored import read_yaml
from made_dataset import InputError
from made_training import disc_ft
from made_training.neural.batching import StepSampler
from made_training.neural.launch import hardware
from made_training.neural.launch.hardware import Placement, place
from made_training.neural.planning import batch_plan
from made_training.neural.train.request import Request
from made_training.options.parser import fine_tuning_parser
from made_training.options.ranks import Ranks
from made_training.options.recipe_files import shipped
from tests.helpers import ROOT

PAPER = {
    "discriminative": ["llama-3.1-8b", "llama-3.2-3b", "llama-3.2-1b", "ettin-1b", "ettin-400m", "ettin-150m"],
    "generative": ["llama-3.1-70b", "llama-3.1-8b", "llama-3.2-3b", "llama-3.2-1b", "ettin-1b", "ettin-400m"],
}


def parsed(paradigm, recipe, *argv):
    parser = fine_tuning_parser(paradigm)
    return parser.instances(Request.read(paradigm, parser.flags(argv), recipe).values)


@pytest.mark.parametrize("paradigm", PAPER)
def test_every_recipe_is_parsed_by_the_real_argument_classes(paradigm):
    recipes = shipped(paradigm)
    assert {name + variant for name in PAPER[paradigm] for variant in ("", "-lora")} < set(recipes)
    for name, path in recipes.items():
        options, model, training = parsed(paradigm, name, *["--model_name_or_path", "x"] * (name == "scratch"))
        assert isinstance(training.learning_rate, float)
        assert model.use_peft == name.endswith("lora")
        assert training.prediction_loss_only  # or evaluation would keep every logit
        if name.startswith(("llama", "ettin")):
            assert not {"per_device_train_batch_size", "activation_checkpointing"} & set(read_yaml(path))
            if paradigm == "discriminative":
                assert (options.global_batch_size, training.num_train_epochs) == (512, 20)
                method = (options.head, options.loss, options.label_weighting, options.thresholds, options.signal)
                assert (method == ("pooled", "bce", "levels", "per_label", "entropy")) == ("terms" not in name)


def test_a_flag_overrides_the_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text("model_name_or_path: a\nlearning_rate: 1e-4\nconstrained: true\nsave_strategy: no")
    options, model, training = parsed("generative", str(tmp_path / "r.yaml"), "--constrained", "false", "--seed=1")
    assert (options.constrained, model.model_name_or_path, training.learning_rate, training.seed) == (
        False,
        "a",
        1e-4,
        1,
    )


@given(st.integers(1, 600), st.integers(1, 64), st.integers(1, 24), st.integers(1, 700))
def test_a_step_has_the_same_reports_at_any_number_of_devices(size, largest, world, count):
    batch, steps = batch_plan(size, largest, world)
    assert batch <= largest
    lengths = [number * 7 % 13 for number in range(count)]

    def steps_of(slots):
        order = list(StepSampler(lengths, size, slots, 0, lambda: 1))
        return [[row for row in order[start : start + slots] if row < count] for start in range(0, len(order), slots)]

    assert steps_of(batch * steps * world) == steps_of(size)
    assert sorted(row for step in steps_of(size) for row in step) == list(range(count))


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--dataset", "nowhere"], "no dataset at nowhere"),
        (["--release", "1999q1"], "has no release"),
        (["--lerning_rate", "1"], "Did you mean --learning_rate"),
        (["--config", "typo.yaml"], "typo.yaml: warmup_ratio is no setting"),
        (["--config", "type.yaml"], "type.yaml.*invalid float value"),
        (["--config", "llama-9"], "no recipe llama-9.*ettin-1b"),
        (["--max_train_samples", "0"], "must be 1 or more"),
        (["--output_dir", "."], "is not a run"),
        (["--model_name_or_path", "./absent/model"], "no config.json"),
        (["--model_name_or_path", "some/model"], "cannot be reached"),
        (["--push_to_hub"], "hf auth login"),
        (["--held_out_fold", "6/5"], "such as 2/5"),
        (["--dropout_samples", "1"], "2 or more"),
        (["--dropout_samples_rate", "1"], "between 0 and 1"),
        (["--signal", "mutual_information"], "Add --dropout_samples"),
        (["--teacher_weight", "1.5"], "from 0 to 1"),
        (["--teacher_only"], "needs a teacher"),
        (["--teacher", "nowhere"], "is not a run"),
    ],
)
def test_mistakes_are_refused_before_a_model_loads(flags, tmp_path, monkeypatch, argv, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(disc_ft, "train", None)
    (tmp_path / "typo.yaml").write_text("warmup_ratio: 0.1")
    (tmp_path / "type.yaml").write_text("learning_rate: fast")
    with pytest.raises(InputError, match=message):
        disc_ft.main(flags("disc", "llama", "run") + argv)
    assert not (tmp_path / "run").exists()


def test_a_folder_with_another_run_is_refused_and_the_same_run_is_not_trained_again(train, monkeypatch):
    run = train("disc", "llama")
    with pytest.raises(InputError, match=r"its learning_rate is 0\.005, not 0\.1"):
        train("disc", "llama", run.folder, learning_rate=0.1)
    assert train("disc", "llama", run.folder, logging_steps=3).metadata == run.metadata
    assert train("disc", "llama", run.folder, seed=1, overwrite=True).metadata.seed == 1


def test_a_model_too_large_for_one_gpu_is_spread_over_its_node():
    ranks = [Ranks(rank, 4, rank % 2, 2) for rank in range(4)]
    assert [place(one, "cuda", 10, 80) for one in ranks] == [Placement(f"cuda:{n % 2}", n, 4) for n in range(4)]
    assert [place(one, "cuda", 140, 80) for one in ranks] == [
        Placement("auto", 0, 2),
        None,
        Placement("auto", 1, 2),
        None,
    ]


def test_the_launchers_single_thread_is_undone(monkeypatch):
    asked = []
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    monkeypatch.setattr(hardware, "cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    hardware.tune_cpu()
    assert asked == [4]


def test_a_launch_that_is_not_what_it_seems_is_told(train, monkeypatch, caplog):
    """`--cpu --num_processes 2` starts one process, and FSDP on a CPU shards nothing."""
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    monkeypatch.setattr(disc_ft, "train", lambda _: None)
    with caplog.at_level("INFO", "made"):
        train("disc", "llama", predict=False)
    assert "1 process(es) on cpu" in caplog.text
    assert "FSDP needs GPUs" in caplog.text


def test_no_module_beside_the_scripts_hides_a_library():
    taken = {*sys.stdlib_module_names, *importlib.metadata.packages_distributions()}
    assert not {path.stem for path in (ROOT / "training").glob("[a-z]*.py")} & taken


@pytest.mark.parametrize(
    ("name", "kind"), [("one_gpu", "NO"), ("ddp", "MULTI_GPU"), ("fsdp", "FSDP"), ("zero3", "DEEPSPEED")]
)
def test_accelerate_parses_every_config(name, kind):
    config = load_config_from_file(str(ROOT / "training" / "accelerate_configs" / f"{name}.yaml"))
    assert config.distributed_type.value == kind
    assert set(config.fsdp_config) | set(config.deepspeed_config) <= set(
        vars(launch_command_parser().parse_args(["x"]))
    )


@pytest.mark.skipif(not shutil.which("bash") or os.name != "posix", reason="needs a POSIX shell")
def test_the_slurm_script_gives_accelerate_the_clusters_shape(tmp_path):
    stand_ins = {
        "scontrol": "printf 'n1\\nn2\\n'",
        "srun": 'shift; SLURM_NODEID=1 "$@"',
        "accelerate": 'printf "%s\\n" "$@"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    cluster = {"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_NNODES": "2", "SLURM_GPUS_ON_NODE": "8", "SLURM_JOB_ID": "7"}
    command = ["bash", ROOT / "training" / "launch.slurm", "gen_ft", "fsdp.yaml", "--config", "my recipe.yaml"]
    environment = cluster | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    asked = launch_command_parser().parse_args(
        subprocess.check_output(command, env=environment, text=True).splitlines()[1:]
    )
    assert (asked.machine_rank, asked.num_processes, asked.main_process_ip, asked.module) == (1, 16, "n1", True)
    assert [asked.training_script, *asked.training_script_args] == [
        "made_training.gen_ft",
        "--config",
        "my recipe.yaml",
    ]
