"""Trains a classifier: on the labels and, where there is a teacher, on its probabilities too."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset
from peft import PeftModel
from torch.nn import Parameter
from transformers import EvalPrediction, PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_outputs import SequenceClassifierOutput

from made_dataset.taxonomy import level
from made_training.distillation.teacher import TeacherScores
from made_training.options.arguments import DiscArguments

from ..batching import IGNORED, Batch, Example, padded, tokenized, with_blank_row
from ..launch.hardware import require_finite
from ..losses import binary_cross_entropy, named_loss
from ..models.classifier import encode, output_layers
from ..models.term_head import term_heads
from .job import Job
from .trainer import MadeTrainer
from .validation import ValidationScorer


def _examples(reports: pa.Table, tokenizer: PreTrainedTokenizerBase, labels: Sequence[str], max_length: int) -> Dataset:
    """Returns each report's token ids and the numbers of its labels."""
    index = {label: number for number, label in enumerate(labels)}

    def convert(texts: list[str], label_sets: list[list[str]]) -> list[Example]:
        label_ids = [[index[code] for code in codes] for codes in label_sets]
        return list(map(Example, encode(tokenizer, texts, max_length), label_ids))

    return tokenized(reports, convert)


def _label_weights(labels: Sequence[str], weighting: str) -> torch.Tensor:
    """With `levels`, a weighted sum over labels is the sum, over the hierarchy's levels, of each level's mean."""
    if weighting == "equal":
        return torch.ones(len(labels))
    levels = np.array([level(label) for label in labels])
    return torch.tensor(1 / np.bincount(levels)[levels], dtype=torch.float32)


class ClassifierTrainer(MadeTrainer):
    def __init__(
        self,
        job: Job[DiscArguments],
        model: PreTrainedModel | PeftModel,
        tokenizer: PreTrainedTokenizerBase,
        max_length: int,
        teacher_scores: TeacherScores | None = None,
    ) -> None:
        labels = job.task.labels
        self.options = job.options
        self.teacher_scores = teacher_scores
        self.pair_loss = job.method.loss.load() if job.method.loss else named_loss(job.options.loss, job.task)
        self.label_weights = _label_weights(labels, job.options.label_weighting)

        blank = Example(encode(tokenizer, ["."], max_length)[0], [IGNORED])
        train = with_blank_row(_examples(job.training_reports(), tokenizer, labels, max_length), blank)
        if teacher_scores:
            train = train.add_column("row", np.arange(len(train)), new_fingerprint="rows")
            job.training.remove_unused_columns = False
        validation = job.validation_reports()
        super().__init__(
            job,
            model=model,
            processing_class=tokenizer,
            data_collator=self.collate,
            train_dataset=train,
            eval_dataset=None if validation is None else _examples(validation, tokenizer, labels, max_length),
            compute_metrics=None if validation is None else self.validation_metrics,
        )
        self.label_names = ["labels"]

    def validation_metrics(self, evaluation: EvalPrediction) -> dict[str, float]:
        scores = np.empty_like(evaluation.predictions)
        logits = require_finite(torch.from_numpy(evaluation.predictions))
        scores[self._get_eval_sampler(self.eval_dataset)] = logits.sigmoid().numpy()
        return ValidationScorer(self.job).of_scores(scores, self.options.thresholds)

    def collate(self, rows: list[dict[str, list[int]]]) -> Batch:
        targets = torch.zeros(len(rows), len(self.label_weights))
        for target, row in zip(targets, rows, strict=True):
            if row["labels"] == [IGNORED]:
                target[:] = IGNORED
            else:
                target[row["labels"]] = 1
        # On the right, where a decoder's head expects it, and where positions need no correction.
        batch = padded([row["input_ids"] for row in rows], self.processing_class.pad_token_id) | {"labels": targets}
        if self.teacher_scores and "row" in rows[0]:  # validation has no teacher
            positions = np.array([row["row"] for row in rows])
            is_report = positions < len(self.teacher_scores.is_given)
            soft_targets = np.full(targets.shape, np.nan, dtype=np.float32)
            soft_targets[is_report] = self.teacher_scores.dense(positions[is_report])
            batch["soft_targets"] = torch.from_numpy(soft_targets)
        return batch

    def weight(self, batch: Batch) -> torch.Tensor:
        return (batch["labels"][:, 0] != IGNORED).sum()

    def learning_rates(self) -> list[tuple[list[Parameter], float | None]]:
        output = [parameter for layer in output_layers(self.model) for parameter in layer.parameters()]
        queries = [head.queries.weight for head in term_heads(self.model)]
        return [(output, self.options.head_learning_rate), (queries, self.options.term_learning_rate)]

    def _with_teacher(self, losses: torch.Tensor, logits: torch.Tensor, soft_targets: torch.Tensor) -> torch.Tensor:
        """Mixes in the cross-entropy against the teacher. A report that it did not answer keeps its own losses."""
        weights = self.options.teacher_weight * ~soft_targets.isnan()
        return (1 - weights) * losses + weights * binary_cross_entropy(logits, soft_targets.nan_to_num())

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | None = None,
    ) -> torch.Tensor | tuple[torch.Tensor, SequenceClassifierOutput]:
        logits = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"]).logits.float()
        # A loss sees no blank rows: the user's may divide by a report's number of labels, or look across the batch.
        is_report = inputs["labels"][:, 0] != IGNORED
        reports = logits[is_report]
        losses = self.pair_loss(reports, inputs["labels"][is_report].float()) if len(reports) else reports
        if "soft_targets" in inputs:
            losses = self._with_teacher(losses, reports, inputs["soft_targets"][is_report].float())
        total = (losses * self.label_weights.to(losses.device)).sum()
        loss = self.mean_over_step(total, inputs, num_items_in_batch)
        return (loss, SequenceClassifierOutput(logits=logits)) if return_outputs else loss
