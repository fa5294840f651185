import re
import shlex
from dataclasses import replace

import pytest
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

from benchmarks.planned_memory import LORA, planned, simulated_peak
from made_core.errors import InputError
from made_core.stored import read_yaml
from made_training.neural.planning import GIB, PAPER_MODELS, Launch, paper_config, plan_training
from made_training.neural.planning.launch import LAUNCH_FILES
from made_training.options.parser import fine_tuning_parser
from made_training.options.recipe_files import RECIPES, shipped
from tests.helpers import ROOT

LLAMA_1B = "meta-llama/Llama-3.2-1B"
LLAMA_8B = "meta-llama/Llama-3.1-8B"
LLAMA_70B = "meta-llama/Llama-3.1-70B"
PARADIGMS = ("discriminative", "generative")
PAGE = (ROOT / "docs" / "hardware.md").read_text(encoding="utf-8")


def plan_of(name, launch, paradigm="generative", **values):
    values = {"model_name_or_path": name, "bf16": True, "max_length": 1024, "global_batch_size": 64} | values
    return plan_training(paradigm, values, paper_config(name), reports=298_825, labels=1154, launch=launch)


def recipe_values(paradigm, name):
    values = read_yaml(RECIPES / paradigm / "defaults.yaml") | read_yaml(shipped(paradigm)[name])
    return values | {"bf16": True, "per_device_train_batch_size": None, "activation_checkpointing": None}


def documented_hardware():
    """The table of docs/hardware.md: each recipe's launch. A card's GB are taken as 10^9 bytes, which is less."""
    rows = re.findall(r"^\| (\w+) \| `([\w.-]+)` \| `(\w+)\.yaml` \| (\d+) . (\d+) GB", PAGE, re.MULTILINE)
    return {
        (paradigm, recipe): Launch.of_file(file, int(gpus), int(gb) * 10**9 / GIB)
        for paradigm, recipe, file, gpus, gb in rows
    }


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("jhu-clsp/ettin-encoder-150m", 149_014_272),
        ("jhu-clsp/ettin-encoder-400m", 394_781_696),
        ("jhu-clsp/ettin-encoder-1b", 1_028_050_688),
    ],
)
def test_an_encoder_has_its_published_size_and_a_head(name, parameters):
    hidden = PAPER_MODELS[name]["hidden_size"]
    head = hidden * hidden + hidden + hidden * 1154 + 1154
    assert plan_of(name, Launch(), "discriminative").footprint.model.parameters == parameters + head


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        (LLAMA_1B, 1_235_814_400),
        ("meta-llama/Llama-3.2-3B", 3_212_749_824),
        (LLAMA_8B, 8_030_261_248),
        (LLAMA_70B, 70_553_706_496),
    ],
)
def test_a_decoder_has_its_published_size_and_sixteen_bytes_a_parameter(name, parameters):
    gpu = plan_of(name, Launch.of_file("fsdp", 32)).gpu
    assert (gpu.weights, gpu.gradients, gpu.optimizer) == (parameters // 8, parameters // 8, parameters // 4)


def test_the_docs_give_hardware_for_every_paper_recipe():
    recipes = {(paradigm, name) for paradigm in PARADIGMS for name in shipped(paradigm)}
    assert set(documented_hardware()) == {
        key for key in recipes if key[1] not in ("cpu", "cpu-terms", "scratch", "trial")
    }


def test_every_paper_recipe_fits_the_hardware_that_the_docs_name():
    for (paradigm, name), launch in documented_hardware().items():
        values = recipe_values(paradigm, name)
        config = paper_config(values["model_name_or_path"])
        plan = plan_training(paradigm, values, config, reports=298_825, labels=1154, launch=launch)
        assert plan.has_headroom, f"{paradigm}/{name}\n{plan}"
        if launch.strategy == "fsdp":
            assert plan.on(replace(launch, strategy="zero3")).has_headroom, name
        figures = f"{plan.batch_size} | {'on' if plan.activation_checkpointing else 'off'} | {plan.gpu.total / GIB:.0f}"
        assert re.search(rf"^\| {paradigm} \| `{name}` .* GB \| {re.escape(figures)} ", PAGE, re.MULTILINE), name


def test_the_papers_grid_fits_80_gb_gpus_on_the_nodes_that_the_docs_name():
    documented = documented_hardware()
    entries = [
        run for run in read_yaml(RECIPES.with_name("grids") / "paper.yaml")["runs"] if run["paradigm"] in PARADIGMS
    ]
    assert entries
    for entry in entries:
        launch = Launch.of_file(entry.get("hardware", "one_gpu"), gpu_gib=80e9 / GIB)
        for name in entry["recipes"]:
            needed = documented[entry["paradigm"], name]
            values = recipe_values(entry["paradigm"], name)
            config = paper_config(values["model_name_or_path"])
            used = needed if needed.nodes > 1 else launch
            assert used.strategy == launch.strategy
            plan = plan_training(entry["paradigm"], values, config, reports=1, labels=1154, launch=used)
            assert plan.has_headroom, name


@pytest.mark.parametrize(
    ("paradigm", "name", "settings", "checkpointing"),
    [
        ("discriminative", "jhu-clsp/ettin-encoder-150m", {}, False),
        ("generative", "jhu-clsp/ettin-decoder-400m", LORA, False),
        ("generative", LLAMA_1B, {}, False),
        ("discriminative", LLAMA_8B, LORA, True),
    ],
)
def test_the_plan_is_near_the_peak_of_a_simulated_step(paradigm, name, settings, checkpointing):
    """Real widths, few layers, and a batch so large that activations are most of the memory."""
    plan = planned(paradigm, paper_config(name, num_hidden_layers=3), settings, 128, checkpointing)
    assert plan.gpu.activations + plan.gpu.logits > 0.75 * plan.gpu.total
    assert plan.gpu.total == pytest.approx(simulated_peak(plan), rel=0.15)


def test_lora_trains_its_adapters_beside_a_base_in_its_own_dtype():
    adapters = 32 * 16 * (2 * (4096 + 4096) + 2 * (4096 + 1024) + 3 * (4096 + 14_336))
    gpu = plan_of(LLAMA_8B, Launch(), **LORA).gpu
    assert (gpu.weights, gpu.gradients, gpu.optimizer) == (2 * 8_030_261_248 + 4 * adapters, 4 * adapters, 8 * adapters)


@pytest.mark.parametrize("nested", [False, True])
def test_4_bit_weights_take_what_bitsandbytes_holds(tmp_path, nested):
    from transformers import BitsAndBytesConfig

    config = AutoConfig.for_model(
        "llama", hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4, vocab_size=100
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    quantization = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_use_double_quant=nested)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=quantization, dtype="bfloat16")
    held = sum(weight.nbytes for weight in model.parameters())
    held += sum(weight.quant_state.absmax.nbytes for weight in model.parameters() if hasattr(weight, "quant_state"))
    values = LORA | {"load_in_4bit": True, "use_bnb_nested_quant": nested}
    plan = plan_training("generative", values, config, reports=1, labels=1, launch=Launch())
    assert plan.footprint.frozen_bytes == pytest.approx(held, rel=0.01)


