"""The answers that hold only codes of the vocabulary: a first code, any number of later ones, and an end."""

from collections.abc import Collection, Iterable

import numpy as np
import torch

START = 0  # the state before the first token
_AFTER_CODE = 1


class CodeGrammar:
    """A table with a row for each state, and a column for each token that is ever allowed.

    Attributes:
        tokens: The columns' tokens, in ascending order.
        transitions: The next state, or -1 where the token is not allowed. An end leads back to the start, since an
            answer may be continued until its end is noticed.
        codes: For each state, the number of the code that is spelt out there, or -1.
        spells_on: True where the token goes on with the same code. A04 is whole, and may also go on to A0401.
    """

    def __init__(self, first: Iterable[list[int]], later: Iterable[list[int]], ends: Collection[int]) -> None:
        """`first` has each code's tokens where it opens an answer, and `later` its tokens with the separator."""
        edges: list[dict[int, int]] = [{}, dict.fromkeys(ends, START)]
        whole = {}
        for root, spellings in ((START, first), (_AFTER_CODE, later)):
            for code, spelling in enumerate(spellings):
                state = root
                for token in spelling:
                    if token not in edges[state]:
                        edges[state][token] = len(edges)
                        edges.append({})
                    state = edges[state][token]
                whole[state] = code

        self.tokens = np.array(sorted({token for following in edges for token in following}))
        self.codes = np.full(len(edges), -1)
        self.codes[list(whole)] = list(whole.values())
        spelling_on = np.full((len(edges), len(self.tokens)), -1, dtype=np.int32)
        for row, following in zip(spelling_on, edges, strict=True):
            row[self.tokens.searchsorted(list(following))] = list(following.values())
        self.spells_on = spelling_on >= 0
        may_leave = (self.codes >= 0)[:, None] & ~self.spells_on
        self.transitions = np.where(may_leave, spelling_on[_AFTER_CODE], spelling_on)
        self._tables: dict[torch.device, GrammarTable] = {}

    def table(self, device: torch.device) -> "GrammarTable":
        """Returns the grammar as tensors, which are made once for each device."""
        if device not in self._tables:
            self._tables[device] = GrammarTable(self, device)
        return self._tables[device]


class GrammarTable:
    """A grammar on the model's device, so that following it needs no look-up on the host."""

    def __init__(self, grammar: CodeGrammar, device: torch.device) -> None:
        self.tokens = torch.as_tensor(grammar.tokens, device=device)
        self.transitions = torch.as_tensor(grammar.transitions, device=device)

    def restrict(self, logprobs: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """Returns the log-probabilities of the columns, renormalised over those that each row's state allows."""
        return logprobs[:, self.tokens].masked_fill(self.transitions[states] < 0, -torch.inf).log_softmax(-1)

    def follow(self, states: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        """Returns the next states. Only a model that gives NaN chooses a forbidden column, which is reported later."""
        return self.transitions[states, columns].clamp(min=0).long()
