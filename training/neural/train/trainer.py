"""What both trainers add to that of Transformers: batches, learning rates, sharding, and a stop at divergence."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import DynamoBackend, TorchDynamoPlugin
from datasets import Dataset
from peft import PeftModel
from torch.nn import Parameter
from torch.utils._pytree import tree_leaves
from transformers import Trainer

from made_core.progress import log

from ..batching import Batch, StepSampler, lengths_of
from ..launch.distributed import shard_by_layer, transformer_layers, wait_for_all, waiting_for_writer
from .job import Job

MAX_GRAPHS = 64


class DivergenceError(ArithmeticError):
    """Its message says what was not finite, and at which step."""


def _cast_inputs_to_float32(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in inputs)


def _train_in_float32(model: PeftModel, has_autocast: bool) -> None:
    """Makes all that trains beside a frozen half-precision model float32. In bfloat16, small updates round to zero."""
    for module in model.modules():
        trained = [p for p in module.parameters(recurse=False) if p.requires_grad and p.dtype != torch.float32]
        for parameter in trained:
            parameter.data = parameter.data.float()
        if trained and not has_autocast:
            module.register_forward_pre_hook(_cast_inputs_to_float32)


def _compile_layers(model: torch.nn.Module, dynamo_plugin: TorchDynamoPlugin) -> None:
    """Compiles each layer's parts, its attention and MLP, for batches of any shape, in place of the whole model.

    The layers share their compiled code, and what depends on a batch's values (its padding, and which of its positions
    have labels) stays outside of it.
    """
    layers = transformer_layers(model)
    if dynamo_plugin.backend == DynamoBackend.NO or not layers:
        return
    # There is a graph for each kind of layer, kind of mask and mode. Past the limit, layers would run uncompiled.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, MAX_GRAPHS)
    backend = dynamo_plugin.backend.value.lower()
    # Not the layer itself. Its forward holds the activation checkpointing, around which nothing gets compiled.
    for part in (part for layer in layers for part in layer.children()):
        if not type(part).__module__.startswith("torch."):  # PyTorch's own are one kernel already
            part.forward = torch.compile(part.forward, backend=backend, mode=dynamo_plugin.mode, dynamic=True)
    dynamo_plugin.backend = DynamoBackend.NO


def _empty_engine(engine: torch.nn.Module) -> None:
    """Frees a DeepSpeed engine's tensors. Even once it is destroyed, the library's caches keep it alive."""
    zero = engine.optimizer
    shards = [getattr(parameter, "ds_tensor", None) for parameter in engine.module.parameters()]
    for held in tree_leaves([shards, list(vars(zero).values()), list(zero.state.values())]):
        if torch.is_tensor(held):
            held.data = held.new_empty(0)


def _move_to_new_groups(optimizer: torch.optim.Optimizer, parameters: list[Parameter], learning_rate: float) -> None:
    """Gives `parameters` another learning rate, and keeps whatever else their groups say, such as weight decay."""
    ids = set(map(id, parameters))
    for group in list(optimizer.param_groups):
        moved = [parameter for parameter in group["params"] if id(parameter) in ids]
        if moved:
            group["params"] = [parameter for parameter in group["params"] if id(parameter) not in ids]
            optimizer.add_param_group(group | {"params": moved, "lr": learning_rate})


class MadeTrainer(Trainer):
    """A subclass gives `weight`, `learning_rates` and `compute_loss`. Its training set ends with the blank row."""

    def __init__(self, job: Job, **arguments: object) -> None:
        super().__init__(args=job.training, **arguments)
        self.job = job
        self.loss_is_scaled_for_ga = True  # `compute_loss` divides by the weight of the whole step itself
        self._step_loss: torch.Tensor = 0.0
        # DeepSpeed keeps float32 copies of its own, and needs one dtype throughout the model.
        if isinstance(self.model, PeftModel) and not self.is_deepspeed_enabled:
            _train_in_float32(self.model, has_autocast=self.accelerator.mixed_precision != "no")
        if self.is_fsdp_enabled:
            shard_by_layer(self.accelerator.state.fsdp_plugin, self.model)
        _compile_layers(self.model, self.accelerator.state.dynamo_plugin)

    def weight(self, batch: Batch) -> torch.Tensor:
        """Returns how many items, reports or tokens, this batch adds to the loss."""
        raise NotImplementedError

    def learning_rates(self) -> list[tuple[list[Parameter], float | None]]:
        """Returns the parameters that may have a learning rate of their own, each with that rate."""
        raise NotImplementedError

    def mean_over_step(self, total: torch.Tensor, batch: Batch, step_weight: torch.Tensor | None) -> torch.Tensor:
        """Returns a batch's part of the step's mean loss. Ranks average their gradients, which is undone here."""
        if not self.model.training:
            return total / self.weight(batch).clamp(min=1)
        return total / step_weight * self.accelerator.num_processes

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[Batch], torch.Tensor]:
        """Returns one step's batches, and their weight over all ranks."""
        batches = list(islice(epoch_iterator, num_batches))
        rank_weight = torch.stack([self.weight(batch) for batch in batches]).sum()
        return batches, self.accelerator.reduce(rank_weight.to(device), "sum")

    def _get_train_sampler(self, train_dataset: Dataset | None = None) -> StepSampler:
        args = self.args
        return StepSampler(
            lengths=lengths_of(self.train_dataset)[:-1],
            size=self.job.options.global_batch_size,
            slots=args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
            seed=args.seed if args.data_seed is None else args.data_seed,
            epoch=lambda: int(self.state.epoch or 0),
            by_length=args.train_sampling_strategy == "group_by_length",
        )

    def create_optimizer(self, *arguments: object, **options: object) -> torch.optim.Optimizer:
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(*arguments, **options)
        if is_new:
            for parameters, rate in self.learning_rates():
                if rate is not None:
                    _move_to_new_groups(optimizer, parameters, rate)
        return optimizer

    def training_step(
        self, model: torch.nn.Module, inputs: Batch, num_items_in_batch: torch.Tensor | None = None
    ) -> torch.Tensor:
        loss = super().training_step(model, inputs, num_items_in_batch)
        # Not checked here: a rank that stopped alone would leave the others waiting for its gradients.
        self._step_loss = self._step_loss + loss
        return loss

    def _get_grad_norm(self, model: torch.nn.Module, grad_norm: torch.Tensor = None) -> torch.Tensor:
        """Stops all ranks if the step's loss or gradient is not finite.

        The trainer calls this once a step, after the last backward pass and before any checkpoint.
        """
        grad_norm = super()._get_grad_norm(model, grad_norm)
        loss = self._step_loss
        self._step_loss = 0.0
        norm = grad_norm.full_tensor() if hasattr(grad_norm, "full_tensor") else grad_norm
        if self.is_deepspeed_enabled and self.accelerator.optimizer_step_was_skipped:
            norm = torch.nan  # DeepSpeed has found the same, and reports the norm of an earlier step
        values = torch.stack([loss.float(), torch.as_tensor(norm, dtype=torch.float32, device=loss.device)])
        bad_losses, bad_gradients = self.accelerator.reduce((~values.isfinite()).float(), "sum").tolist()
        step = self.state.global_step + 1
        if bad_losses:
            raise DivergenceError(f"The loss of step {step} is not finite")
        # In fp16, gradients overflow by design: the loss scaler skips the step and lowers its scale.
        if bad_gradients and self.accelerator.mixed_precision != "fp16":
            raise DivergenceError(f"The gradient of step {step} is not finite")
        return grad_norm

    def _get_eval_sampler(self, eval_dataset: Dataset) -> list[int]:
        """Returns the reports' positions, the longest first. The trainer's own order by length is random."""
        return np.argsort(-lengths_of(eval_dataset), kind="stable").tolist()

    def evaluate(self, *arguments: object, **options: object) -> dict[str, float]:
        # A data loader draws a seed, so validating would otherwise change the dropout of the steps after it.
        with torch.random.fork_rng(devices=[]):
            return super().evaluate(*arguments, **options)

    def _determine_best_metric(self, metrics: dict[str, float], trial: object) -> bool:
        name = self.args.metric_for_best_model
        if name and f"eval_{name}" not in metrics:
            log.warning(f"{name} is undefined on validation at step {self.state.global_step}.")
            return False
        return bool(super()._determine_best_metric(metrics, trial))

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        wait_for_all()  # so that the trainer's state, which is written next, marks a whole checkpoint

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """`_internal_call` is true for a checkpoint."""
        if _internal_call and output_dir:
            # The trainer takes a checkpoint for the best only if its folder is there now. Shards are written later.
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            # DeepSpeed resumes from its shards, so a gathered copy would only keep all ranks waiting.
            if not self.is_deepspeed_enabled or self.args.save_only_model:
                super().save_model(output_dir, _internal_call)
            return
        with waiting_for_writer():
            if self.is_fsdp_enabled:
                self._save_gathered(output_dir)
            else:
                super().save_model(output_dir)

    def _save_gathered(self, output_dir: str | None) -> None:
        if not (self.accelerator.is_fsdp2 and isinstance(self.model, PeftModel)):
            self.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
            super().save_model(output_dir)
            return
        # The trainer would gather the frozen model too, only to leave it out of the file. Its state dict comes
        # first, because that shards whatever an evaluation left whole.
        state = self.model.state_dict(keep_vars=True)
        adapter = {name: shard.detach().full_tensor().cpu() for name, shard in state.items() if shard.requires_grad}
        self._save(output_dir, state_dict=adapter)

    def release_memory(self) -> None:
        """Lets go of what would outlive the trainer, so that prediction has the whole GPU."""
        self.accelerator.free_memory()
        if self.is_deepspeed_enabled:
            _empty_engine(self.model_wrapped)
