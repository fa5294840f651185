"""A classification head in which each label's term attends to the text, so that a rare label starts from its meaning.

A label's query starts as the body's embedding of its term. Every token is compared with every query by cosine, and the
label's logit rises with the cosine of the tokens that match it best. A linear layer over the mean token adds to that.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import align_module_device
from torch.nn.functional import linear, normalize
from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
from transformers.modeling_outputs import SequenceClassifierOutput

from made_core.errors import InputError

from .pretrained import read_config

# In config.json as `term_head_version`. Stored weights mean something else under other constants than these.
FORMAT_VERSION = 1
SHARPNESS = 20.0  # of the softmax over a report's tokens
LOGIT_SCALE = 16.0
NEUTRAL_COSINE = 0.2  # a match of this cosine leaves the logit as it is


def _mean_token(states: Any, attention_mask: Any) -> Any:
    weights = attention_mask.to(states)[..., None]
    return (states * weights).sum(1) / weights.sum(1)


class TermHead(torch.nn.Module):
    """Turns token states (reports by tokens by hidden size) into logits (reports by labels)."""

    def __init__(self, hidden_size: int, num_labels: int) -> None:
        super().__init__()
        self.queries = torch.nn.Embedding(num_labels, hidden_size)
        # All labels share it, so what the common ones learn about reading a term reaches the rare ones too.
        self.query_map = torch.nn.Linear(hidden_size, hidden_size, bias=False)
        self.pooled = torch.nn.Linear(hidden_size, num_labels)

    def forward(self, states: Any, attention_mask: Any) -> Any:
        # Weights that did not fit on the GPUs are fetched only when their layer is called, and these never are.
        with align_module_device(self.queries), align_module_device(self.query_map), align_module_device(self.pooled):
            return self._logits(states, attention_mask)

    def _logits(self, states: Any, attention_mask: Any) -> Any:
        device = self.queries.weight.device
        states = states.to(device, torch.float32)
        attention_mask = attention_mask.to(device)
        # In float32, since the two scales would multiply a half-precision cosine's rounding error.
        with torch.autocast(device.type, enabled=False):
            queries = self.queries.weight.float()
            queries = queries + linear(queries, self.query_map.weight.float())
            cosines = normalize(states, dim=-1) @ normalize(queries, dim=-1).T
            is_padding = attention_mask[..., None] == 0
            attention = (SHARPNESS * cosines).masked_fill(is_padding, -torch.inf).softmax(dim=1)
            match = (attention * cosines).sum(dim=1)
            pooled = linear(_mean_token(states, attention_mask), self.pooled.weight.float(), self.pooled.bias.float())
        return pooled + LOGIT_SCALE * (match - NEUTRAL_COSINE)


class _WithTermHead(torch.nn.Module):
    """Mixed into an architecture's own classifier, whose body it keeps and whose head it replaces."""

    base_model: Any
    post_init: Any
    _no_split_modules: Any

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        version = vars(config).setdefault("term_head_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise InputError(f"{config.name_or_path} has a term head of format {version}. Upgrade MADE to load it.")
        for name, child in list(self.named_children()):
            if child is not self.base_model:
                delattr(self, name)
        if getattr(self.base_model, "pooler", None) is not None:
            self.base_model.pooler = None  # DDP would wait for its gradient
        self.term_head = TermHead(config.get_text_config().hidden_size, config.num_labels)
        self.post_init()
        self._no_split_modules = {*(self._no_split_modules or ()), TermHead.__name__}  # it computes on one device

    def _init_weights(self, module: Any) -> None:
        if module is not self:  # there an architecture sets the head that this class removed
            super()._init_weights(module)

    def forward(self, input_ids: Any, attention_mask: Any = None, **_: Any) -> SequenceClassifierOutput:
        if attention_mask is None:
            attention_mask = torch.ones_like(input_ids)
        states = self.base_model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return SequenceClassifierOutput(logits=self.term_head(states, attention_mask))


@cache
def _class_for(config_class: type) -> Any:
    if config_class not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise ValueError(f"Transformers has no classifier for {config_class.__name__}.")
    stock = MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[config_class]
    # Transformers reads the source of a class's module to learn which kinds of attention it can switch to.
    return type(f"{stock.__name__}WithTermHead", (_WithTermHead, stock), {"__module__": stock.__module__})


class AutoModelWithTermHead:
    """Like `AutoModelForSequenceClassification`, for encoders and decoders, with a `TermHead`.

    Examples:
        >>> model = AutoModelWithTermHead.from_pretrained("runs/terms/model")
        >>> scores = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.sigmoid()
    """

    @staticmethod
    def from_config(config: Any) -> Any:
        return _class_for(config.__class__)._from_config(config)

    @staticmethod
    def from_pretrained(name: str | Path, *, config: Any = None, **options: Any) -> Any:
        config = config or read_config(name, options.get("revision"))
        return _class_for(config.__class__).from_pretrained(name, config=config, **options)


def term_heads(model: Any) -> list[TermHead]:
    """Returns the model's term head if it has one; under PEFT, its frozen original and its trained copy."""
    return [module for module in model.modules() if isinstance(module, TermHead)]


@torch.no_grad()
def start_from_terms(model: Any, term_batches: Iterable[dict[str, Any]], prior_logits: Any) -> None:
    """Points each label's query at its term. The rest of the head starts by giving each label's prior.

    Args:
        model: One with a term head.
        term_batches: The labels' terms, in order, as padded batches of `input_ids` and `attention_mask`.
        prior_logits: The logit of each label's training frequency.
    """
    embeddings = []
    for batch in term_batches:
        batch = {name: tensor.to(model.device) for name, tensor in batch.items()}
        states = model.base_model(**batch).last_hidden_state.float()
        embeddings.append(_mean_token(states, batch["attention_mask"]))
    terms = torch.cat(embeddings)
    head = model.term_head
    head.queries.weight.copy_(normalize(terms - terms.mean(0)))
    head.query_map.weight.zero_()
    head.pooled.weight.zero_()
    head.pooled.bias.copy_(prior_logits)
