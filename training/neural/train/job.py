"""Everything that is settled, and can be refused, before a model loads."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Generic, Self, TypeVar

import pyarrow as pa
from transformers import TrainingArguments
from trl import ModelConfig

from made_core.hub import Destination
from made_core.progress import log
from made_dataset.sampling import seeded_sample
from made_dataset.storage.release import Release, load
from made_runs.metadata import AskedSplits, RunMetadata
from made_runs.run import Run
from made_runs.task import NAME as TASK
from made_runs.task import Task
from made_runs.writer import RunWriter
from made_training.distillation.folds import Fold
from made_training.options.arguments import DiscArguments, FineTuneArguments, GenArguments
from made_training.options.parser import fine_tuning_parser

from ..launch.checks import check_launch, check_nodes
from ..launch.distributed import adapt_to_launch, requested_strategy, wait_for_all
from ..launch.hardware import suited_dtype, tune_cpu
from ..losses import check_user_loss
from ..models.pretrained import commit_of
from .batch_sizes import batch_settings, planned_settings, print_plan
from .method import Method
from .request import Request
from .steering import steering_settings

Options = TypeVar("Options", bound=FineTuneArguments, covariant=True)


@dataclass(frozen=True)
class Job(Generic[Options]):
    """A fine-tuning's settings, data and run. As a context manager, it keeps other writers out of the run."""

    options: Options
    model: ModelConfig
    training: TrainingArguments
    method: Method
    release: Release
    task: Task
    run: Run
    upload: Destination | None
    reservation: ExitStack  # holds the first rank's lock on the run's folder, until it is closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reservation.close()

    @property
    def is_trained(self) -> bool:
        """Whether the run has its saved model, so that only prediction is left."""
        return (self.run.model_folder / TASK).exists()

    def training_reports(self) -> pa.Table:
        return training_reports(self.release, self.options)

    def validation_reports(self) -> pa.Table | None:
        """Returns the reports to validate on while training, if that is asked for."""
        return None if self.training.eval_strategy == "no" else self.run.asked(self.release, "validation")


def training_reports(release: Release, options: FineTuneArguments) -> pa.Table:
    """Returns the `idx`, `text` and `labels` of the reports to learn from."""
    table = release.table("train", ["idx", "text", "labels"])
    rows = seeded_sample(table["idx"].to_numpy(), options.max_train_samples)
    if options.held_out_fold:
        is_held_out = Fold.parse(options.held_out_fold).mask(len(table))
        rows = rows[~is_held_out[rows]]
    return table.take(rows)


def _own_options(request: Request) -> FineTuneArguments:
    """Returns the script's own arguments. Unlike the trainer's, they need no hardware."""
    form = GenArguments if request.paradigm == "generative" else DiscArguments
    return form(**{field.name: request.values[field.name] for field in fields(form) if field.name in request.values})


def _take_upload(request: Request) -> Destination | None:
    """Removes the upload from the request. The trainer would upload checkpoints, and save the token in them."""
    values = request.values
    token = values.pop("hub_token", None)
    if not values.pop("push_to_hub", False):
        return None
    repo = values.get("hub_model_id") or request.folder.resolve().name
    destination = Destination(repo, values.get("hub_private_repo") is not False, token=token)
    destination.require_ready()
    return destination


def _started_with(request: Request) -> tuple[dict[str, str], dict[str, str]]:
    """Returns what a resumed run keeps: its signal if none is named, and its commit of a model on the Hub."""
    started = request.started_run()
    if started is None or started.model != request.values["model_name_or_path"]:
        return {}, {}
    has_signal = "signal" in started.settings and "signal" not in request.values
    signal = {"signal": started.settings["signal"]} if has_signal else {}
    return signal, {"model_revision": started.model_commit} if started.model_commit else {}


def _read_command(paradigm: str, argv: Sequence[str] | None) -> tuple[Request, Release]:
    flags = fine_tuning_parser(paradigm).flags(sys.argv[1:] if argv is None else argv)
    recipe = flags.pop("config", None)
    is_trial = not recipe and "model_name_or_path" not in flags
    request = Request.read(paradigm, flags, "trial" if is_trial else recipe)
    release = load(request.values.get("dataset", "made"), request.values.get("release"))
    return request.as_trial(release) if is_trial else request, release


