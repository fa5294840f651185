"""Batches without padding, and compiled layers, give what plain padded batches give."""

import copy

import pytest
import torch
from torch.nn.attention.varlen import varlen_attn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, BertConfig

from made_dataset import InputError
from made_training.neural.batching import padded
from made_training.neural.launch.distributed import transformer_layers
from made_training.neural.launch.hardware import device_type, has_bf16
from made_training.neural.models import padding_free, pretrained
from made_training.neural.predict import model as predictors
from tests.training.neural.helpers import load_predictor

REPORTS = [list(range(5, 25)), [7], list(range(40, 51))]
# The windows are shorter than the reports, and Llama has fewer heads for keys than for queries.
SHAPES = {
    "modernbert": {"local_attention": 8},
    "modernbert-decoder": {"local_attention": 8, "sliding_window": 4},
    "llama": {"num_key_value_heads": 2},
}
CASES = [
    (AutoModelForSequenceClassification, "modernbert", {"classifier_pooling": "mean"}),
    (AutoModelForSequenceClassification, "modernbert", {"classifier_pooling": "cls"}),
    (AutoModelForSequenceClassification, "llama", {}),
    (AutoModelForCausalLM, "modernbert-decoder", {}),
    (AutoModelForCausalLM, "llama", {}),
]


def plain_attention(query, key, value, *, cu_seq_q, cu_seq_k, max_q, max_k, scale, window_size, enable_gqa):
    """`varlen_attn` as PyTorch documents it, a token at a time. The real one checks the call, on the meta device."""
    shapes = [tensor.to("meta") for tensor in (query, key, value, cu_seq_q, cu_seq_k)]
    expected = varlen_attn(*shapes, max_q, max_k, scale=scale, window_size=window_size, enable_gqa=enable_gqa)
    assert cu_seq_q.dtype == torch.int32
    assert max_q == max_k >= cu_seq_q.diff().max()
    key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for tensor in (key, value))
    left, right = window_size
    rows = []
    for start, stop in zip(cu_seq_q[:-1].tolist(), cu_seq_q[1:].tolist(), strict=True):
        for token in range(start, stop):
            first = start if left == -1 else max(start, token - left)
            last = stop if right == -1 else min(stop, token + right + 1)
            weights = (scale * torch.einsum("hd,thd->th", query[token], key[first:last])).softmax(0)
            rows.append(torch.einsum("th,thd->hd", weights, value[first:last]))
    return torch.stack(rows).reshape(expected.shape)


@pytest.fixture(params=["loop", "stand-in for the kernel", "kernel"])
def device(request, monkeypatch):
    if request.param == "stand-in for the kernel":
        monkeypatch.setattr(padding_free, "_has_kernel", lambda *_: True)
        monkeypatch.setattr(padding_free, "varlen_attn", plain_attention)
    if request.param == "kernel" and not has_bf16(device_type()):
        pytest.skip("needs a GPU with FlashAttention")
    return "cuda" if request.param == "kernel" else "cpu"


@pytest.mark.parametrize(("auto_class", "architecture", "changes"), CASES)
def test_logits_and_gradients_are_those_of_a_padded_batch(models, device, auto_class, architecture, changes):
    changes = changes | SHAPES[architecture] | {"pad_token_id": 0, "initializer_range": 0.3}
    torch.manual_seed(0)
    plain = auto_class.from_config(AutoConfig.from_pretrained(models[architecture], **changes)).to(device).eval()
    unpadded = copy.deepcopy(plain)
    padding_free.remove_padding(unpadded)
    seen = []
    transformer_layers(unpadded)[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[:2]))
    batch = {name: tensor.to(device) for name, tensor in padded(REPORTS, 0).items()}

    results = []
    for model in (plain, unpadded):
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            logits = model(**batch, use_cache=False).logits.float()
        if logits.ndim == 3:
            logits = logits[batch["attention_mask"].bool()]
        logits.square().mean().backward()
        results.append((logits, torch.cat([parameter.grad.flatten() for parameter in model.parameters()])))
    assert seen == [(1, 32)]
    for expected, found in zip(*results, strict=True):
        assert (found - expected).norm() < (0.05 if device == "cuda" else 1e-4) * expected.norm()


