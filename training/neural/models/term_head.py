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
from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from made_core.errors import InputError

from ..batching import Batch, on_device
from .pretrained import read_config

# In config.json as `term_head_version`. Stored weights mean something else under other constants than these.
FORMAT_VERSION = 1
SHARPNESS = 20.0  # of the softmax over a report's tokens
LOGIT_SCALE = 16.0
NEUTRAL_COSINE = 0.2  # a match of this cosine leaves the logit as it is


def _mean_token(states: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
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

    def forward(self, states: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        # Weights that did not fit on the GPUs are fetched only when their layer is called, and these never are.
        with align_module_device(self.queries), align_module_device(self.query_map), align_module_device(self.pooled):
            return self._logits(states, attention_mask)

    def _logits(self, states: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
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

    base_model: PreTrainedModel
    _no_split_modules: set[str] | None

    def __init__(self, config: PretrainedConfig) -> None:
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

    def _init_weights(self, module: torch.nn.Module) -> None:
        if module is not self:  # there an architecture sets the head that this class removed
            super()._init_weights(module)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor | None = None, **_: object
    ) -> SequenceClassifierOutput:
        if attention_mask is None:
            attention_mask = torch.ones_like(input_ids)
        states = self.base_model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return SequenceClassifierOutput(logits=self.term_head(states, attention_mask))


@cache
def _class_for(config_class: type[PretrainedConfig]) -> type[PreTrainedModel]:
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
    def from_config(config: PretrainedConfig) -> PreTrainedModel:
        return _class_for(config.__class__)._from_config(config)

    @staticmethod
    def from_pretrained(name: str | Path, *, config: PretrainedConfig = None, **options: Any) -> PreTrainedModel:
        config = config or read_config(name, options.get("revision"))
        return _class_for(config.__class__).from_pretrained(name, config=config, **options)


def term_heads(model: PreTrainedModel) -> list[TermHead]:
    """Returns the model's term head if it has one; under PEFT, its frozen original and its trained copy."""
    return [module for module in model.modules() if isinstance(module, TermHead)]


@torch.no_grad()
def start_from_terms(model: PreTrainedModel, term_batches: Iterable[Batch], prior_logits: torch.Tensor) -> None:
    """Points each label's query at its term, which the batches hold in order. The rest starts at the labels' priors."""
    embeddings = []
    for batch in term_batches:
        batch = on_device(batch, model.device)
        states = model.base_model(**batch).last_hidden_state.float()
        embeddings.append(_mean_token(states, batch["attention_mask"]))
    terms = torch.cat(embeddings)
    head = model.term_head
    head.queries.weight.copy_(normalize(terms - terms.mean(0)))
    head.query_map.weight.zero_()
    head.pooled.weight.zero_()
    head.pooled.bias.copy_(prior_logits)
