"""Predicts with a trained run: finishes it, or writes a new run for another release or other decoding settings.

Example: accelerate launch training/predict.py --run runs/mine --release 2025q3 --output_dir runs/mine-2025q3
"""

import pkgutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.files import one_writer
from made_dataset.storage.release import Release, load
from made_runs.metadata import AskedSplits, RunMetadata
from made_runs.reporting import run_summary
from made_runs.run import LOCK, Run
from made_runs.task import NAME as TASK
from made_runs.writer import RunWriter
from made_training.models import Kind, kind_of
from made_training.options.arguments import DecodingArguments, DropoutArguments, RunArguments, option
from made_training.options.plain_parser import PlainParser
from made_training.options.prediction import PREDICTION_FLAGS, changed_prediction
from made_training.options.ranks import RANKS_LOCK, Ranks
from made_training.options.startup import as_program
from made_training.options.user_code import require_trust

CAPS = ("max_eval_samples", "max_validation_samples")


@dataclass
class PredictArguments(DropoutArguments, DecodingArguments, RunArguments):
    """What is not given stays as in the trained run."""

    run: str | None = option(None, "The trained run.")
    output_dir: str | None = option(None, "The new run's folder. Without it, the trained run itself is finished.")
    per_device_eval_batch_size: int = option(16, "Reports at a time.")
    use_cpu: bool = option(False, "Even where there is a GPU.")
    trust_code: bool = option(False, "Allow running the Python file that a run of --model_class holds.")


def _kind_to_predict_with(run: Run) -> Kind:
    """Returns the run's kind, or raises where this script cannot predict with it."""
    if not (run.model_folder / TASK).exists():
        raise InputError(f"{run.folder} has no saved model yet. Run the command that started it again.")
    run.require_benchmark()
    kind = kind_of(run)
    if not kind.finish:
        raise InputError(f"{run.folder} is a {run.metadata.kind} run. {kind.rerun}")
    if run.metadata.steps:
        raise InputError(
            f"{run.folder} is calibrated or decided. Predict with the run that it was made from, and repeat that step."
        )
    if kind.extra:
        require_extra(kind.extra, f"The model of {run.folder}")
    return kind


def _new_metadata(trained: Run, release: Release, flags: dict[str, Any]) -> RunMetadata:
    old = trained.metadata
    changes = {key: value for key, value in flags.items() if key in PREDICTION_FLAGS}
    prediction = changed_prediction(trained, changes)
    if trained.task().labels != release.labels:
        raise InputError(
            f"{trained.folder} was trained for other labels than release {release.name} has. Choose a release that "
            "kept its vocabulary, or train again."
        )
    caps = {key: flags.get(key, old.settings.get(key)) for key in CAPS}
    recorded = {key: prediction[key] for key in PREDICTION_FLAGS if key in prediction}
    settings = old.settings | recorded | caps | {"trained_run": str(trained.folder.resolve())}
    reports = AskedSplits.of_release(release, **caps)
    new = RunMetadata.new(
        release, old.paradigm, old.model, settings=settings, seed=old.seed, reports=reports, kind=old.kind
    )
    new.training_cutoff = old.training_cutoff
    new.model_commit = old.model_commit
    new.prediction = prediction
    new.local_paths = old.local_paths
    return new


def _new_run(trained: Run, writer: RunWriter) -> Run:
    """Whichever rank comes first starts the run, and gives it the model."""
    writer.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(writer.folder / RANKS_LOCK):
        run = writer.resume()
        if not (run.model_folder / TASK).exists():
            run.take_model(trained)
    return run


def _finish(run: Run, kind: Kind, release: Release, options: PredictArguments, ranks: Ranks) -> bool:
    """Does this process's part of the work. Returns whether it is the one to print the scores."""
    if run.metadata.finished:
        return ranks.rank == 0
    finish = pkgutil.resolve_name(kind.finish or "")
    if kind.is_distributed:
        batch_size = options.per_device_eval_batch_size
        return finish(run, release, batch_size, options.use_cpu, options.cpu_threads, options.trust_code)
    if ranks.rank == 0:
        finish(run, release)
    return ranks.rank == 0


def _predict(options: PredictArguments, flags: dict[str, Any], reservation: ExitStack) -> None:
    ranks = Ranks.of_environment()
    if not options.run:
        raise InputError("Name the trained run with --run.")
    if options.overwrite and ranks.world > 1:
        raise InputError("--overwrite needs one process, as ranks do not wait for each other. Delete the folder first.")
    options.require_valid_samples()
    run = Run(options.run)
    kind = _kind_to_predict_with(run)
    require_trust(run, options.trust_code)

    if options.output_dir:
        if "dataset" in flags and not options.release:
            release = load(options.dataset)
        else:
            release = run.release(flags.get("dataset"), options.release)
        writer = RunWriter(options.output_dir, _new_metadata(run, release, flags), overwrite=options.overwrite)
        run.require_outside(writer.folder)
        run.model_files()  # so that damage is found before the output is touched
        if ranks.rank == 0:
            reservation.enter_context(writer)
        run = _new_run(run, writer)
    elif changed := set(flags) & {"release", "overwrite", *CAPS, *PREDICTION_FLAGS}:
        raise InputError(f"--{min(changed)} makes a new run. Name its folder with --output_dir.")
    else:
        release = run.release(flags.get("dataset"))
        if ranks.rank == 0 and not run.metadata.finished:
            reservation.enter_context(one_writer(run.folder / LOCK, run.folder))

    if _finish(run, kind, release, options, ranks):
        print(run_summary(Run(run.folder), release))


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's."""
    parser = PlainParser(PredictArguments, description=__doc__)
    flags = parser.flags(sys.argv[1:] if argv is None else argv)
    if config := flags.pop("config", None):
        flags = parser.file(Path(config)) | flags
    with ExitStack() as reservation:
        _predict(PredictArguments(**flags), flags, reservation)


if __name__ == "__main__":
    with as_program():
        main()
