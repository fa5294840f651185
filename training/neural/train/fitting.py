"""Trains from the last checkpoint on, saves the model in its run, and finishes that run."""

import gc
import json
import math
import shutil
import time
from pathlib import Path

import msgspec
import torch

from made_core.errors import InputError
from made_core.progress import log
from made_runs.metadata import BestStep
from made_runs.publishing.runs import publish_run
from made_runs.publishing.transformers_files import BASE_FOLDER, set_tokenizer_to_run
from made_runs.reporting import run_summary
from made_runs.run import Run
from made_runs.run_files import MODEL_CODE
from made_runs.screening.familiarity import Familiarity
from made_runs.task import NAME as TASK
from made_training.options.prediction import PredictionSettings
from made_training.options.ranks import Ranks

from ..launch.checks import check_checkpoint
from ..launch.distributed import becomes_visible, is_distributed, wait_for_all, waiting_for_writer
from ..launch.hardware import memory_advice
from ..models.warm_start import keep_trained_adapter
from ..predict.prediction import predict_run
from .job import Job
from .steering import add_callbacks
from .trainer import DivergenceError, MadeTrainer

_MEMORY_ADVICE = (
    "Lower --per_device_train_batch_size (--global_batch_size keeps the step as it is) or --max_length, or add "
    "--activation_checkpointing or --use_peft."
)


def last_checkpoint(folder: Path) -> Path | None:
    """Returns the newest whole checkpoint. The trainer's own search would take one that a kill left half written."""
    for path in sorted(folder.glob("checkpoint-[0-9]*"), key=lambda path: -int(path.name.split("-")[1])):
        try:
            json.loads((path / "trainer_state.json").read_bytes())
        except (OSError, ValueError):
            continue
        return path
    return None


def fit(job: Job, trainer: MadeTrainer, prediction: PredictionSettings) -> None:
    """Trains, and saves the model with the settings that it is to predict with."""
    keep_trained_adapter(trainer.model, job.model)
    checkpoints = Path(job.training.output_dir)
    checkpoint = job.training.resume_from_checkpoint or last_checkpoint(checkpoints)
    if checkpoint:
        check_checkpoint(Path(checkpoint), trainer)
        log.info(f"Resuming from {checkpoint}.")
    add_callbacks(trainer, job.run.folder, job.options.early_stopping_patience)
    started = time.perf_counter()
    try:
        with memory_advice(_MEMORY_ADVICE):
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
            job.run.update(prediction=msgspec.structs.asdict(prediction), processes=job.training.world_size)
            job.run.add_time("train", time.perf_counter() - started)
            _record_history(job.run, trainer)
            _complete_model(job, trainer)
    trainer.release_memory()
    becomes_visible(job.run.model_folder / TASK)  # every node is about to predict with it


def _record_history(run: Run, trainer: MadeTrainer) -> None:
    """Keeps the losses, the validations, and which step's weights were kept."""
    state = trainer.state
    losses = []
    validations = []
    for entry in state.log_history:
        # JSON has no infinity, which is the gradient's norm in a step that fp16 skipped.
        finite = {key: value for key, value in entry.items() if isinstance(value, int | float) and math.isfinite(value)}
        if "loss" in entry or "eval_loss" in entry:
            losses.append({key: finite[key] for key in ("step", "loss", "eval_loss", "grad_norm") if key in finite})
        if "eval_loss" in entry:
            kept = [key for key in finite if key.startswith("eval_") and not key.endswith(("runtime", "per_second"))]
            validations.append({"step": entry["step"]} | {key.removeprefix("eval_"): finite[key] for key in kept})
    best = None
    if trainer.args.load_best_model_at_end and state.best_model_checkpoint:
        best = BestStep(state.best_global_step, trainer.args.metric_for_best_model, state.best_metric)
    run.update(losses=losses, validations=validations, best=best)


def _complete_model(job: Job, trainer: MadeTrainer) -> None:
    """Adds to the saved weights what prediction needs, moves them into the run, and deletes the checkpoints."""
    folder = job.run.model_draft
    (folder / "training_args.bin").unlink(missing_ok=True)  # a pickle; run.json has the settings
    if job.model.use_peft:
        trainer.accelerator.unwrap_model(trainer.model).get_base_model().config.save_pretrained(folder / BASE_FOLDER)
    if job.method.model_class:
        (folder / MODEL_CODE).write_bytes(job.method.model_class.source)
    set_tokenizer_to_run(folder, job.run.metadata)
    Familiarity.of_release(job.release).save(folder)
    job.task.save(folder)
    job.run.add_model()
    job.run.remove_work_in_progress()


def finish(job: Job) -> None:
    """What both scripts do once the model is saved: predict with it, print the scores, and upload."""
    # Before the ranks part, since one of them may spread a large model over the others' GPUs.
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    wait_for_all()
    # From here on the ranks never wait for each other: theirs are unequal amounts of work.
    if is_distributed():
        torch.distributed.destroy_process_group()
    if job.run.metadata.finished:
        log.info(f"{job.run.folder} is finished already. To train again, add --overwrite.")
        is_last = Ranks.of_environment().rank == 0
    elif job.options.predict:
        is_last = predict_run(
            job.run,
            job.release,
            batch_size=job.training.per_device_eval_batch_size,
            use_cpu=job.training.use_cpu,
            cpu_threads=job.options.cpu_threads,
            trust_code=job.method.model_class is not None,  # this command named the file, and the run has its hash
        )
    else:
        log.info(f"The model is saved. To predict: accelerate launch -m made_training.predict --run {job.run.folder}")
        return
    if is_last:
        run = Run(job.run.folder)
        print(run_summary(run, job.release), flush=True)
        if job.upload:
            print(f"Published to {publish_run(run, job.release, job.upload)}")
