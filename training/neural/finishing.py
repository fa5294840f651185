"""What both fine-tuning scripts do once the model is saved."""

import gc

import torch

from made_dataset.progress import log
from made_runs.publishing import publish_run
from made_runs.reporting.frequent import run_summary
from made_runs.run import Run

from .hardware import Ranks
from .job import Job, wait_for_all
from .prediction import predict_run


def finish(job: Job) -> None:
    """Predicts with the saved model, prints the scores, and uploads."""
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
        is_last = predict_run(job.run, job.release, job.training.per_device_eval_batch_size, job.training.use_cpu)
    else:
        log.info(f"The model is saved. To predict: accelerate launch -m made_training.predict --run {job.run.folder}")
        return
    if is_last:
        run = Run(job.run.folder)
        print(run_summary(run, job.release), flush=True)
        if job.upload:
            print(f"Published to {publish_run(run, job.release, job.upload)}")