def check_flags(paradigm: str, argv: Sequence[str]) -> None:
    """Raises `InputError` for the mistakes that show without a dataset, a model or the hardware."""
    flags = fine_tuning_parser(paradigm).flags(argv)
    recipe = flags.pop("config", None)
    request = Request.read(paradigm, flags, recipe)
    _own_options(request | batch_settings(request, world=1))


def _open_run(writer: RunWriter, training: TrainingArguments) -> tuple[Run, ExitStack]:
    """The first rank starts or resumes the run, and holds its lock. Every rank refuses another run's folder."""
    Run.is_resumable(writer.folder, writer.metadata, overwrite=writer.overwrite)
    wait_for_all()
    reservation = ExitStack()
    if training.process_index == 0:
        reservation.enter_context(writer).resume()
    wait_for_all()
    check_nodes(training, writer.folder)
    return Run(writer.folder), reservation


def _announce(job: Job) -> None:
    training = job.training
    if training.use_cpu and requested_strategy({}) == "fsdp":
        log.warning("FSDP needs GPUs. On a CPU, each process holds the whole model.")
    checkpointing = " with activation checkpointing" if training.activation_checkpointing else ""
    synthetic = " (synthetic)" if job.release.synthetic else ""
    log.info(
        f"{training.world_size} process(es) on {training.device.type}, {job.options.global_batch_size} reports a step "
        f"in batches of {training.per_device_train_batch_size}{checkpointing}, "
        f"release {job.release.name}{synthetic}, into {job.run.folder}."
    )


def start_job(paradigm: str, argv: Sequence[str] | None = None) -> Job | None:
    """Reads and checks the settings, plans the memory, and starts or resumes the run.

    Args:
        paradigm: `discriminative` or `generative`.
        argv: The flags. By default, the command line's.

    Returns:
        The job, or None once `--dry_run` or `--teacher_only` has done all that it asks for.
    """
    parser = fine_tuning_parser(paradigm)
    request, release = _read_command(paradigm, argv)
    options = _own_options(request)
    if options.held_out_fold:
        Fold.parse(options.held_out_fold)
    method = Method.read(options, release, request.values["output_dir"])
    steering = steering_settings(paradigm, request.values, release)
    if options.dry_run:
        parser.instances(request.values | steering | batch_settings(request, 1) | {"push_to_hub": False})
        print_plan(request | steering, release)
        return None
    if method.teacher and method.teacher.options.teacher_only:
        method.teacher.scores(training_reports(release, options))
        log.info(f"The teacher's scores are in {method.teacher.workplace.root}. To train, leave out --teacher_only.")
        return None

    check_launch(request.values)
    signal, commit = _started_with(request)
    # What follows from the machine or from an earlier start is not recorded as a setting, so it cannot bar a resume.
    derived = steering | suited_dtype(request.values, request.flags) | commit
    request = request | signal | planned_settings(request | derived, release)
    upload = _take_upload(request)
    checkpoints = {"output_dir": str(request.folder / "checkpoints")}
    options, model, training = parser.instances(request.values | derived | checkpoints)
    adapt_to_launch(model, training)
    if training.use_cpu:
        tune_cpu(options.cpu_threads)
    if method.loss:
        check_user_loss(method.loss, len(release.labels))  # before the folder is taken by a run that cannot train

    metadata = RunMetadata.new(
        release,
        paradigm,
        model.model_name_or_path,
        settings=method.recorded_settings(vars(options) | request.values),
        seed=training.seed,
        reports=AskedSplits.of_release(release, options.max_eval_samples, options.max_validation_samples),
    )
    metadata.model_commit = commit_of(model.model_name_or_path, model.model_revision)
    metadata.local_paths = method.local_paths()
    run, reservation = _open_run(RunWriter(request.folder, metadata, overwrite=options.overwrite), training)
    model.model_revision = run.metadata.model_commit or model.model_revision  # the first rank's, on every node
    job = Job(options, model, training, method, release, Task.of_release(release), run, upload, reservation)
    _announce(job)
    return job
