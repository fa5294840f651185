"""Predicts with a trained run: finishes it, or writes a new run for another release or other decoding settings.

Example: accelerate launch training/predict.py --run runs/mine --release 2025q3 --output_dir runs/mine-2025q3
"""

if __name__ == "__main__":
    from made_dataset.extras import exit_without

    exit_without("predict.py", "train")

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from made_dataset.errors import InputError
from made_dataset.files import one_writer
from made_dataset.release import Release, load
from made_runs.reporting.frequent import run_summary
from made_runs.run import LOCK, Run, describe, reports_asked
from made_runs.task import NAME as TASK
from made_training.cpu.baseline import predict_baseline
from made_training.neural.hardware import Ranks, device_type, tune_cpu
from made_training.neural.prediction import RANKS_LOCK, predict_run
from made_training.options.arguments import DecodingArguments, RunArguments, option
from made_training.options.parser import Parser
from made_training.options.startup import as_program

CAPS = ("max_eval_samples", "max_validation_samples")


@dataclass
class PredictArguments(DecodingArguments, RunArguments):
    """What is not given stays as in the trained run."""

    run: str | None = option(None, "The trained run.")
    output_dir: str | None = option(None, "The new run's folder. Without it, the trained run itself is finished.")
    per_device_eval_batch_size: int = option(16, "Reports at a time.")
    use_cpu: bool = option(False, "Even where there is a GPU.")


def _new_info(trained: Run, release: Release, flags: dict[str, Any]) -> dict[str, Any]:
    old = trained.info
    changes = {key: value for key, value in flags.items() if key in DecodingArguments.__dataclass_fields__}
    if changes and old["paradigm"] != "generative":
        raise InputError(f"--{min(changes)} is for generative runs, and {trained.folder} is {old['paradigm']}.")
    if trained.task().labels != release.labels:
        raise InputError(
            f"{trained.folder} was trained for other labels than release {release.name} has. Choose a release that "
            "kept its vocabulary, or train again."
        )
    caps = {key: flags.get(key, old["settings"].get(key)) for key in CAPS}
    settings = old["settings"] | changes | caps | {"trained_run": str(trained.folder.resolve())}
    info = describe(release, old["paradigm"], old["model"], settings, old["seed"], reports_asked(release, **caps))
    return info | {"training_cutoff": old["training_cutoff"], "prediction": old.get("prediction", {}) | changes}


def _new_run(trained: Run, folder: Path, info: dict[str, Any], overwrite: bool) -> Run:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / RANKS_LOCK):
        run = Run.start(folder, info, overwrite=overwrite)
        if not (run.model_folder / TASK).exists():
            run.take_model(trained)
    return run


def main(argv: Sequence[str] | None = None) -> None:
    with ExitStack() as reservation:
        _predict(argv, reservation)


def _predict(argv: Sequence[str] | None, reservation: ExitStack) -> None:
    parser = Parser([PredictArguments], description=__doc__)
    flags = parser.flags(sys.argv[1:] if argv is None else argv)
    if config := flags.pop("config", None):
        flags = parser.file(Path(config)) | flags
    [options], ranks = parser.instances(flags), Ranks.of_environment()
    if not options.run:
        raise InputError("Name the trained run with --run.")
    if options.overwrite and ranks.world > 1:
        raise InputError("--overwrite needs one process, as ranks do not wait for each other. Delete the folder first.")
    run = Run(options.run)
    if not (run.model_folder / TASK).exists():
        raise InputError(f"{run.folder} has no saved model yet. Run the command that started it again.")
    if "prediction" not in run.info and run.info["paradigm"] != "baseline":
        raise InputError(f"{run.folder} is a prompted run. Run few_shot.py again, with --release and --answers_file.")
    if run.info.get("calibrated"):
        raise InputError(f"{run.folder} is calibrated. Predict with the run that it was made from, and calibrate that.")
    if device_type(options.use_cpu) == "cpu":
        tune_cpu(options.cpu_threads)

    if options.output_dir:
        named = "dataset" in flags and not options.release
        release = load(options.dataset) if named else run.release(flags.get("dataset"), options.release)
        folder = Path(options.output_dir)
        info = _new_info(run, release, flags)
        run.require_outside(folder)
        run.model_files()  # so that damage is found before the output is touched
        if ranks.rank == 0:
            reservation.enter_context(Run.reserve(folder, info, overwrite=options.overwrite))
        run = _new_run(run, folder, info, options.overwrite)
    elif changed := set(flags) & {"release", "overwrite", *CAPS, *DecodingArguments.__dataclass_fields__}:
        raise InputError(f"--{min(changed)} makes a new run. Name its folder with --output_dir.")
    else:
        release = run.release(flags.get("dataset"))
        if ranks.rank == 0 and not run.info["finished"]:
            reservation.enter_context(one_writer(run.folder / LOCK, run.folder))

    if run.info["finished"] or run.info["paradigm"] == "baseline":
        is_last = ranks.rank == 0
        if is_last and not run.info["finished"]:
            predict_baseline(run, release)
    else:
        is_last = predict_run(run, release, options.per_device_eval_batch_size, options.use_cpu)
    if is_last:
        print(run_summary(Run(run.folder), release))


if __name__ == "__main__":
    with as_program():
        main()
