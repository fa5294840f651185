"""Real launches of two ranks with the shipped launch files, on CPUs that Accelerate takes for GPUs.

A selection runs by default, and `make test-launches` runs them all.
"""

import re
import sys
from itertools import product

import pytest
import torch
import transformers

from made_core.stored import read_yaml
from made_runs import Run
from made_training.neural.models.pretrained import load_tokenizer, read_config
from made_training.options.recipe_files import find_recipe
from tests.helpers import ROOT, read_lines, write_lines
from tests.training.neural.helpers import logged, saved_weights, validation_scores
from tests.training.neural.ranks.launcher import FAULTY_STEP, launcher

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs fork and DeepSpeed")]

MODELS = [
    ("disc", "modernbert"),
    ("disc", "modernbert-decoder"),
    ("disc", "llama"),
    ("gen", "modernbert-decoder"),
    ("gen", "llama"),
]
HARDWARE = ["ddp", "fsdp", "zero3"]
LORA = {"use_peft": True, "dtype": "bfloat16", "lora_dropout": 0}
METHODS = {"full": {}, "lora": LORA, "qlora": LORA | {"load_in_4bit": True, "use_bnb_nested_quant": True}}
# Neither the 21 reports nor a step's 5 divide among two ranks, and in the last step one rank has no report at all.
STEPS = {"global_batch_size": 5, "per_device_train_batch_size": 2, "logging_steps": 1, "max_length": 32, "dropout": 0}
STEPS |= {"max_eval_samples": 4, "warmup_steps": 0, "learning_rate": 1e-3}
CHECKPOINTS = {"save_strategy": "steps", "save_steps": 3}


def cases(*axes, default):
    """Every combination. Those that are not in `default` are left to `make test-launches`."""
    combinations = [tuple(word for part in parts for word in part.split()) for parts in product(*axes)]
    assert {tuple(case.split()) for case in default} <= set(combinations)
    return [pytest.param(*case, marks=() if " ".join(case) in default else pytest.mark.matrix) for case in combinations]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    with launcher(lambda: tmp_path_factory.mktemp("launch")) as function:
        yield function


@pytest.fixture(scope="module")
def alone(train):
    """The run of one process with these settings."""
    runs = {}

    def run(script, architecture, **settings):
        key = repr((script, architecture, sorted(settings.items())))
        if key not in runs:
            runs[key] = train(script, architecture, **settings, predict=False)
        return runs[key]

    return run


@pytest.fixture
def with_head(models, release, tmp_path_factory):
    """Saves a tiny model with a classification head."""

    def save(architecture):
        folder = tmp_path_factory.mktemp("classifier")
        transformers.set_seed(0)
        auto_class = transformers.AutoModelForSequenceClassification
        auto_class.from_pretrained(models[architecture], num_labels=len(release.labels)).save_pretrained(folder)
        load_tokenizer(models[architecture]).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="module")
def teacher_file(release, tmp_path_factory):
    """A teacher that is right, and not sure."""
    reports = release.table("train", ["idx", "labels"]).to_pylist()
    rows = [{"idx": one["idx"], "predictions": [], "scores": dict.fromkeys(one["labels"], 0.6)} for one in reports]
    return write_lines(tmp_path_factory.mktemp("teacher") / "train.jsonl", rows)


def assert_trained_alike(together, alone, tolerance):
    assert len(logged(alone, "loss")) == 5
    assert logged(together, "loss") == pytest.approx(logged(alone, "loss"), rel=tolerance)
    assert logged(together, "grad_norm") == pytest.approx(logged(alone, "grad_norm"), rel=10 * tolerance)
    found, expected = saved_weights(together), saved_weights(alone)
    assert {name: found[name].shape for name in expected} == {name: expected[name].shape for name in expected}
    # Training moves the matrices by about 10%. Single weights may differ, since AdamW moves one whose gradient is
    # all rounding as far as any other.
    names = [name for name in expected if expected[name].ndim == 2]
    found, expected = (torch.cat([some[name].flatten().float() for name in names]) for some in (found, expected))
    assert (found - expected).norm() < 2 * tolerance * expected.norm()


def assert_predicted_each_report_once(run):
    assert run.metadata.finished
    for split in ("validation", "test"):
        assert [row["idx"] for row in read_lines(run.predictions_file(split))] == run.metadata.reports[split].idx


