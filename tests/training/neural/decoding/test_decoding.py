import numpy as np
import pytest
import torch
from scipy import stats
from transformers import AutoModelForCausalLM

from made_runs.generations import Generation, split_codes, token_spans
from made_runs.signals import prediction_of
from made_training.neural.decoding.generate import decode, end_tokens, next_token_logprobs
from made_training.neural.decoding.grammar import START, CodeGrammar
from made_training.neural.models.pretrained import load_tokenizer

PROMPTS = [[5, 6, 7], list(range(20, 190)), [40, 41, 42, 43, 44]]


def sharp_model(folder):
    """Random, but with opinions."""
    model = AutoModelForCausalLM.from_pretrained(folder).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter *= 12 if parameter.ndim == 2 else 1
    return model


def next_logprobs(model, tokens):
    with torch.no_grad():
        return model(input_ids=torch.tensor([tokens])).logits[0, -1].log_softmax(-1)


@pytest.mark.parametrize("check_every", [1, 3])
@pytest.mark.parametrize("architecture", ["llama", "modernbert-decoder"])
def test_batched_answers_equal_those_of_one_plain_pass_a_token(models, architecture, check_every):
    model, draws, ends = (
        sharp_model(models[architecture]),
        np.random.default_rng(0).random((3, 3, 8)),
        set(range(0, 600, 7)),
    )
    results = decode(model, PROMPTS, draws, ends, check_every=check_every)
    assert len({len(answer) for result in results for answer in (result.tokens, *result.samples)}) > 2
    for prompt, result, own_draws in zip(PROMPTS, results, draws, strict=True):
        for step, token in enumerate(result.tokens):
            top = next_logprobs(model, prompt + result.tokens[:step]).topk(5)
            assert token == top.indices[0]
            assert result.logprobs[step] == pytest.approx(top.values[0].item(), abs=1e-3)
            assert dict(result.alternatives[step]) == pytest.approx(
                dict(zip(top.indices.tolist(), top.values.tolist(), strict=True)), abs=1e-3
            )
        for sample, logprobs, row in zip(result.samples, result.sample_logprobs, own_draws, strict=True):
            assert len(logprobs) == len(sample)
            for step, token in enumerate(sample):
                probabilities = next_logprobs(model, prompt + sample[:step]).exp()
                assert logprobs[step] == pytest.approx(probabilities[token].log().item(), abs=1e-3)
                assert probabilities[:token].sum() - 1e-3 <= row[step] <= probabilities[: token + 1].sum() + 1e-3
        for answer in (result.tokens, *result.samples):
            assert not ends & set(answer[:-1])
            assert answer[-1] in ends or len(answer) == 8


def test_chosen_next_tokens_have_the_probabilities_of_a_plain_pass(models):
    model = sharp_model(models["llama"])
    expected = np.stack([next_logprobs(model, prompt)[[9, 3]] for prompt in PROMPTS])
    assert next_token_logprobs(model, PROMPTS, [9, 3]) == pytest.approx(expected, abs=1e-3)


def test_a_model_can_have_several_end_tokens(models):
    model, tokenizer = sharp_model(models["llama"]), load_tokenizer(models["llama"])
    model.generation_config.eos_token_id = [3, 4]
    assert end_tokens(model, tokenizer) == {tokenizer.eos_token_id, 3, 4}


def test_only_the_last_positions_logits_are_ever_made(models):
    model, shapes = sharp_model(models["llama"]), []
    model.get_output_embeddings().register_forward_hook(lambda _, __, logits: shapes.append(logits.shape))
    decode(model, PROMPTS, np.zeros((3, 5, 4)), {599})
    assert shapes[0][:2] == (3, 1)
    assert all(shape[1] == 1 and shape[0] <= 6 for shape in shapes)


@pytest.mark.parametrize(
    ("written", "allowed"), [([], [1]), ([1], [0, 2, 9]), ([1, 2], [0, 9]), ([1, 9], [1]), ([1, 9, 1], [0, 2, 9])]
)
def test_the_grammar_lets_a_code_end_or_grow(written, allowed):
    grammar = CodeGrammar(first=[[1], [1, 2]], later=[[9, 1], [9, 1, 2]], ends={0})
    state = START
    for token in written:
        state = grammar.transitions[state, grammar.tokens.searchsorted(token)]
    assert grammar.tokens[grammar.transitions[state] >= 0].tolist() == allowed


def test_a_codes_signals_use_all_of_its_tokens_repeats_included():
    tokens, chances = (
        [" A", "01", "01", "01", ";", " E", "2", "3,", "A010101", "\n"],
        [0.5, 0.9, 0.8, 0.25, 1, 0.5, 1, 1, 1, 1],
    )
    places = split_codes("".join(tokens))
    spans = token_spans(tokens, places)
    assert spans == {"A010101": (0, 4), "E23": (5, 8)}
    logprobs = np.log(chances).tolist()
    alternatives = [[pair] for pair in zip(tokens, logprobs, strict=True)]
    row = prediction_of(Generation(1, "", list(places), tokens, logprobs, alternatives, spans, [["E23"], ["A01"]]))
    entropies = [sum(stats.entropy([p, 1 - p]) for p in chances[:4]), np.log(2)]
    assert list(row.uncertainties.values()) == pytest.approx(entropies)
    assert row.scores["A010101"] == pytest.approx(0.09**0.25)
    assert row.uncertainty == pytest.approx(np.mean(entropies))
    assert row.signals["improbability"].labels == pytest.approx({"A010101": 0.91, "E23": 0.5})
    assert row.signals["entropy_x_consistency"].report == pytest.approx(2 * np.mean(entropies))
    assert row.signals["consistency"].labels == {"A010101": 1, "E23": 0.5}
