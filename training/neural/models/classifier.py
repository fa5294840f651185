"""Gives a pretrained body a classification head, and starts that head from what is known of the labels."""

from collections.abc import Iterator, Sequence

import torch
from peft import PeftModel
from transformers import AutoModelForSequenceClassification, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from trl import ModelConfig

from made_core.errors import InputError
from made_runs.task import Task

from ..batching import Batch, on_device, padded
from ..launch.distributed import gathered, without_weights
from .pretrained import AutoClass, load_for_training
from .term_head import start_from_terms, term_heads
from .warm_start import keep_trained_head

# The length of a label's weights where they start from its term.
TERM_SCALE = 1.5
_MAX_TERM_TOKENS = 32
_TERMS_A_BATCH = 64


def encode(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], max_length: int) -> list[list[int]]:
    """Returns each text's token ids. A report that quotes a special token is still only text."""
    if not texts:
        return []
    encoded = tokenizer(list(texts), truncation=True, max_length=max_length, split_special_tokens=True)["input_ids"]
    return [ids or [tokenizer.pad_token_id] for ids in encoded]


def head_modules(model: PreTrainedModel) -> list[str]:
    """Names everything after the body. PEFT would save only a head called `classifier` or `score`."""
    names = [name for name, part in model.named_children() if part is not model.base_model and list(part.parameters())]
    if getattr(model.base_model, "pooler", None) is not None:
        # By its whole name, since only that keeps the layers within it from being quantized.
        names.append(f"{model.base_model_prefix}.pooler")
    return names


def output_layers(model: PreTrainedModel | PeftModel) -> list[torch.nn.Linear]:
    """Returns the linear layer that gives the logits; under PEFT, its frozen original and its trained copy."""
    if heads := term_heads(model):
        return [head.pooled for head in heads]
    if isinstance(model, PeftModel):
        model = model.get_base_model()
    body = set(model.base_model.modules())
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and layer.out_features == model.config.num_labels and layer not in body
    }
    named_so = [layer for name, layer in layers.items() if {"classifier", "score"} & set(name.split("."))]
    return named_so or list(layers.values())  # a class of the user's may call it anything


def _term_batches(tokenizer: PreTrainedTokenizerBase, task: Task) -> Iterator[Batch]:
    terms = [task.taxonomy[label].term.lower() or label for label in task.labels]
    encoded = encode(tokenizer, terms, _MAX_TERM_TOKENS)
    for start in range(0, len(encoded), _TERMS_A_BATCH):
        yield padded(encoded[start : start + _TERMS_A_BATCH], tokenizer.pad_token_id)


@torch.no_grad()
def _point_at_terms(model: PreTrainedModel, output: torch.nn.Linear, term_batches: Iterator[Batch]) -> None:
    """A label with three examples cannot learn a direction, but the model already knows one: that of its term."""
    pooler = getattr(getattr(model.base_model, "pooler", None), "dense", None)
    if pooler is not None:  # BERT's was trained for another task, and would scramble the representation
        torch.nn.init.eye_(pooler.weight)
        torch.nn.init.zeros_(pooler.bias)
    layer_inputs = []
    embeddings = []
    with output.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0])):
        for batch in term_batches:
            model(**on_device(batch, model.device))
            states = layer_inputs.pop()
            if states.ndim == 3:  # a decoder scores every token, and keeps the last
                last = batch["attention_mask"].sum(1) - 1
                states = states[torch.arange(len(last)), last]
            embeddings.append(states)
    terms = torch.cat(embeddings).float()
    centred = terms - terms.mean(0)
    # Scaled so that logits start alike whatever the size of the model's states.
    spread = centred.norm(dim=1).mean().clamp(min=1e-6)
    output.weight.copy_(torch.nn.functional.normalize(centred) * TERM_SCALE * min(1, 4 / spread.item()))


def _start_head(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, task: Task, head_init: str) -> None:
    frequencies = (torch.tensor(task.label_counts) + 0.5) / (task.n_train + 1)
    prior_logits = torch.logit(frequencies)
    layers = output_layers(model)
    if not layers:
        if head_init == "terms":
            raise InputError("--head_init terms needs a linear layer that gives the logits. Give --head_init random.")
        return
    output = layers[-1]
    # Under FSDP only the first rank has weights, and it sends them to the others.
    has_weights = not output.weight.is_meta
    if term_heads(model):
        if has_weights:
            start_from_terms(model, _term_batches(tokenizer, task), prior_logits)
        return
    if head_init == "terms" and has_weights:
        _point_at_terms(model, output, _term_batches(tokenizer, task))
    if head_init != "random" and output.bias is not None:
        with gathered([output.bias]):
            output.bias.data.copy_(prior_logits)


def load_classifier(
    settings: ModelConfig,
    config: PretrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    task: Task,
    head_init: str,
    device: torch.device,
    auto_class: AutoClass = AutoModelForSequenceClassification,
) -> PreTrainedModel:
    """Loads a pretrained body, and gives it a new head for the task's labels, which are added to `config`."""
    config.id2label = dict(enumerate(task.labels))
    config.label2id = {label: number for number, label in enumerate(task.labels)}
    config.problem_type = "multi_label_classification"
    with without_weights():
        head = head_modules(auto_class.from_config(config))
    model = load_for_training(auto_class, settings, config, device, head)
    if not term_heads(model):
        vars(model.config).pop("term_head_version", None)  # the body may come from a run that had one
    _start_head(model, tokenizer, task, head_init)
    keep_trained_head(model, settings, head)
    return model
