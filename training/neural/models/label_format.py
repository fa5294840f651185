"""The paper's prompt and target for generative fine-tuning, as tokens."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from made_core.errors import InputError
from made_runs.task import Task

from ..batching import IGNORED, Example
from ..launch.distributed import gathered

OPENING = "INPUT\n"
CLOSING = "\n\nOUTPUT\n"
SEPARATOR = "; "
MAX_CHARACTERS = 5_000


def ordered_labels(task: Task, order: str) -> list[str]:
    """Returns the labels in the order that `--label_order` names. A code is at least as frequent as its children."""
    if order == "sorted":
        return sorted(task.labels)
    counts = dict(zip(task.labels, task.label_counts, strict=True))
    return sorted(task.labels, key=lambda label: (-counts[label], label), reverse=order == "rare-first")


class LabelText:
    """Tokenizes prompts and answers. An answer's codes are in the order of `labels`.

    Attributes:
        first: Each code's tokens where it opens an answer.
        later: Its tokens elsewhere, with the separator before it.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, labels: Sequence[str], max_length: int) -> None:
        if tokenizer.eos_token_id is None:
            raise InputError("The model's tokenizer has no end-of-text token, so it cannot generate. Choose a decoder.")
        self.tokenizer = tokenizer
        self.max_length = max_length
        opener = tokenizer("x")["input_ids"][0]
        self.start = [opener] if opener in (tokenizer.bos_token_id, tokenizer.cls_token_id) else []
        self.closing = self._encode([CLOSING])[0]
        self.places = {label: place for place, label in enumerate(labels)}
        self.first = dict(zip(labels, self._encode(labels), strict=True))
        self.later = dict(zip(labels, self._encode([SEPARATOR + label for label in labels]), strict=True))
        if max_length <= len(self.start + self.closing + self._encode([OPENING])[0]):
            raise InputError(f"max_length {max_length} leaves no room for the report. Raise it.")

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False)
        return encoded["input_ids"]

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns prompts of at most `max_length` tokens. The report is cut, so each still asks for the output."""
        room = self.max_length - len(self.start) - len(self.closing)
        reports = self._encode([OPENING + text[:MAX_CHARACTERS] for text in texts])
        return [self.start + report[:room] + self.closing for report in reports]

    def target(self, codes: Sequence[str]) -> list[int]:
        """Returns the tokens of the answer: the codes, and the end token."""
        tokens = []
        for number, code in enumerate(sorted(codes, key=self.places.__getitem__)):
            tokens += self.later[code] if number else self.first[code]
        return [*tokens, self.tokenizer.eos_token_id]

    def example(self, prompt: list[int], codes: Sequence[str], context: int) -> Example:
        """Only the answer has labels. Where prompt and answer exceed `context` tokens, the report is cut."""
        target = self.target(codes)
        excess = len(prompt) + len(target) - context
        if excess > 0:
            if excess >= len(prompt) - len(self.closing):
                raise InputError(
                    f"A report's {len(codes)} labels overflow the model's {context} positions. Use another."
                )
            prompt = prompt[: -len(self.closing) - excess] + self.closing
        return Example(prompt + target, [IGNORED] * len(prompt) + target)

    def examples(self, texts: list[str], label_sets: list[list[str]], context: int) -> list[Example]:
        pairs = zip(self.prompts(texts), label_sets, strict=True)
        return [self.example(prompt, codes, context) for prompt, codes in pairs]


@torch.no_grad()
def add_label_tokens(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, task: Task) -> None:
    """Adds a token for each code, and one for each with its separator. The answer's text stays the paper's.

    A small model spends most of a short training on learning to spell codes. With these it need not, and each code
    starts from the mean embedding of its term.
    """
    terms = [" " + (task.taxonomy[label].term.lower() or label) for label in task.labels]
    term_ids = tokenizer(terms, add_special_tokens=False)["input_ids"]
    old_vocabulary_size = len(tokenizer)
    tokenizer.add_tokens([prefix + label for prefix in ("", SEPARATOR) for label in task.labels])
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for table in (model.get_input_embeddings(), model.get_output_embeddings()):
        with gathered(table.parameters()):
            for parameter in table.parameters():
                for label, ids in zip(task.labels, term_ids, strict=True):
                    label_ids = tokenizer.convert_tokens_to_ids([label, SEPARATOR + label])
                    new_ids = [token for token in label_ids if token >= old_vocabulary_size]
                    parameter[new_ids] = parameter[ids].mean(0)
