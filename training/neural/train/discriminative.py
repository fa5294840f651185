"""The discriminative paradigm: a classification head, its loss, and its scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from transformers import AutoModelForSequenceClassification, Trainer
from transformers.modeling_outputs import SequenceClassifierOutput

from made_core.errors import InputError
from made_dataset.taxonomy import level
from made_runs.task import Task

from ..batching import IGNORED, Reports, by_length, padded, training_rows
from ..launch.distributed import gathered, without_weights
from ..launch.hardware import require_finite
from ..losses import Loss, binary_cross_entropy
from ..models.padding_free import is_faster_without_padding, remove_padding
from ..models.pretrained import load_for_training
from ..models.term_head import start_from_terms, term_heads
from ..models.warm_start import keep_trained_head
from .trainer import MadeTrainer

# The length of a label's weights where they start from its term.
TERM_SCALE = 1.5
_MAX_TERM_TOKENS = 32
_TERMS_A_BATCH = 64


def encode(tokenizer: Any, texts: Sequence[str], max_length: int) -> list[list[int]]:
    """Returns each text's token ids. A report that quotes a special token is still only text."""
    if not texts:
        return []
    encoded = tokenizer(list(texts), truncation=True, max_length=max_length, split_special_tokens=True)["input_ids"]
    return [ids or [tokenizer.pad_token_id] for ids in encoded]


def examples(reports: Reports, tokenizer: Any, labels: Sequence[str], max_length: int) -> Dataset:
    """Returns each report's token ids and the numbers of its labels, and then the blank row."""
    index = {label: number for number, label in enumerate(labels)}

    def convert(batch: Reports) -> Reports:
        label_ids = [[index[code] for code in codes] for codes in batch["codes"]]
        return {"input_ids": encode(tokenizer, batch["text"], max_length), "labels": label_ids}

    blank = {"input_ids": encode(tokenizer, ["."], max_length)[0], "labels": [IGNORED]}
    return training_rows(reports, convert, blank)


def head_modules(config: Any, auto_class: Any = AutoModelForSequenceClassification) -> list[str]:
    """Names everything after the body. PEFT would save only a head called `classifier` or `score`."""
    with without_weights():
        model = auto_class.from_config(config)
    names = [name for name, part in model.named_children() if part is not model.base_model and list(part.parameters())]
    if getattr(model.base_model, "pooler", None) is not None:
        # By its whole name, since only that keeps the layers within it from being quantized.
        names.append(f"{model.base_model_prefix}.pooler")
    return names


def output_layers(model: Any) -> list[Any]:
    """Returns the linear layer that gives the logits; under PEFT, its frozen original and its trained copy."""
    if heads := term_heads(model):
        return [head.pooled for head in heads]
    if hasattr(model, "get_base_model"):
        model = model.get_base_model()
    body = set(model.base_model.modules())
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and layer.out_features == model.config.num_labels and layer not in body
    }
    named_so = [layer for name, layer in layers.items() if {"classifier", "score"} & set(name.split("."))]
    return named_so or list(layers.values())  # a class of the user's may call it anything


def _term_batches(tokenizer: Any, task: Task) -> Iterator[dict[str, Any]]:
    terms = [task.taxonomy[label].term.lower() or label for label in task.labels]
    encoded = encode(tokenizer, terms, _MAX_TERM_TOKENS)
    for start in range(0, len(encoded), _TERMS_A_BATCH):
        yield padded(encoded[start : start + _TERMS_A_BATCH], tokenizer.pad_token_id)


@torch.no_grad()
def _point_at_terms(model: Any, output: Any, tokenizer: Any, task: Task) -> None:
    """A label with three examples cannot learn a direction, but the model already knows one: that of its term."""
    pooler = getattr(getattr(model.base_model, "pooler", None), "dense", None)
    if pooler is not None:  # BERT's was trained for another task, and would scramble the representation
        torch.nn.init.eye_(pooler.weight)
        torch.nn.init.zeros_(pooler.bias)
    layer_inputs = []
    embeddings = []
    with output.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0])):
        for batch in _term_batches(tokenizer, task):
            model(**{name: tensor.to(model.device) for name, tensor in batch.items()})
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


def _start_head(model: Any, tokenizer: Any, task: Task, head_init: str) -> None:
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
        _point_at_terms(model, output, tokenizer, task)
    if head_init != "random" and output.bias is not None:
        with gathered([output.bias]):
            output.bias.data.copy_(prior_logits)