def test_the_batch_is_the_largest_that_fits_and_checkpointing_comes_only_when_needed():
    roomy = plan_of(LLAMA_1B, Launch.of_file("one_gpu", gpu_gib=80))
    assert not roomy.activation_checkpointing
    assert roomy.has_headroom
    one_batch_fewer = -(-64 // (roomy.accumulation_steps - 1))
    assert not replace(roomy, batch_size=one_batch_fewer).has_headroom

    small = plan_of(LLAMA_1B, Launch.of_file("one_gpu", gpu_gib=32))
    assert small.activation_checkpointing
    assert small.has_headroom

    many = plan_of(LLAMA_1B, Launch.of_file("ddp", 16, 80))
    assert many.settings == {
        "global_batch_size": 64,
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 1,
        "activation_checkpointing": False,
    }


def test_settings_that_are_given_stay():
    launch = Launch.of_file("one_gpu", gpu_gib=80)
    plan = plan_of(LLAMA_1B, launch, per_device_train_batch_size=2, activation_checkpointing=True)
    assert (plan.batch_size, plan.accumulation_steps, plan.activation_checkpointing) == (2, 32, True)
    assert plan_of(LLAMA_1B, launch, per_device_train_batch_size=64).activation_checkpointing


@pytest.mark.parametrize(
    ("name", "gib", "values", "flag"),
    [
        (LLAMA_1B, 80, {"per_device_train_batch_size": 64, "activation_checkpointing": False}, "--per_device_train"),
        (LLAMA_8B, 80, {}, "--use_peft"),
        (LLAMA_8B, 16, {"per_device_train_batch_size": 64}, "--load_in_4bit"),
    ],
)
def test_the_flags_that_a_refusal_names_do_fit(name, gib, values, flag):
    launch = Launch.of_file("one_gpu", gpu_gib=gib)
    values = values | {"lora_target_modules": "all-linear"}
    with pytest.raises(InputError, match=flag) as refusal:
        plan_of(name, launch, **values).require_fit()
    advice = str(refusal.value).rpartition("with ")[2].rstrip(".")
    flags = fine_tuning_parser("generative").flags(shlex.split(advice))
    flags["use_peft"] = flags.get("use_peft") or flags.get("load_in_4bit", False)
    assert plan_of(name, launch, **values | flags).has_headroom


def test_a_refusal_names_the_launch_file_and_the_gpus_that_would_do():
    with pytest.raises(InputError, match=r"fsdp.yaml on 32 such GPUs \(4 nodes"):
        plan_of(LLAMA_70B, Launch.of_file("fsdp", 8, 80)).require_fit()
    assert not plan_of(LLAMA_70B, Launch.of_file("fsdp", 16, 80)).fits


def test_a_quantized_model_must_fit_on_one_gpu_before_it_is_sharded():
    plan = plan_of(LLAMA_70B, Launch.of_file("fsdp", 8, 32), **LORA, load_in_4bit=True)
    assert plan.gpu.total < 31 * GIB < 70_553_706_496 // 2 < plan.peak
    assert not plan.fits


def test_a_small_node_or_disk_is_refused_and_an_unmodelled_launch_is_not():
    launch = Launch.of_file("fsdp", 32, 80)
    plan = plan_of(LLAMA_70B, launch, save_steps=0.025, save_total_limit=2)
    assert plan.disk == 3 * 12 * 70_553_706_496
    plan.require_fit(free_disk=plan.disk)
    with pytest.raises(InputError, match="--save_total_limit"):
        plan.require_fit(free_disk=plan.disk - 1)
    with pytest.raises(InputError, match=r"zero3\.yaml"):
        plan_of(LLAMA_70B, replace(launch, host_memory=256 * GIB)).require_fit()
    offloading = plan_of(LLAMA_70B, replace(launch, processes=8, nodes=1, is_modelled=False))
    offloading.require_fit()
    assert not offloading.fits
    assert "offloads" in str(offloading)


def test_the_steps_and_the_size_are_those_of_a_real_run(train, models):
    run = train("gen", "llama", global_batch_size=4, num_train_epochs=1.5, logging_steps=1, predict=False)
    values = {"global_batch_size": 4, "num_train_epochs": 1.5, "max_train_samples": 21, "save_strategy": "no"}
    config = AutoConfig.from_pretrained(models["llama"])
    plan = plan_training("generative", values, config, reports=1000, labels=9, launch=Launch())
    assert plan.steps == run.metadata.losses[-1]["step"] == 9
    assert plan.disk == pytest.approx((run.model_folder / "model.safetensors").stat().st_size, rel=0.02)
    assert "Steps: 9 of 4 reports, on 21 training reports" in str(plan)


@pytest.mark.parametrize(("architecture", "paradigm"), [("bert", "discriminative"), ("gpt2", "generative")])
def test_other_architectures_are_planned_within_their_context(architecture, paradigm):
    config = AutoConfig.for_model(architecture, num_hidden_layers=2)
    plan = plan_training(paradigm, {"max_length": 4096}, config, reports=1, labels=2, launch=Launch())
    assert plan.footprint.length == config.max_position_embeddings
    assert plan.footprint.model.layers == 2
    assert plan.footprint.model.parameters == pytest.approx(AutoModel.from_config(config).num_parameters(), rel=0.001)


def test_a_prompt_without_a_limit_is_not_planned_at_the_models_whole_context():
    plan = plan_of(LLAMA_1B, Launch.of_file("one_gpu", gpu_gib=40), max_length=None)
    assert plan.footprint.length == 5100
    assert plan.has_headroom


def test_the_launch_is_read_from_the_environment(monkeypatch):
    assert replace(Launch.of_environment(use_cpu=True), host_memory=None) == Launch()
    monkeypatch.setenv("WORLD_SIZE", "32")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    assert Launch.of_environment().strategy == "ddp"
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    launch = Launch.of_environment()
    assert (launch.strategy, launch.shards, launch.nodes) == ("fsdp", 32, 4)
    assert Launch.of_environment(use_cpu=True).strategy == "ddp"
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
    monkeypatch.setenv("ACCELERATE_DEEPSPEED_ZERO_STAGE", "3")
    assert Launch.of_environment().strategy == "zero3"
    assert Launch.of_environment().is_modelled
    monkeypatch.setenv("ACCELERATE_DEEPSPEED_OFFLOAD_OPTIMIZER_DEVICE", "cpu")
    assert not Launch.of_environment().is_modelled


def test_each_shipped_launch_file_is_its_own_strategy():
    for path in LAUNCH_FILES.glob("*.yaml"):
        assert Launch.of_file(path).strategy == path.stem
        assert Launch.of_file(path).is_modelled
    assert Launch.of_file("fsdp", nodes=4) == Launch.of_file("fsdp.yaml", 32) == Launch("fsdp", 32, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fdsp",), "There is no launch file"),
        (("one_gpu", 4), "starts one process"),
        (("fsdp", 0), "1 or more"),
        (("fsdp", 8, 80, 3), "evenly"),
        (("fsdp", 8, 0), "above 0"),
    ],
)
def test_a_launch_that_makes_no_sense_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Launch.of_file(*arguments)
