"""`--head terms`: its arithmetic, its start, and its way through training, saving and loading."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import expit, softmax
from transformers import AutoModel, BertConfig
from trl import ModelConfig

from made_core.errors import InputError
from made_runs.task import Task
from made_training import load_model
from made_training.neural.batching import padded
from made_training.neural.models.classifier import load_classifier
from made_training.neural.models.padding_free import remove_padding
from made_training.neural.models.pretrained import load_config, load_tokenizer
from made_training.neural.models.term_head import AutoModelWithTermHead, TermHead
from made_training.neural.planning import Launch, paper_config, plan_training
from made_training.neural.train.discriminative import ClassifierTrainer
from tests.helpers import DATA

LLAMA = "meta-llama/Llama-3.2-1B"


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def new_model(folder, release):
    tokenizer = load_tokenizer(folder)
    settings = ModelConfig(model_name_or_path=str(folder))
    config = load_config(folder, tokenizer)
    task = Task.of_release(release)
    return load_classifier(settings, config, tokenizer, task, "random", "cpu", AutoModelWithTermHead), tokenizer


def test_logits_follow_the_formula_and_ignore_padding():
    torch.manual_seed(0)
    head = TermHead(hidden_size=6, num_labels=4)
    states = torch.randn(2, 5, 6)
    logits = head(states, torch.tensor([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])).detach().numpy()
    weights = {name: tensor.numpy() for name, tensor in head.state_dict().items()}
    for report, length in enumerate([5, 2]):
        tokens = states[report, :length].numpy()
        for label, query in enumerate(weights["queries.weight"]):
            cosines = unit(tokens) @ unit(query + weights["query_map.weight"] @ query)
            pooled = weights["pooled.weight"][label] @ tokens.mean(0) + weights["pooled.bias"][label]
            expected = pooled + 16 * (softmax(20 * cosines) @ cosines - 0.2)
            assert logits[report, label] == pytest.approx(expected, abs=1e-4)


def test_queries_start_at_the_terms_and_biases_at_the_frequencies(models, release):
    model, tokenizer = new_model(models["modernbert"], release)
    body = AutoModel.from_pretrained(models["modernbert"])
    terms = [release.taxonomy[label].term.lower() for label in release.labels]
    with torch.no_grad():
        states = [body(torch.tensor([tokenizer.encode(term)[:32]])).last_hidden_state[0] for term in terms]
    embeddings = np.stack([tokens.mean(0) for tokens in states])
    head = model.term_head
    assert head.queries.weight.detach().numpy() == pytest.approx(unit(embeddings - embeddings.mean(0)), abs=1e-4)
    assert not head.query_map.weight.any()
    assert not head.pooled.weight.any()
    counts = np.array([release.manifest["train_label_counts"][label] for label in release.labels])
    assert expit(head.pooled.bias.detach().numpy()) == pytest.approx(counts / release.size("train"), abs=0.01)


@pytest.mark.parametrize("architecture", ["modernbert", "llama"])
def test_batches_without_padding_give_the_same_logits_and_gradients(models, release, architecture):
    results = []
    for is_padding_free in (False, True):
        model, tokenizer = new_model(models[architecture], release)
        if is_padding_free:
            remove_padding(model)
            assert model.config._attn_implementation == "varlen"
        logits = model(**padded([[5, 6, 7, 8, 9], [10, 11]], tokenizer.pad_token_id)).logits
        logits.square().mean().backward()
        results.append((logits, model.get_input_embeddings().weight.grad))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_every_parameter_gets_a_gradient_as_ddp_requires():
    config = BertConfig(vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    model = AutoModelWithTermHead.from_config(config)
    model(torch.tensor([[1, 2, 3]])).logits.sum().backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("modernbert-decoder", {"attn_implementation": "varlen", "activation_checkpointing": True}),
        ("llama", {"use_peft": True}),
        ("modernbert", {"load_in_4bit": True}),
    ],
)
def test_a_run_predicts_as_the_model_that_trained(train, release, monkeypatch, architecture, settings):
    trained = []
    monkeypatch.setattr(ClassifierTrainer, "release_memory", lambda trainer: trained.append(trainer.model))
    run = train("disc", architecture, head="terms", max_eval_samples=3, **settings)
    assert run.metadata.settings["head"] == "terms"
    texts = run.asked(release, "test")["text"].to_pylist()[:3]
    stored = run.predictions("test", release.labels).rows
    tokenizer = load_tokenizer(run.model_folder)
    for text, row, stored_row in zip(texts, load_model(run).predict(texts), stored, strict=False):
        ids = torch.tensor([tokenizer.encode(text)[:48]])
        with torch.no_grad():
            expected = trained[0].eval()(input_ids=ids).logits[0].sigmoid()
        assert list(row.scores.values()) == pytest.approx(expected.tolist(), abs=1e-4)
        assert row.predictions == stored_row.predictions


def test_each_part_of_the_head_has_its_learning_rate(train, models, release):
    """Adam's first step moves a weight by its learning rate."""
    rates = {"learning_rate": 1e-3, "head_learning_rate": 1e-1, "term_learning_rate": 1e-2}
    run = train("disc", "llama", head="terms", max_steps=1, warmup_steps=0, predict=False, **rates)
    before = new_model(models["llama"], release)[0].state_dict()
    after = load_file(run.model_folder / "model.safetensors")
    for part, rate in {"query_map": 1e-3, "pooled": 1e-1, "queries": 1e-2}.items():
        name = f"term_head.{part}.weight"
        assert (after[name] - before[name]).abs().max().item() == pytest.approx(rate, rel=0.01)


def test_a_newer_format_is_refused(models, tmp_path):
    folder = shutil.copytree(models["llama"], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"term_head_version": 2}))
    with pytest.raises(InputError, match="Upgrade MADE"):
        AutoModelWithTermHead.from_pretrained(folder)


def test_the_plan_counts_the_head():
    def plan(head):
        values = {"model_name_or_path": LLAMA, "head": head, "max_length": 100, "per_device_train_batch_size": 2}
        return plan_training("discriminative", values, paper_config(LLAMA), reports=99, labels=50, launch=Launch())

    terms = plan("terms")
    pooled = plan("pooled")
    assert terms.footprint.model.parameters - pooled.footprint.model.parameters == 2048 * 2048 + 2048 * 50 + 50
    assert terms.gpu.logits - pooled.gpu.logits > 2 * 100 * 50 * 4


def test_a_stored_model_gives_its_stored_logits():
    """The model is synthetic, and is never regenerated."""
    folder = DATA / "stored" / "term-head-v1"
    stored = json.loads((folder / "logits.json").read_text())
    logits = AutoModelWithTermHead.from_pretrained(folder)(torch.tensor(stored["input_ids"])).logits
    torch.testing.assert_close(logits, torch.tensor(stored["logits"]), atol=1e-4, rtol=0)
