"""Predicts a run's reports in parts. Ranks share nothing but the folder, and a rerun does only the missing parts."""

import gc
import time
from collections.abc import Callable
from typing import Any

import torch
from filelock import FileLock

from made_core.progress import log, progress
from made_dataset.storage.release import Release
from made_runs.publishing.runs import publish_run
from made_runs.reporting import run_summary
from made_runs.run import Run
from made_runs.task import Task
from made_runs.writer import finish_run
from made_training.options.ranks import RANKS_LOCK, Ranks

from ..launch.hardware import Placement, device_type, memory_advice, prediction_dtype, tune_cpu
from ..models.classes import classifier_class_of
from ..models.pretrained import leave_sharded_mode, load_alone, load_tokenizer, load_trained, placement_of
from ..train.discriminative import Classifier
from ..train.generative import Generator
from ..train.job import Job, wait_for_all
from .parts import PART_FORMATS, Part, join_parts, plan

PREDICTORS: dict[str, Any] = {"discriminative": Classifier, "generative": Generator}
_ADVICE = "The model is saved. Lower --per_device_eval_batch_size."


def _auto_class(run: Run, trust_code: bool) -> Any:
    predictor_class = PREDICTORS[run.metadata.kind]
    return classifier_class_of(run, trust_code) if predictor_class is Classifier else predictor_class.auto_class


def _predictor(run: Run, model: Any, batch_size: int) -> Callable[..., Any]:
    folder = run.model_folder
    settings = run.metadata.prediction
    predictor_class = PREDICTORS[run.metadata.kind]
    return predictor_class(model, load_tokenizer(folder), Task.load(folder), batch_size=batch_size, **settings)


def load_predictor(
    run: Run, batch_size: int, device_map: str = "cpu", dtype: Any = torch.float32, trust_code: bool = False
) -> Callable[..., Any]:
    """Returns a function of keys and texts, which gives a classifier's scores or a generative model's generations."""
    model = load_trained(_auto_class(run, trust_code), run.model_folder, device_map, dtype)
    return _predictor(run, model, batch_size)


def load_here(run: Run, batch_size: int = 16, trust_code: bool = False) -> Callable[..., Any]:
    """`load_predictor` for one process, on a GPU if there is one."""
    device = device_type()
    if device == "cpu":
        tune_cpu()
    with memory_advice("Use a machine with more memory, or a smaller model."):
        return _predictor(run, load_alone(_auto_class(run, trust_code), run.model_folder, device), batch_size)


def _predict_parts(
    run: Run, parts: list[Part], batch_size: int, placement: Placement, dtype: Any, trust_code: bool
) -> None:
    part_format = PART_FORMATS[run.metadata.kind]
    predictor = load_predictor(run, batch_size, placement.device_map, dtype, trust_code)
    total = sum(len(part.keys) for part in parts)
    title = (
        "Predicting" if placement.shares == 1 else f"Predicting, process {placement.share + 1} of {placement.shares}"
    )
    with progress(None, title, total=total, unit="report") as bar:
        for part in parts:
            part_format.write(part.path, predictor(part.keys, part.texts))
            bar.update(len(part.keys))


def predict_run(
    run: Run,
    release: Release,
    batch_size: int = 16,
    use_cpu: bool = False,
    cpu_threads: int | None = None,
    trust_code: bool = False,
) -> bool:
    """Predicts this rank's share of a run that has its model.

    Returns:
        True on the one rank that finds every part done, and so writes the run's files.
    """
    started = time.perf_counter()
    device = device_type(use_cpu)
    if device == "cpu":
        tune_cpu(cpu_threads)
    leave_sharded_mode()
    dtype = prediction_dtype(device)
    placement = placement_of(_auto_class(run, trust_code), run.model_folder, device, Ranks.of_environment())
    parts = plan(run, release)
    share = parts[placement.share :: placement.shares] if placement else []
    missing = [part for part in share if not part.path.exists()]
    run = Run(run.folder)  # read after the parts, which a finished run no longer has
    if run.metadata.finished:
        return False
    if placement and missing:
        with memory_advice(_ADVICE):
            _predict_parts(run, missing, batch_size, placement, dtype, trust_code)

    with FileLock(run.folder / RANKS_LOCK):
        run = Run(run.folder)
        if run.metadata.finished or not all(part.path.exists() for part in parts):
            return False
        outputs = join_parts(run, release, parts)
        run.add_time("predict", time.perf_counter() - started)
        finish_run(run, outputs)
    return True


def finish(job: Job) -> None:
    """What both fine-tuning scripts do once the model is saved: predict with it, print the scores, and upload."""
    was_finished = job.run.info["finished"]
    # Before the ranks part, since one of them may spread a large model over the others' GPUs.
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    wait_for_all()
    # From here on the ranks never wait for each other: theirs are unequal amounts of work.
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    if was_finished:
        log.info(f"{job.run.folder} is finished already. To train again, add --overwrite.")
        is_last = Ranks.of_environment().rank == 0
    elif job.options.predict:
        batch_size = job.training.per_device_eval_batch_size
        trust_code = job.code.model_class is not None  # this command named the file, and the run has its hash
        threads = job.options.cpu_threads
        is_last = predict_run(job.run, job.release, batch_size, job.training.use_cpu, threads, trust_code)
    else:
        log.info(f"The model is saved. To predict: accelerate launch -m made_training.predict --run {job.run.folder}")
        return
    if is_last:
        run = Run(job.run.folder)
        print(run_summary(run, job.release), flush=True)
        if job.upload:
            print(f"Published to {publish_run(run, job.release, job.upload)}")