@pytest.mark.parametrize(
    ("script", "architecture", "hardware", "method"),
    cases(
        map(" ".join, MODELS),
        HARDWARE,
        METHODS,
        default=[
            "disc llama fsdp qlora",
            "gen llama zero3 qlora",
        ],
    ),
)
def test_two_ranks_train_as_one_does(launch, alone, flags, with_head, tmp_path, script, architecture, hardware, method):
    settings = STEPS | METHODS[method] | {"bf16": True}
    if (script, hardware, method) == ("disc", "zero3", "full") and architecture != "llama":
        # ZeRO-3 draws a new head in bfloat16, where ModernBERT's truncated normal gives other numbers than in float32.
        settings["model_name_or_path"] = with_head(architecture)
    done = launch(hardware, script, flags(script, architecture, tmp_path, **settings, **CHECKPOINTS)).succeeded()
    run = Run(tmp_path)
    assert run.metadata.processes == 2
    assert done.output.count("frequent labels") == 1
    assert_trained_alike(run, alone(script, architecture, **settings), tolerance=0.01)
    assert_predicted_each_report_once(run)
    # The rotary frequencies, which a tiny model's loss hardly depends on.
    buffers = transformers.AutoModel.from_config(read_config(run.model_folder)).buffers()
    frequencies = [value for buffer in buffers for value in buffer.tolist()]
    assert len(done.ranks) == 2
    for rank in done.ranks:
        assert sorted(rank["buffers"]) == pytest.approx(sorted(frequencies), rel=1e-6)
        assert rank["trained_dtypes"] == ["torch.float32"]
        assert rank["fused"]
        assert rank["planned_bytes"] == pytest.approx(rank["bytes"], rel=0.1)
        assert rank["bytes_left_at_prediction"] == 0


@pytest.fixture(scope="module")
def llama_3(models, tmp_path_factory):
    """Like Llama 3.2: stored in bfloat16, with tied embeddings, and with fewer heads for keys than for queries."""
    folder = tmp_path_factory.mktemp("llama-3")
    config = transformers.AutoConfig.from_pretrained(models["llama"], tie_word_embeddings=True, num_key_value_heads=2)
    transformers.set_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    load_tokenizer(models["llama"]).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("script", "hardware", "method"), cases(["disc", "gen"], HARDWARE, METHODS, default=["gen fsdp full"])
)
def test_so_they_do_as_on_a_gpu_without_padding_and_with_checkpointing(
    launch, alone, flags, llama_3, tmp_path, script, hardware, method
):
    settings = STEPS | METHODS[method] | {"bf16": True, "model_name_or_path": llama_3, "eval_strategy": "epoch"}
    fast = {"attn_implementation": "varlen", "activation_checkpointing": True}
    done = launch(hardware, script, flags(script, "llama", tmp_path, **settings, **fast)).succeeded()
    assert_trained_alike(Run(tmp_path), alone(script, "llama", **settings), tolerance=0.01)
    assert_predicted_each_report_once(Run(tmp_path))
    assert all(rank["planned_bytes"] == pytest.approx(rank["bytes"], rel=0.1) for rank in done.ranks)
    if hardware == "fsdp":  # in float32, each rank would hold a copy of its own
        assert [rank["loaded_dtype"] for rank in done.ranks] == ["torch.bfloat16"] * 2


@pytest.mark.parametrize(("script", "hardware"), cases(["disc", "gen"], HARDWARE, default=[]))
def test_in_float32_they_agree_to_four_digits(launch, alone, flags, tmp_path, script, hardware):
    architecture = "modernbert" if script == "disc" else "llama"
    settings = STEPS | {"head_learning_rate": 0.02}
    settings |= (
        {"label_tokens": True} if script == "gen" else {"head_init": "frequency" if hardware == "zero3" else "terms"}
    )
    launch(hardware, script, flags(script, architecture, tmp_path, **settings), precision="no").succeeded()
    assert_trained_alike(Run(tmp_path), alone(script, architecture, **settings), tolerance=1e-4)