def losses(run):
    return [entry[key] for entry in run.metadata.losses for key in ("loss", "grad_norm")]


def test_where_the_kernel_is_training_and_classifying_drop_the_padding_unasked(train, release, monkeypatch):
    settings = {"global_batch_size": 8, "logging_steps": 1, "max_length": 64, "use_peft": True, "lora_dropout": 0}
    plain = train("disc", "modernbert", **settings, predict=False)
    texts = ["short", *release.table("test")["text"][:3].to_pylist(), ""]
    expected = load_predictor(plain, 5).scores(texts)
    calls = []
    attend = padding_free._attend_one_by_one
    monkeypatch.setattr(padding_free, "_attend_one_by_one", lambda *inputs: calls.append(1) or attend(*inputs))
    for module in (pretrained, predictors):
        monkeypatch.setattr(module, "is_faster_without_padding", lambda *_: True)

    train("disc", "modernbert", **settings, attn_implementation="sdpa", predict=False)
    assert not calls
    unpadded = train("disc", "modernbert", **settings, predict=False)
    assert calls
    assert losses(unpadded) == pytest.approx(losses(plain), rel=1e-4)
    assert "varlen" not in (unpadded.model_folder / "base_model" / "config.json").read_text()
    calls.clear()
    assert load_predictor(plain, 5).scores(texts) == pytest.approx(expected, abs=1e-5)
    assert calls


def test_a_model_whose_positions_could_mix_reports_keeps_its_padding(monkeypatch):
    monkeypatch.setattr(padding_free, "_has_kernel", lambda *_: True)
    assert not padding_free.is_faster_without_padding(BertConfig(), torch.device("cuda"), torch.bfloat16)
    with pytest.raises(InputError, match="this one is bert"):
        padding_free.require_varlen_support(BertConfig())


def test_layers_are_compiled_once_for_batches_of_every_length(train):
    """With a backend that only traces. `make test-launches` tries the default one, which needs a C++ compiler."""
    settings = {"global_batch_size": 3, "logging_steps": 1, "max_length": 512, "predict": False}
    torch.compiler.reset()
    counters = torch._dynamo.utils.counters
    counters.clear()
    compiled = train("gen", "llama", **settings, torch_compile_backend="eager", activation_checkpointing=True)
    # The MLP, the attention with padding and without, and at most the norm, whatever the seven batches' lengths.
    assert 2 <= counters["stats"]["unique_graphs"] <= 4
    assert not counters["graph_break"]
    assert losses(compiled) == pytest.approx(losses(train("gen", "llama", **settings)), rel=1e-4)


def test_attention_that_calls_the_kernel_compiles_into_one_graph(models, monkeypatch):
    """On the meta device, which has the kernel's shapes and no values."""
    monkeypatch.setattr(padding_free, "_has_flash_attention", lambda _: True)
    config = AutoConfig.from_pretrained(models["llama"], **SHAPES["llama"])
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).to("meta")
    padding_free.remove_padding(model)
    graphs = []
    attention = transformer_layers(model)[0].self_attn
    torch.compiler.reset()
    options = {"backend": lambda graph, _: graphs.append(graph) or graph.forward, "dynamic": True, "fullgraph": True}
    forward = torch.compile(attention.forward, **options)
    for tokens, reports, longest in ((50, 5, 21), (70, 6, 33)):
        states = torch.empty(1, tokens, config.hidden_size, dtype=torch.bfloat16, device="meta")
        rotary = [states.new_empty(1, tokens, config.head_dim) for _ in ("cos", "sin")]
        offsets = torch.empty(reports + 1, dtype=torch.int32, device="meta")
        output, _ = forward(states, position_embeddings=rotary, cu_seq_lens_q=offsets, max_length_q=longest)
        output.sum().backward()
    assert len(graphs) == 1
    assert "varlen_attn" in graphs[0].code
