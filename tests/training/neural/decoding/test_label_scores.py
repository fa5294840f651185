"""A generative model's probability of each label, against every answer that it could write."""

import numpy as np
import pytest
import torch

from made_training.neural.decoding.grammar import CodeGrammar
from made_training.neural.decoding.label_scores import label_probabilities
from tests.training.neural.decoding.test_decoding_on_device import random_model

PROMPTS = [[5, 6, 7], [40, 41, 42, 43, 44]]
END = 0
LIMIT = 5
# In the first, one code begins another. In the second, each has a token of its own, with its separator or without.
SPELLINGS = {
    "several tokens": ([[11], [11, 12], [13, 14], [13, 15]], [[20, 11], [20, 11, 12], [20, 13, 14], [20, 13, 15]]),
    "label tokens": ([[1], [2], [3]], [[31], [32], [33]]),
}


def answers(first, later):
    """Yields the tokens and codes of each answer, as far as one code past the limit."""
    growing = [(spelling, [code]) for code, spelling in enumerate(first)]
    for tokens, codes in growing:
        yield [*tokens, END], codes
        if len(tokens) <= LIMIT:
            growing += [(tokens + spelling, [*codes, code]) for code, spelling in enumerate(later)]


def by_enumeration(model, prompt, first, later):
    """Sums the probability of each answer as it stands at the limit, for the codes that are certain by then."""
    continuations = {}
    for tokens, codes in answers(first, later):
        continuations.setdefault(tuple(tokens[:LIMIT]), []).append(set(codes))
    cut = list(continuations)
    with torch.no_grad():
        ids = torch.tensor([[*prompt, *tokens, *[END] * (LIMIT - len(tokens))] for tokens in cut])
        logits = model(ids).logits[:, len(prompt) - 1 :]
    scores = np.zeros(len(first))
    for tokens, of_answer in zip(cut, logits, strict=True):
        probability = 1.0
        for step, token in enumerate(tokens):
            allowed = sorted({other[step] for other in cut if other[:step] == tokens[:step]})
            probability *= of_answer[step, allowed].softmax(0)[allowed.index(token)].item()
        scores[list(set.intersection(*continuations[tokens]))] += probability
    return scores


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_shortlist_that_drops_nothing_gives_the_exact_probabilities(spelling):
    model = random_model("llama")
    first, later = SPELLINGS[spelling]
    found = label_probabilities(model, PROMPTS, CodeGrammar(first, later, {END}), shortlist=500, max_new_tokens=LIMIT)
    expected = np.stack([by_enumeration(model, prompt, first, later) for prompt in PROMPTS])
    assert np.ptp(expected) > 0.2
    assert found == pytest.approx(expected, abs=2e-3)


def test_a_short_list_scores_every_code_whatever_else_is_in_the_batch():
    model = random_model("llama")
    grammar = CodeGrammar(*SPELLINGS["label tokens"], {END})
    together = label_probabilities(model, PROMPTS, grammar, shortlist=2, max_new_tokens=LIMIT)
    alone = [label_probabilities(model, [prompt], grammar, shortlist=2, max_new_tokens=LIMIT)[0] for prompt in PROMPTS]
    assert together.min() > 0
    assert together == pytest.approx(np.stack(alone), abs=1e-5)