@pytest.mark.parametrize(
    ("architecture", "hardware", "method"),
    cases(["modernbert", "llama"], ["ddp", "fsdp"], METHODS, default=["llama fsdp lora"]),
)
def test_a_taught_term_head_trains_and_keeps_its_best_as_alone(
    launch, alone, flags, teacher_file, tmp_path, architecture, hardware, method
):
    settings = STEPS | METHODS[method] | {"head": "terms", "loss": "asymmetric", "term_learning_rate": 5e-3}
    # Eleven reports do not divide among the ranks. The highest loss is the first, so that is the one to go back to.
    settings |= {"max_eval_samples": 11, "per_device_eval_batch_size": 2, "eval_steps": 2, "bf16": True}
    settings |= {"metric_for_best_model": "loss", "greater_is_better": True}
    if method == "lora":  # taught in full, the model's loss on the labels rises, and the first is not the highest
        settings["teacher"] = teacher_file
    launch(hardware, "disc", flags("disc", architecture, tmp_path, **settings)).succeeded()
    run = Run(tmp_path)
    expected = alone("disc", architecture, **settings)
    assert run.metadata.best.step == expected.metadata.best.step == 2
    assert_trained_alike(run, expected, tolerance=0.01)
    assert_predicted_each_report_once(run)
    assert run.metadata.validations[0]["brier"] == pytest.approx(expected.metadata.validations[0]["brier"], rel=0.02)


@pytest.mark.parametrize(("script", "hardware"), cases(["disc"], HARDWARE, default=["disc fsdp"]))
def test_the_last_step_is_kept_where_it_is_the_best(launch, alone, flags, tmp_path, script, hardware):
    settings = STEPS | {"eval_steps": 1, "metric_for_best_model": "loss"}
    launch(hardware, script, flags(script, "llama", tmp_path, **settings), precision="no").succeeded()
    run = Run(tmp_path)
    assert run.metadata.best.step == 5
    assert_trained_alike(run, alone(script, "llama", **settings), tolerance=1e-4)


@pytest.mark.parametrize(
    ("script", "hardware"),
    cases(["disc"], HARDWARE, default=[]) + cases(["gen"], ["ddp"], default=["gen ddp"]),
)
def test_ranks_stop_early_together_with_the_metrics_of_all_reports(launch, flags, release, tmp_path, script, hardware):
    # The weights stand still, so the second validation cannot be better than the first.
    settings = STEPS | {"learning_rate": 0, "eval_steps": 1, "early_stopping_patience": 1, "max_eval_samples": 11}
    settings |= {"constrained": True, "num_samples": 0} if script == "gen" else {}
    launch(hardware, script, flags(script, "llama", tmp_path, **settings), precision="no").succeeded()
    run = Run(tmp_path)
    assert [entry["step"] for entry in run.metadata.validations] == [1, 2]
    scores = validation_scores(run, release)
    assert scores["jaccard"] > 0
    for name in ("macro_f1", "jaccard"):
        assert run.metadata.validations[0][name] == pytest.approx(scores[name])


@pytest.mark.parametrize(
    ("script", "hardware", "method"),
    cases(["disc"], HARDWARE, METHODS, default=["disc fsdp full"]) + cases(["gen"], ["fsdp"], METHODS, default=[]),
)
def test_a_run_whose_rank_is_killed_resumes_to_the_weights_of_an_unbroken_one(
    launch, flags, tmp_path, script, hardware, method
):
    architecture = "modernbert" if script == "disc" else "llama"
    settings = STEPS | METHODS[method] | CHECKPOINTS | {"bf16": True, "dropout": 0.1, "predict": False}
    arguments = flags(script, architecture, tmp_path / "killed", **settings)
    assert launch(hardware, script, arguments, fault="kill").statuses == [1]
    assert not (tmp_path / "killed" / "model").exists()
    other = "ddp" if hardware == "fsdp" else "fsdp"
    launch(other, script, arguments).refused("checkpoint-3 can only be resumed", f"{hardware}.yaml")

    resumed = launch(hardware, script, arguments).succeeded()
    assert [rank["first_step"] for rank in resumed.ranks] == [4, 4]
    launch(hardware, script, flags(script, architecture, tmp_path / "unbroken", **settings)).succeeded()
    found, expected = (saved_weights(Run(tmp_path / name)) for name in ("killed", "unbroken"))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("hardware", "fault"), cases(HARDWARE, ["loss", "gradient"], default=["zero3 gradient"]))
