"""A generative model's probability of each label, also of those that its greedy answer leaves out.

The probability that an answer holds a code is the sum, over every beginning of an answer, of that beginning's
probability times the probability that the code comes next. There are too many beginnings, so only a shortlist of the
likeliest ones is fed to the model (teacher forcing), a token at a time. They take over the probability of those that
are dropped, so that codes late in an answer lose none. With a shortlist that drops nothing, the result is exact.
"""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import PreTrainedModel

from ..launch.hardware import require_finite
from .batches import AnswerRows, decoding_attention
from .grammar import START, CodeGrammar

# A beginning is followed no further if it is less likely than this.
NEGLIGIBLE = 1e-4


def _settled_codes(grammar: CodeGrammar, states: np.ndarray) -> list[np.ndarray]:
    """Returns, as states by columns, the code that a token closes and the code that it completes. -1 is none.

    A code is settled by its last token, unless it is also the beginning of a longer one. Then the next token decides.
    """
    following = grammar.transitions[states]
    may_grow = grammar.spells_on.sum(axis=1) > 0
    closed = np.where(may_grow[states, None] & ~grammar.spells_on[states], grammar.codes[states, None], -1)
    completed = np.where((following >= 0) & ~may_grow[following], grammar.codes[following], -1)
    return [closed, completed]


def _shortlisted(flows: np.ndarray, prompts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the rows and columns of each prompt's largest flows, and weights that add up to all of its flows."""
    cells: list[tuple[int, int]] = []
    weights = []
    for prompt in np.unique(prompts):
        rows, columns = np.nonzero((prompts == prompt)[:, None] & (flows > NEGLIGIBLE))
        if not len(rows):
            continue
        best = np.argsort(-flows[rows, columns], kind="stable")[:size]
        kept = flows[rows[best], columns[best]]
        cells += zip(rows[best], columns[best], strict=True)
        weights += (kept * flows[prompts == prompt].sum() / kept.sum()).tolist()
    rows, columns = np.array(cells, dtype=np.int64).reshape(-1, 2).T
    return rows, columns, np.array(weights)


@torch.inference_mode()
def label_probabilities(
    model: PreTrainedModel, prompts: Sequence[Sequence[int]], grammar: CodeGrammar, shortlist: int, max_new_tokens: int
) -> np.ndarray:
    """Returns, as prompts by the grammar's codes, the probability that an answer sampled under it holds the code."""
    table = grammar.table(model.device)
    scores = np.zeros((len(prompts), grammar.codes.max() + 1))
    # For each beginning on the shortlists.
    prompt_of = np.arange(len(prompts))
    states = np.full(len(prompts), START)
    weights = np.ones(len(prompts))
    has_code = np.zeros(scores.shape, dtype=bool)

    batch = AnswerRows(model, prompts, pad_id=0, merge=True)
    with decoding_attention():
        logits = batch.read_prompts()
        for step in range(1, max_new_tokens + 1):
            allowed = table.restrict(logits.to(model.device).float(), torch.as_tensor(states, device=model.device))
            flows = weights[:, None] * require_finite(allowed.exp().cpu()).numpy()
            settled = _settled_codes(grammar, states)
            for codes in settled:
                is_new = (codes >= 0) & ~np.take_along_axis(has_code, codes, axis=1)
                np.add.at(scores, (prompt_of[is_new.nonzero()[0]], codes[is_new]), flows[is_new])

            following = grammar.transitions[states]
            rows, columns, weights = _shortlisted(np.where(following == START, 0, flows), prompt_of, shortlist)
            if not len(rows) or step == max_new_tokens:
                break
            prompt_of = prompt_of[rows]
            states = following[rows, columns]
            has_code = has_code[rows]
            for codes in settled:
                written = codes[rows, columns]
                has_code[written >= 0, written[written >= 0]] = True
            batch.select(rows)
            logits = batch.advance(torch.as_tensor(grammar.tokens[columns], device=model.device))
    return scores.clip(max=1).astype(np.float32)
