"""What both trainers share: batches, the head's learning rate, resuming, and saving the model."""

import json
import shutil
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from made_core.errors import InputError
from made_core.progress import log
from made_runs.publishing.transformers_files import BASE_FOLDER, set_tokenizer_to_run
from made_runs.run_files import MODEL_CODE
from made_runs.screening.familiarity import Familiarity
from made_runs.task import NAME as TASK

from ..batching import StepSampler, lengths_of
from ..launch.checks import check_checkpoint
from ..launch.distributed import becomes_visible, waiting_for_writer
from ..launch.hardware import memory_advice
from ..models.warm_start import keep_trained_adapter
from .divergence import DivergenceCheck, DivergenceError
from .job import Job, wait_for_all
from .steering import Validation, add_callbacks, training_record
from .trainer_setup import HardwareSetup

_ADVICE = (
    "Lower --per_device_train_batch_size (--global_batch_size keeps the step as it is) or --max_length, or add "
    "--activation_checkpointing or --use_peft."
)


def _move_to_new_groups(optimizer: Any, parameters: list[Any], learning_rate: float) -> None:
    """Gives `parameters` another learning rate, and keeps whatever else their groups say, such as weight decay."""
    ids = set(map(id, parameters))
    for group in list(optimizer.param_groups):
        moved = [parameter for parameter in group["params"] if id(parameter) in ids]
        if moved:
            group["params"] = [parameter for parameter in group["params"] if id(parameter) not in ids]
            optimizer.add_param_group(group | {"params": moved, "lr": learning_rate})


class MadeTrainer(Validation, DivergenceCheck, HardwareSetup):
    """Mixed into a Transformers trainer. The training set ends with the blank row of `StepSampler`."""

    args: Any
    state: Any
    accelerator: Any
    model: Any
    train_dataset: Any
    optimizer: Any

    def __init__(self, *, global_batch_size: int, head_learning_rate: float | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.global_batch_size = global_batch_size
        self.head_learning_rate = head_learning_rate
        # `compute_loss` divides by the weight of the whole step itself.
        self.loss_is_scaled_for_ga = True

    def weight(self, batch: dict[str, Any]) -> Any:
        """How many items, reports or tokens, this batch adds to the loss."""
        raise NotImplementedError

    def head_parameters(self) -> list[Any]:
        """Returns the parameters that `head_learning_rate` is for."""
        raise NotImplementedError

    def learning_rates(self) -> list[tuple[list[Any], float | None]]:
        """Returns the parameters that may have a learning rate of their own, each with that rate."""
        return [(self.head_parameters(), self.head_learning_rate)]

    def mean_over_step(self, total: Any, batch: dict[str, Any], step_weight: Any) -> Any:
        """A batch's share of the step's mean loss. Ranks average their gradients, which is undone here."""
        if not self.model.training:
            return total / self.weight(batch).clamp(min=1)
        return total / step_weight * self.accelerator.num_processes

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], Any]:
        """Returns one step's batches, and their weight over all ranks."""
        batches = list(islice(epoch_iterator, num_batches))
        rank_weight = torch.stack([self.weight(batch) for batch in batches]).sum()
        return batches, self.accelerator.reduce(rank_weight.to(device), "sum")

    def _get_train_sampler(self, train_dataset: Any = None) -> StepSampler:
        args = self.args
        return StepSampler(
            lengths=lengths_of(self.train_dataset)[:-1],
            size=self.global_batch_size,
            slots=args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
            seed=args.seed if args.data_seed is None else args.data_seed,
            epoch=lambda: int(self.state.epoch or 0),
            by_length=args.train_sampling_strategy == "group_by_length",
        )

    def create_optimizer(self, *arguments: Any, **options: Any) -> Any:
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(*arguments, **options)  # type: ignore[misc]
        if is_new:
            for parameters, rate in self.learning_rates():
                if rate is not None:
                    _move_to_new_groups(optimizer, parameters, rate)
        return optimizer

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)  # type: ignore[misc]
        wait_for_all()  # so that the trainer's state, which is written next, marks a whole checkpoint


def last_checkpoint(folder: Path) -> Path | None:
    """Returns the newest whole checkpoint. The trainer's own search would take one that a kill left half written."""
    for path in sorted(folder.glob("checkpoint-[0-9]*"), key=lambda path: -int(path.name.split("-")[1])):
        try:
            json.loads((path / "trainer_state.json").read_bytes())
        except (OSError, ValueError):
            continue
        return path
    return None


def is_trained(job: Job) -> bool:
    """Whether the run has its saved model, so that only prediction is left."""
    return (job.run.model_folder / TASK).exists()


def fit(job: Job, trainer: Any, prediction: dict[str, Any]) -> None:
    """Trains from the last checkpoint on, and saves the model with the settings that `prediction` needs."""
    keep_trained_adapter(trainer.model, job.model)
    checkpoints = Path(job.training.output_dir)
    checkpoint = job.training.resume_from_checkpoint or last_checkpoint(checkpoints)
    if checkpoint:
        check_checkpoint(Path(checkpoint), trainer)
        log.info(f"Resuming from {checkpoint}.")
    add_callbacks(trainer, job.run.folder, job.options.early_stopping_patience)
    started = time.perf_counter()
    try:
        with memory_advice(_ADVICE):
            trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    except DivergenceError as error:
        last = last_checkpoint(checkpoints)
        kept = f"The last good checkpoint is {last}." if last else "No checkpoint had been written."
        raise InputError(
            f"{error}, so training stopped. {kept} Train again with a lower --learning_rate, into another "
            "--output_dir or with --overwrite."
        ) from None
    with waiting_for_writer():
        if trainer.is_world_process_zero():
            shutil.rmtree(job.run.model_draft, ignore_errors=True)  # what a killed save left
    trainer.save_model(str(job.run.model_draft))
    with waiting_for_writer():
        if trainer.is_world_process_zero():
            _complete_model(job, trainer, prediction, time.perf_counter() - started)
    trainer.release_memory()
    becomes_visible(job.run.model_folder / TASK)  # every node is about to predict with it


def _complete_model(job: Job, trainer: Any, prediction: dict[str, Any], seconds: float) -> None:
    """Adds to the saved weights what prediction needs, moves them into the run, and deletes the checkpoints."""
    folder = job.run.model_draft
    (folder / "training_args.bin").unlink(missing_ok=True)  # a pickle; run.json has the settings
    if job.model.use_peft:
        trainer.accelerator.unwrap_model(trainer.model).get_base_model().config.save_pretrained(folder / BASE_FOLDER)
    if job.code.model_class:
        (folder / MODEL_CODE).write_bytes(job.code.model_class.source)
    job.run.update(prediction=prediction, processes=job.training.world_size, **training_record(trainer))
    set_tokenizer_to_run(folder, job.run.metadata)
    job.run.add_time("train", seconds)
    Familiarity.of_release(job.release).save(folder)
    job.task.save(folder)
    job.run.add_model()
    job.run.remove_work_in_progress()
