"""Decoding as it runs on a GPU, which `check_every` selects on a CPU too."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM, set_seed

from made_core.errors import InputError
from made_training.neural.decoding.batches import SHARES_PROMPTS
from made_training.neural.decoding.generate import decode
from made_training.neural.decoding.grammar import START, CodeGrammar

PROMPTS = [[5, 6, 7], list(range(20, 45)), [40, 41, 42, 43, 44]]
ENDS = set(range(0, 90, 9))
# The last three have a row for each answer. Gemma's layers slide, and OPT's positions are learnt.
ARCHITECTURES = [*SHARES_PROMPTS, "gemma3_text", "opt", "phi"]
WINDOWS = {
    "mistral": {"sliding_window": 6},
    "modernbert-decoder": {"local_attention": 12},
    "qwen2": {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "gemma3_text": {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]},
}


def random_model(architecture, attention="sdpa"):
    sizes = {"vocab_size": 90, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"intermediate_size": 64, "ffn_dim": 64, "num_key_value_heads": 2, "head_dim": 8}
    special = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    config = AutoConfig.for_model(architecture, **sizes, **special, **WINDOWS.get(architecture, {}))
    set_seed(0)
    model = AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 2:
                parameter.normal_(std=0.3)
    return model


def grammar_of(ends):
    codes = [[11], [11, 12], [13, 14, 15], [16, 12]]
    return CodeGrammar(codes, [[separator, *code] for code in codes for separator in (20, 21, 22)], ends)


class Transfers(TorchFunctionMode):
    """Counts the calls that copy between the host and the device."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        if name in ("cpu", "numpy", "tolist", "item", "__array__", "__bool__", "__int__", "__float__", "__index__"):
            self.counts[name] += 1
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            self.counts[name] += 1
        if name in ("__getitem__", "__setitem__"):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(isinstance(part, list | np.ndarray) for part in index):
                self.counts["index from the host"] += 1
        return func(*args, **(kwargs or {}))


class Waits(TorchDispatchMode):
    """Counts the operations whose result, or its shape, the host must wait for. PyTorch tags them."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ in ("index", "index_put", "index_put_"):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags))
        if waits:
            self.counts[str(func)] += 1
        return func(*args, **(kwargs or {}))


def synchronisations(model, tokens, grammar, check_every):
    counts = Counter()
    draws = np.random.default_rng(0).random((3, 2, tokens))
    is_end = torch.arange(90) == 0
    head = model.get_output_embeddings()
    never_ending = head.register_forward_hook(lambda _, __, logits: logits.masked_fill(is_end, -torch.inf))
    with never_ending, Transfers(counts), Waits(counts):
        results = decode(model, PROMPTS, draws, {0}, grammar=grammar, check_every=check_every)
    assert all(len(result.tokens) == tokens for result in results)
    return counts


@pytest.mark.parametrize(
    ("architecture", "constrained"), [("llama", True), ("modernbert-decoder", False), ("gpt2", False), ("phi", True)]
)
def test_no_token_between_two_checks_waits_for_the_device(architecture, constrained):
    model = random_model(architecture)
    grammar = grammar_of(()) if constrained else None
    if grammar:
        grammar.table(model.device)
    assert synchronisations(model, 9, grammar, 8) == synchronisations(model, 2, grammar, 8)


def test_the_counters_see_the_waits_of_checking_at_every_token_and_of_transformers_masks():
    model = random_model("llama")
    added = synchronisations(model, 9, None, 1) - synchronisations(model, 2, None, 1)
    assert added["cpu"] >= 7
    assert added["__bool__"] >= 7
    counts = Counter()
    with Transfers(counts), Waits(counts):
        values = torch.as_tensor([0, 1, 2])
        values[values > 0].unique()
    assert counts.total() == 3


@pytest.mark.parametrize(
    ("architecture", "attention"), [*((name, "sdpa") for name in ARCHITECTURES), ("llama", "eager"), ("gpt2", "eager")]
)
def test_checking_less_often_changes_no_answer(architecture, attention):
    model = random_model(architecture, attention)
    draws = np.random.default_rng(0).random((3, 3, 14))
    expected = decode(model, PROMPTS, draws, ENDS, check_every=1)
    lengths = {len(answer) for result in expected for answer in (result.tokens, *result.samples)}
    assert len(lengths) > 2
    assert max(lengths) > 6
    for result, wanted in zip(decode(model, PROMPTS, draws, ENDS, check_every=4), expected, strict=True):
        assert (result.tokens, result.samples) == (wanted.tokens, wanted.samples)
        assert result.logprobs == pytest.approx(wanted.logprobs, abs=1e-4)
        assert np.array(result.alternatives) == pytest.approx(np.array(wanted.alternatives), abs=1e-4)


@pytest.mark.parametrize("check_every", [1, 4])
def test_constrained_answers_follow_the_grammar_by_the_models_own_probabilities(check_every):
    model = random_model("llama")
    grammar = grammar_of({0, 9})
    draws = np.random.default_rng(1).random((3, 3, 12))
    results = decode(model, PROMPTS, draws, {0, 9}, grammar=grammar, check_every=check_every)
    assert len({len(sample) for result in results for sample in result.samples}) > 2
    for prompt, result, prompt_draws in zip(PROMPTS, results, draws, strict=True):
        for answer, answer_draws in [(result.tokens, None), *zip(result.samples, prompt_draws, strict=True)]:
            with torch.no_grad():
                logprobs = model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 :].log_softmax(-1)
            state = START
            for step, token in enumerate(answer):
                tokens = grammar.tokens[grammar.transitions[state] >= 0]
                allowed = torch.zeros(90)
                allowed[tokens] = logprobs[step, tokens].softmax(0)
                if answer_draws is None:
                    assert token == allowed.argmax()
                    assert result.logprobs[step] == pytest.approx(logprobs[step, token].item(), abs=1e-4)
                else:
                    assert allowed[:token].sum() - 1e-4 <= answer_draws[step] <= allowed[: token + 1].sum() + 1e-4
                state = grammar.transitions[state, grammar.tokens.searchsorted(token)]
            assert state == START or len(answer) == 12


def test_a_prompts_cache_is_held_once_and_an_ended_prompt_leaves_the_batch():
    model = random_model("llama")
    shapes = []
    model.register_forward_hook(lambda _, __, output: shapes.append(output.cache.layers[0].keys.shape))
    results = decode(model, PROMPTS, np.random.default_rng(0).random((3, 3, 60)), ENDS, check_every=2)
    longest = max(len(answer) for result in results for answer in (result.tokens, *result.samples))
    assert [shape[2] for shape in shapes[:3]] == [25, 29, 33]
    assert shapes[0][0] == 3
    assert shapes[-1][0] < 3
    assert len(shapes) <= longest + 1


@pytest.mark.parametrize("check_every", [1, 4])
@pytest.mark.parametrize("constrained", [False, True])
def test_a_model_that_gives_nan_is_reported(check_every, constrained):
    model = random_model("llama")
    model.lm_head.weight.data[:] = torch.nan
    grammar = grammar_of({89}) if constrained else None
    with pytest.raises(InputError, match="NaN"):
        decode(model, PROMPTS, np.full((3, 2, 6), 0.5), {89}, grammar=grammar, check_every=check_every)