def test_what_is_not_finite_on_one_rank_stops_both_and_spares_the_last_checkpoint(
    launch, flags, tmp_path, hardware, fault
):
    settings = STEPS | {"bf16": True, "save_strategy": "steps", "save_steps": 1, "save_total_limit": 1}
    done = launch(hardware, "disc", flags("disc", "llama", tmp_path, **settings), fault=fault)
    last_good = f"checkpoint-{FAULTY_STEP - 1}"
    done.refused(f"The {fault} of step {FAULTY_STEP} is not finite", last_good, "--learning_rate")
    assert [rank["last_step"] for rank in done.ranks] == [FAULTY_STEP] * 2
    assert [path.name for path in tmp_path.glob("checkpoints/checkpoint-*")] == [last_good]
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("hardware",), cases(HARDWARE, default=["fsdp"]))
def test_two_nodes_train_a_model_that_has_only_a_pickle_and_wait_for_a_slow_disk(
    launch, alone, flags, pickled_model, tmp_path, hardware
):
    """The disk takes longer over the model than the ranks would wait for each other in a step."""
    settings = STEPS | METHODS["lora" if hardware == "zero3" else "full"] | {"bf16": True}
    arguments = flags("disc", "modernbert", tmp_path, **settings, model_name_or_path=pickled_model)
    assert launch(hardware, "disc", arguments, nodes=2, fault="slow disk").succeeded().statuses == [0, 0]
    assert Run(tmp_path).metadata.processes == 2
    assert_trained_alike(Run(tmp_path), alone("disc", "modernbert", **settings), tolerance=0.01)
    assert_predicted_each_report_once(Run(tmp_path))


@pytest.mark.parametrize(
    ("script", "hardware"), cases(["disc"], ["ddp"], default=[]) + cases(["gen"], ["fsdp"], default=[])
)
def test_compiled_layers_train_as_plain_ones_do(launch, alone, flags, tmp_path, script, hardware):
    settings = STEPS | {"bf16": True, "predict": False}
    compiled = {"torch_compile": True, "activation_checkpointing": True}
    architecture = "modernbert" if script == "disc" else "llama"
    done = launch(hardware, script, flags(script, architecture, tmp_path, **settings, **compiled)).succeeded()
    assert all(rank["compiled_graphs"] for rank in done.ranks)
    assert_trained_alike(Run(tmp_path), alone(script, architecture, **STEPS, bf16=True), tolerance=0.01)


def test_a_launch_that_cannot_work_is_refused_once_and_before_anything_is_written(launch, flags, tmp_path):
    arguments = flags("disc", "llama", tmp_path / "run", save_only_model=True)
    launch("fsdp", "disc", arguments).refused("Leave out --save_only_model")
    assert not (tmp_path / "run").exists()


def test_nodes_that_share_no_folder_are_refused(launch, flags):
    done = launch("ddp", "disc", flags("disc", "llama", "run"), nodes=2, fault="own disk")
    assert done.statuses == [1, 1]
    assert done.output.count("Error: Not every node sees run.") == 2


def documented_recipes():
    """Each of the paper's recipes, with the launch file that the docs give it."""
    page = (ROOT / "docs" / "hardware.md").read_text(encoding="utf-8")
    return re.findall(r"^\| (discriminative|generative) \| `([\w.-]+)` \| `(\w+)\.yaml`", page, re.MULTILINE)


@pytest.mark.matrix
@pytest.mark.parametrize(("paradigm", "recipe", "hardware"), documented_recipes())
def test_each_recipe_trains_a_tiny_model_of_its_kind(
    launch, train, flags, models, llama_3, tmp_path, paradigm, recipe, hardware
):
    script = "disc" if paradigm == "discriminative" else "gen"
    model = models["modernbert" if script == "disc" else "modernbert-decoder"] if "ettin" in recipe else llama_3
    settings = {"config": recipe, "model_name_or_path": model, "bf16": True, "max_length": 32, "max_eval_samples": 4}
    settings |= {"learning_rate": None, "num_train_epochs": 2, "save_strategy": None}
    # Most of a step of 512 is blank here, and this passes it in few batches.
    settings |= {"per_device_train_batch_size": 512}
    if hardware == "one_gpu":
        train(script, "llama", tmp_path, **settings)
    else:
        launch(hardware, script, flags(script, "llama", tmp_path, **settings)).succeeded()
    run = Run(tmp_path)
    assert run.metadata.settings["global_batch_size"] == read_yaml(find_recipe(paradigm, recipe))["global_batch_size"]
    assert len(logged(run, "loss")) == 2
    assert min(logged(run, "grad_norm")) > 0
    assert_predicted_each_report_once(run)
