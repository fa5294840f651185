"""The discriminative paradigm: a classification head, its loss, and its scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from transformers import AutoModelForSequenceClassification, Trainer

from made_dataset.taxonomy import level
from made_runs.task import Task

from .batching import IGNORED, Reports, by_length, padded, training_rows
from .distributed import gathered, without_weights
from .hardware import require_finite
from .padding_free import is_faster_without_padding, remove_padding
from .pretrained import load_for_training
from .trainer import MadeTrainer
from .warm_start import keep_trained_head

# The length of a label's weights where they start from its term.
TERM_SCALE = 1.5


def encode(tokenizer: Any, texts: Sequence[str], max_length: int) -> list[list[int]]:
    """A report that quotes a special token is still only text."""
    if not texts:
        return []
    encoded = tokenizer(list(texts), truncation=True, max_length=max_length, split_special_tokens=True)["input_ids"]
    return [ids or [tokenizer.pad_token_id] for ids in encoded]


def examples(reports: Reports, tokenizer: Any, labels: Sequence[str], max_length: int) -> Dataset:
    index = {label: number for number, label in enumerate(labels)}

    def convert(batch: Reports) -> Reports:
        label_ids = [[index[code] for code in codes] for codes in batch["codes"]]
        return {"input_ids": encode(tokenizer, batch["text"], max_length), "labels": label_ids}

    return training_rows(reports, convert, {"input_ids": encode(tokenizer, ["."], max_length)[0], "labels": [IGNORED]})


def head_modules(config: Any) -> list[str]:
    """Everything after the body. PEFT would save only a head called `classifier` or `score`, and lose the rest."""
    with without_weights():
        model = AutoModelForSequenceClassification.from_config(config)
    names = [name for name, part in model.named_children() if part is not model.base_model and list(part.parameters())]
    # By its whole name, since only that keeps the layers within it from being quantized.
    return names + [f"{model.base_model_prefix}.pooler"] * (getattr(model.base_model, "pooler", None) is not None)


def output_layers(model: Any) -> list[Any]:
    """The linear layer that gives the logits; under PEFT, its frozen original and its trained copy."""
    layers = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)]
    return [
        layer
        for name, layer in layers
        if layer.out_features == model.config.num_labels and {"classifier", "score"} & set(name.split("."))
    ]


@torch.no_grad()
def _point_at_terms(model: Any, tokenizer: Any, task: Task) -> None:
    """A label with three examples cannot learn a direction, but the model already knows one: that of its term."""
    pooler = getattr(getattr(model.base_model, "pooler", None), "dense", None)
    if pooler is not None:  # BERT's was trained for another task, and would scramble the representation
        torch.nn.init.eye_(pooler.weight)
        torch.nn.init.zeros_(pooler.bias)
    output, seen, vectors = output_layers(model)[-1], [], []
    hook = output.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    terms = encode(tokenizer, [task.taxonomy[label].term.lower() or label for label in task.labels], 32)
    for start in range(0, len(terms), 64):
        batch = padded(terms[start : start + 64], tokenizer.pad_token_id)
        model(**{name: tensor.to(model.device) for name, tensor in batch.items()})
        states, last = seen.pop(), batch["attention_mask"].sum(1) - 1
        vectors.append(states if states.ndim == 2 else states[torch.arange(len(last)), last])
    hook.remove()
    centred = torch.cat(vectors).float() - torch.cat(vectors).float().mean(0)
    # Scaled so that logits start alike whatever the size of the model's states.
    spread = centred.norm(dim=1).mean().clamp(min=1e-6)
    output.weight.copy_(torch.nn.functional.normalize(centred) * TERM_SCALE * min(1, 4 / spread.item()))


def load_classifier(settings: Any, config: Any, tokenizer: Any, task: Task, head_init: str, device: Any) -> Any:
    config.id2label, config.label2id = dict(enumerate(task.labels)), {label: i for i, label in enumerate(task.labels)}
    config.problem_type = "multi_label_classification"
    model = load_for_training(AutoModelForSequenceClassification, settings, config, device, head_modules(config))
    output = output_layers(model)[-1]
    if head_init == "terms" and not output.weight.is_meta:
        _point_at_terms(model, tokenizer, task)
    if head_init != "random" and output.bias is not None:
        share = (torch.tensor(task.label_counts) + 0.5) / (task.n_train + 1)
        with gathered([output.bias]):
            output.bias.data.copy_(torch.logit(share))
    keep_trained_head(model, settings, head_modules(config))
    return model


def level_weights(labels: Sequence[str]) -> Any:
    """Weights that make a sum over labels the sum, over the hierarchy's levels, of each level's mean."""
    levels = np.array([level(label) for label in labels])
    return torch.tensor(1 / np.bincount(levels)[levels], dtype=torch.float32)


class ClassifierTrainer(MadeTrainer, Trainer):
    """Binary cross-entropy, averaged within each level of the hierarchy and summed over the levels."""

    def __init__(self, *, labels: Sequence[str], **arguments: Any) -> None:
        self.label_weights = level_weights(labels)
        super().__init__(data_collator=self.collate, **arguments)
        self.label_names = ["labels"]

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

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        outputs, targets = (
            model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"]),
            inputs["labels"],
        )
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            outputs.logits.float(), targets.float().clamp(min=0), reduction="none"
        )
        total = (losses * self.label_weights.to(losses.device) * (targets != IGNORED)).sum()
        loss = self.mean_over_step(total, inputs, num_items_in_batch)
        return (loss, outputs) if return_outputs else loss


class Classifier:
    """Predicts with a trained model."""

    auto_class = AutoModelForSequenceClassification
    suffix = ".npy"

    def __init__(self, model: Any, tokenizer: Any, task: Task, *, max_length: int, batch_size: int, **_: Any) -> None:
        self.model, self.tokenizer, self.max_length, self.batch_size = model, tokenizer, max_length, batch_size
        model.config.use_cache = False
        if is_faster_without_padding(model.config, model.device, model.dtype):
            remove_padding(model)

    @torch.inference_mode()
    def __call__(self, keys: Sequence[int], texts: Sequence[str]) -> np.ndarray:
        """Reports by labels."""
        encoded = encode(self.tokenizer, texts, self.max_length)
        scores = np.empty((len(encoded), self.model.config.num_labels), dtype=np.float32)
        for rows in by_length(encoded, self.batch_size):
            batch = padded([encoded[row] for row in rows], self.tokenizer.pad_token_id)
            logits = self.model(**{name: tensor.to(self.model.device) for name, tensor in batch.items()}).logits
            scores[rows] = require_finite(logits).float().sigmoid().cpu().numpy()
        return scores