def load_classifier(
    settings: Any,
    config: Any,
    tokenizer: Any,
    task: Task,
    head_init: str,
    device: Any,
    auto_class: Any = AutoModelForSequenceClassification,
) -> Any:
    """Loads a pretrained body, and gives it a new head for the task's labels.

    Args:
        settings: TRL's `ModelConfig`.
        config: The pretrained model's, to which the labels are added.
        head_init: As the flag of that name. A term head always starts from the terms and the frequencies.
        auto_class: From `model_classes.classifier_class`.
    """
    config.id2label = dict(enumerate(task.labels))
    config.label2id = {label: number for number, label in enumerate(task.labels)}
    config.problem_type = "multi_label_classification"
    head = head_modules(config, auto_class)
    model = load_for_training(auto_class, settings, config, device, head)
    if not term_heads(model):
        vars(model.config).pop("term_head_version", None)  # the body may come from a run that had one
    _start_head(model, tokenizer, task, head_init)
    keep_trained_head(model, settings, head)
    return model


def level_weights(labels: Sequence[str]) -> Any:
    """Weights that make a sum over labels the sum, over the hierarchy's levels, of each level's mean."""
    levels = np.array([level(label) for label in labels])
    return torch.tensor(1 / np.bincount(levels)[levels], dtype=torch.float32)


class ClassifierTrainer(MadeTrainer, Trainer):
    """Trains a classifier. By default, on binary cross-entropy averaged within each level and summed over the levels.

    Args:
        labels: The task's.
        loss: Gives the loss of each report and label.
        label_weighting: `levels`, or `equal` for the plain sum over labels.
        term_learning_rate: For the queries of a term head.
        metrics: Gives the figures to log from the validation reports' probabilities, reports by labels.
    """

    def __init__(
        self,
        *,
        labels: Sequence[str],
        loss: Loss = binary_cross_entropy,
        label_weighting: str = "levels",
        term_learning_rate: float | None = None,
        metrics: Callable[[np.ndarray], dict[str, float]] | None = None,
        **arguments: Any,
    ) -> None:
        if metrics:
            self.metrics_of_scores = metrics
            arguments["compute_metrics"] = self._metrics_of_logits
        self.pair_loss = loss
        self.label_weights = level_weights(labels) if label_weighting == "levels" else torch.ones(len(labels))
        self.term_learning_rate = term_learning_rate
        super().__init__(data_collator=self.collate, **arguments)
        self.label_names = ["labels"]

    def _metrics_of_logits(self, evaluation: Any) -> dict[str, float]:
        scores = np.empty_like(evaluation.predictions)
        logits = require_finite(torch.from_numpy(evaluation.predictions))
        scores[self._get_eval_sampler(self.eval_dataset)] = logits.sigmoid().numpy()
        return self.metrics_of_scores(scores)

    def collate(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        targets = torch.zeros(len(rows), len(self.label_weights))
        for target, row in zip(targets, rows, strict=True):
            if row["labels"] == [IGNORED]:
                target[:] = IGNORED
            else:
                target[row["labels"]] = 1
        # On the right, where a decoder's head expects it, and where positions need no correction.
        return padded([row["input_ids"] for row in rows], self.processing_class.pad_token_id) | {"labels": targets}

    def weight(self, batch: dict[str, Any]) -> Any:
        return (batch["labels"][:, 0] != IGNORED).sum()

    def head_parameters(self) -> list[Any]:
        return [parameter for layer in output_layers(self.model) for parameter in layer.parameters()]

    def learning_rates(self) -> list[tuple[list[Any], float | None]]:
        queries = [head.queries.weight for head in term_heads(self.model)]
        return [*super().learning_rates(), (queries, self.term_learning_rate)]

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        logits = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"]).logits.float()
        # A loss sees no blank rows: the user's may divide by a report's number of labels, or look across the batch.
        is_report = inputs["labels"][:, 0] != IGNORED
        reports = logits[is_report]
        losses = self.pair_loss(reports, inputs["labels"][is_report].float()) if len(reports) else reports
        total = (losses * self.label_weights.to(losses.device)).sum()
        loss = self.mean_over_step(total, inputs, num_items_in_batch)
        return (loss, SequenceClassifierOutput(logits=logits)) if return_outputs else loss


class Classifier:
    """Predicts with a trained model."""

    auto_class = AutoModelForSequenceClassification

    def __init__(self, model: Any, tokenizer: Any, task: Task, *, max_length: int, batch_size: int, **_: Any) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.batch_size = batch_size
        model.config.use_cache = False
        if is_faster_without_padding(model.config, model.device, model.dtype):
            remove_padding(model)

    @torch.inference_mode()
    def __call__(self, keys: Sequence[int], texts: Sequence[str]) -> np.ndarray:
        """Returns the probabilities, reports by labels."""
        encoded = encode(self.tokenizer, texts, self.max_length)
        scores = np.empty((len(encoded), self.model.config.num_labels), dtype=np.float32)
        for rows in by_length(encoded, self.batch_size):
            batch = padded([encoded[row] for row in rows], self.tokenizer.pad_token_id)
            logits = self.model(**{name: tensor.to(self.model.device) for name, tensor in batch.items()}).logits
            scores[rows] = require_finite(logits).float().sigmoid().cpu().numpy()
        return scores
