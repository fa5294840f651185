"""The CUDA branch of everything that has one, offline on a pretend GPU, against the same work on the CPU."""

import json
from pathlib import Path

import pytest

from made_dataset.sample import write_complaints
from made_runs import Run, read_generations
from made_training import few_shot, load_model, predict
from tests.helpers import ROOT, read_lines
from tests.training.neural.helpers import load_predictor, logged
from tests.training.neural.pretend_gpu.attention import FORWARD as FLASH_ATTENTION
from tests.training.neural.pretend_gpu.client import TURING, obstacle, pretend_gpu, program

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))]

SHORT = {"max_train_samples": 8, "global_batch_size": 4, "max_length": 32, "max_eval_samples": 3, "dropout": 0}
SHORT |= {"logging_steps": 1, "warmup_steps": 0, "learning_rate": 1e-3}
LORA = {"use_peft": True, "lora_dropout": 0}
METHODS = {
    "encoder": ("disc", "modernbert", {}),
    "term head": ("disc", "modernbert", {"head": "terms", "dropout_samples": 2}),
    "term head with LoRA": ("disc", "modernbert", {"head": "terms"} | LORA),
    "generative": ("gen", "modernbert-decoder", {"max_new_tokens": 10, "num_samples": 2, "constrained": True}),
    "generative with LoRA": ("gen", "llama", {"max_new_tokens": 10, "num_samples": 2} | LORA),
}
TEXTS = ["the tip broke off", "at home, the pump stopped, and the patient felt dizzy"]
BFLOAT16_ERROR = 0.01


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    with pretend_gpu(tmp_path_factory.mktemp("gpu")) as run:
        yield run


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cpu_run_of(train):
    runs = {}

    def trained(method):
        script, architecture, settings = METHODS[method]
        if method not in runs:
            runs[method] = train(script, architecture, **SHORT, **settings)
        return runs[method]

    return trained


@pytest.fixture
def training(flags):
    """Gives the code that trains by a method, into `run`."""

    def code(method, **changes):
        script, architecture, settings = METHODS[method]
        return program(f"made_training.{script}_ft", *flags(script, architecture, "run", **SHORT | settings | changes))

    return code


def outputs(run):
    """A classifier's scores, or the log-probabilities of each answer's first token: later ones follow from a choice."""
    if run.metadata.kind == "discriminative":
        return [score for row in read_lines(run.predictions_file("test")) for score in row["scores"].values()]
    return [logprob for generation in read_generations(run.folder) for _, logprob in generation.alternatives[0]]


def too_small_for(run):
    """The memory of a card that holds most of the run's model in float32, and not all."""
    return int(0.9 * load_predictor(run, 1).model.get_memory_footprint())


def test_the_pretend_gpu_refuses_what_cuda_refuses(gpu):
    code = """
import pytest, torch
first, second = torch.ones(2, 2, device="cuda:0"), torch.ones(2, 2, device="cuda:1")
assert (first @ first * torch.tensor(2)).tolist() == [[4, 4], [4, 4]]
for other in (second, torch.ones(2, 2)):
    with pytest.raises(RuntimeError, match="same device"):
        first + other
with pytest.raises(TypeError, match="numpy"):
    first.numpy()
"""
    gpu(code, cards=2).succeeded()


@pytest.mark.parametrize("method", METHODS)
def test_training_and_predicting_in_bfloat16_match_the_cpu(gpu, training, cpu_run_of, method):
    outcome = gpu(training(method), cards=2).succeeded()
    assert list(outcome.products) == ["cuda:0"]
    assert FLASH_ATTENTION in outcome.operations
    assert logged(Run("run")) == pytest.approx(logged(cpu_run_of(method)), rel=BFLOAT16_ERROR)
    assert outputs(Run("run")) == pytest.approx(outputs(cpu_run_of(method)), abs=BFLOAT16_ERROR, rel=BFLOAT16_ERROR)


def test_a_card_without_bfloat16_trains_a_bfloat16_recipe_as_the_cpu_does_in_float32(gpu, training, cpu_run_of):
    Path("recipe.yaml").write_text("dtype: bfloat16")
    gpu(training("generative with LoRA", config="recipe.yaml"), capability=TURING).succeeded()
    expected = cpu_run_of("generative with LoRA")
    assert logged(Run("run")) == pytest.approx(logged(expected), rel=1e-5)
    assert outputs(Run("run")) == pytest.approx(outputs(expected), rel=1e-5)


