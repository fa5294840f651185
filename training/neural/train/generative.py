"""Trains a language model to write a report's codes."""

from functools import partial

import msgspec
import torch
from accelerate.utils import gather_object
from torch.nn import Parameter
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_outputs import CausalLMOutput
from transformers.trainer_utils import EvalLoopOutput
from trl import SFTTrainer, get_peft_config

from made_training.options.arguments import GenArguments
from made_training.options.prediction import GeneratorSettings

from ..batching import IGNORED, Batch, Example, tokenized, with_blank_row
from ..models.label_format import LabelText, ordered_labels
from ..models.pretrained import context_of
from ..predict.model import Generator, Loaded
from .job import Job
from .steering import can_decode
from .trainer import MadeTrainer
from .validation import ValidationScorer


class LabelTrainer(MadeTrainer, SFTTrainer):
    """The output layer sees only the positions that have a label, which are few beside the report's."""

    def __init__(
        self,
        job: Job[GenArguments],
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        prediction: GeneratorSettings,
    ) -> None:
        self.prediction = prediction
        if lora := get_peft_config(job.model):
            lora.revision = job.model.model_revision

        # The examples come tokenized, since SFT would cut a long one at its end, where the labels are.
        job.training.dataset_kwargs = {"skip_prepare_dataset": True}
        text = LabelText(tokenizer, ordered_labels(job.task, job.options.label_order), prediction.max_length)
        convert = partial(text.examples, context=context_of(model.config, tokenizer))
        train = with_blank_row(tokenized(job.training_reports(), convert), Example([0, 0], [IGNORED, IGNORED]))
        validation = job.validation_reports()
        super().__init__(
            job,
            model=model,
            processing_class=tokenizer,
            peft_config=lora,
            train_dataset=train,
            eval_dataset=None if validation is None else tokenized(validation, convert),
        )

    def validation_metrics(self) -> dict[str, float]:
        """Decodes the validation reports greedily, each rank some of them, and gives all ranks the metrics."""
        job = self.job
        loaded = Loaded(self.model, self.processing_class, job.task, self.args.per_device_eval_batch_size)
        generator = Generator(loaded, msgspec.structs.replace(self.prediction, num_samples=0))
        reports = job.run.asked(job.release, "validation", ["idx", "text"]).to_pydict()
        own = slice(self.args.process_index, None, self.args.world_size)
        generations = gather_object(generator.generations(reports["idx"][own], reports["text"][own]))
        return ValidationScorer(job).of_generations(generations)

    def evaluation_loop(self, *arguments: object, metric_key_prefix: str = "eval", **options: object) -> EvalLoopOutput:
        output = super().evaluation_loop(*arguments, metric_key_prefix=metric_key_prefix, **options)
        if can_decode(vars(self.args)):
            for name, value in self.validation_metrics().items():
                output.metrics[f"{metric_key_prefix}_{name}"] = value
        return output

    def weight(self, batch: Batch) -> torch.Tensor:
        return (batch["labels"][:, 1:] != IGNORED).sum()

    def learning_rates(self) -> list[tuple[list[Parameter], float | None]]:
        return [(list(self.model.get_output_embeddings().parameters()), self.job.options.head_learning_rate)]

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | None = None,
    ) -> torch.Tensor | tuple[torch.Tensor, CausalLMOutput]:
        if self.args.loss_type != "nll":
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        targets = inputs["labels"][:, 1:]
        labelled = targets != IGNORED
        # A hook, because the call must go through whatever wraps the model for DDP, FSDP or DeepSpeed.
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, states: states[0][:, :-1][labelled][None]):
            outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"], use_cache=False)
        total = torch.nn.functional.cross_entropy(
            outputs.logits[0].float(),
            targets[labelled],
            reduction="sum",
            label_smoothing=self.args.label_smoothing_factor,
        )
        loss = self.mean_over_step(total, inputs, num_items_in_batch)
        return (loss, outputs) if return_outputs else loss