def test_attention_uses_the_kernel_under_autocast_where_its_values_are_float32(gpu, models):
    # A 4-bit layer gives back its input's dtype, whatever autocast says.
    code = f"""
import torch
from transformers import AutoModelForSequenceClassification
from made_training.neural.models.padding_free import remove_padding
from made_training.neural.models.pretrained import load_weights
model = load_weights(AutoModelForSequenceClassification, {str(models["modernbert"])!r}, device_map="cuda")
for layer in model.model.layers:
    layer.attn.Wqkv.register_forward_hook(lambda module, inputs, output: output.float())
remove_padding(model)
ids = torch.ones(2, 5, dtype=torch.long, device="cuda")
with torch.autocast("cuda", torch.bfloat16):
    model(input_ids=ids, attention_mask=ids)
"""
    assert gpu(code).succeeded().operations[FLASH_ATTENTION] == 2


def predicting(run):
    return f"""
import json, pathlib
from made_training import load_model
rows = load_model({str(run.folder)!r}).predict({TEXTS!r})
pathlib.Path("rows.json").write_text(json.dumps([[row.predictions, row.scores] for row in rows]))
"""


@pytest.mark.parametrize(("method", "cards"), [*((method, 2) for method in METHODS), ("term head", 1)])
def test_a_model_too_large_for_one_card_is_spread_or_offloaded_and_gives_the_same(gpu, cpu_run_of, method, cards):
    run = cpu_run_of(method)
    outcome = gpu(predicting(run), cards=cards, memory=too_small_for(run), capability=TURING).succeeded()
    assert f"cuda:{cards - 1}" in outcome.products
    found = json.loads(Path("rows.json").read_text())
    assert found == [[row.predictions, pytest.approx(row.scores, abs=1e-5)] for row in load_model(run).predict(TEXTS)]


def test_made_predict_takes_one_card_and_codes_as_on_the_cpu(gpu, made, cpu_run_of):
    write_complaints(Path("complaints.csv"), 4)
    command = ["predict", cpu_run_of("encoder").folder, "complaints.csv", "--text-column", "Description", "--out"]
    outcome = gpu(program("made_cli", *command, "gpu.jsonl"), cards=2, capability=TURING).succeeded()
    assert list(outcome.products) == ["cuda:0"]
    assert made(*command, "cpu.jsonl").status == 0
    assert read_lines("gpu.jsonl") == read_lines("cpu.jsonl")


def test_predicting_again_matches_the_cpu(gpu, cpu_run_of):
    run = cpu_run_of("generative")
    gpu(program("made_training.predict", "--run", run.folder, "--output_dir", "again"), capability=TURING).succeeded()
    assert [(one.text, one.samples) for one in read_generations("again")] == [
        (one.text, one.samples) for one in read_generations(run.folder)
    ]


def test_scoring_every_label_matches_the_cpu(gpu, cpu_run_of):
    flags = ["--run", str(cpu_run_of("generative").folder), "--shortlist", "3", "--max_eval_samples", "1"]
    gpu(program("made_training.predict", *flags, "--output_dir", "gpu"), capability=TURING).succeeded()
    predict.main([*flags, "--output_dir", "cpu"])
    assert Run("gpu").validation_scores() == pytest.approx(Run("cpu").validation_scores(), abs=1e-5)


def test_local_prompting_takes_one_card_and_matches_the_cpu(gpu, release, models):
    settings = {"dataset": release.dataset, "model": models["llama"], "shots": 0, "shortlist": 2, "num_samples": 2}
    settings |= {"max_new_tokens": 4, "max_eval_samples": 2, "max_validation_samples": 0}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    outcome = gpu(program("made_training.few_shot", *flags, "--output_dir=gpu"), cards=2, capability=TURING)
    assert list(outcome.succeeded().products) == ["cuda:0"]
    few_shot.main([*flags, "--output_dir=cpu"])
    for found, expected in zip(read_generations("gpu"), read_generations("cpu"), strict=True):
        assert (found.text, found.samples) == (expected.text, expected.samples)
        assert found.logprobs == pytest.approx(expected.logprobs, abs=1e-5)


def test_the_benchmark_measures_both_sides(gpu):
    benchmark = program("gpu", "--tiny", "--work", ".", "--models", "150m", "8b")
    code = f"import sys; sys.path.insert(0, {str(ROOT / 'benchmarks')!r}); {benchmark}"
    outcome = gpu(code, cards=2).succeeded()
    assert outcome.output.count("- Training rate over the stock trainer's: ") == 2
    assert "not measured" not in outcome.output.lower()
    assert list(outcome.products) == ["cuda:0"]
