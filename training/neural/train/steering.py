"""Validates while training: logs the benchmark's metrics, keeps the best checkpoint, and stops early."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.integrations import TensorBoardCallback, get_reporting_integration_callbacks

from made_core.errors import InputError
from made_core.progress import log
from made_dataset.storage.release import Release

from ..launch.distributed import requested_strategy

DEFAULT_METRIC = "macro_f1"
LOGS = "logs"  # TensorBoard's folder in a run
# What --metric_for_best_model takes, beside each bucket's `macro_f1_NAME`, and whether more of it is better.
METRICS = {"macro_f1": True, "micro_f1": True, "jaccard": True, "prr_stable": True, "loss": False}


def _names(report_to: str | list[str] | None) -> list[str]:
    names = [report_to] if isinstance(report_to, str) else report_to or []
    return [name for name in names if name != "none"]


def _require_loggers(names: list[str]) -> None:
    """Makes each callback once, since the trainer would find a missing library only after the model has loaded."""
    try:
        callbacks = get_reporting_integration_callbacks("all" if names == ["all"] else names)
    except ValueError as error:
        raise InputError(f"--report_to: {error}") from None
    for name, callback in zip(names, callbacks, strict=False):
        try:
            callback()
        except (RuntimeError, ImportError):
            raise InputError(f"--report_to {name} needs its library. Install it: pip install {name}") from None


def can_decode(values: Mapping[str, object]) -> bool:
    """Whether each rank holds the whole model. One that decoded with shards would wait for ranks that had finished."""
    return bool(values["use_cpu"]) or requested_strategy(values) in ("single", "ddp")


def _criterion(paradigm: str, values: Mapping[str, Any], release: Release) -> dict[str, object]:
    """Returns the trainer's settings for keeping the best checkpoint, or none if the last one is to be kept."""
    stops_early = values.get("early_stopping_patience") is not None
    metric = values.get("metric_for_best_model")
    if not metric and stops_early:
        metric = DEFAULT_METRIC
    if not metric and values.get("load_best_model_at_end"):
        metric = "loss"
    if not metric:
        return {}
    metric = metric.removeprefix("eval_")
    known = METRICS | {f"macro_f1_{bucket}": True for bucket, labels in release.buckets.items() if labels}
    # TRL logs figures of its own for its other losses, such as mean_token_accuracy.
    if metric not in known and values.get("loss_type", "nll") == "nll":
        raise InputError(f"--metric_for_best_model is {metric}. Give one of: {', '.join(known)}.")
    if paradigm == "generative" and metric in known and metric != "loss" and not can_decode(values):
        raise InputError(
            f"{metric} needs decoded answers, which a model that FSDP or DeepSpeed shards cannot give while it trains. "
            "Give --metric_for_best_model loss, or launch with ddp.yaml."
        )
    return {"metric_for_best_model": metric, "load_best_model_at_end": values.get("load_best_model_at_end", True)}


def steering_settings(paradigm: str, values: Mapping[str, Any], release: Release) -> dict[str, object]:
    """Returns the trainer's settings that follow from asking for a best model, for early stopping, or for logs."""
    loggers = _names(values.get("report_to"))
    _require_loggers(loggers)
    settings = _criterion(paradigm, values, release)
    has_reports = release.size("validation") > 0 and values.get("max_validation_samples") != 0
    wants_validation = bool(settings or values.get("eval_steps") or (loggers and has_reports))
    strategy = values.get("eval_strategy", "steps" if wants_validation else "no")
    if strategy == "no":
        if settings:
            raise InputError("Choosing the best model needs validation. Give --eval_strategy steps or epoch.")
        return {}
    if not has_reports:
        raise InputError("Validating while training needs validation reports. Raise --max_validation_samples.")

    settings["eval_strategy"] = strategy
    if strategy == "steps":
        settings["eval_steps"] = values.get("eval_steps") or values.get("save_steps") or 0.1
    if settings.get("load_best_model_at_end") and values.get("save_strategy") != "best":
        # Any validation may turn out to be the best, so each needs its checkpoint.
        settings["save_strategy"] = strategy
        if strategy == "steps":
            settings["save_steps"] = settings["eval_steps"]
    if paradigm == "discriminative":
        settings["prediction_loss_only"] = False  # its metrics come from the logits
    elif not can_decode(values):
        log.warning("A sharded model cannot decode while it trains, so validation gives only the loss.")
    return settings


class EarlyStopping(TrainerCallback):
    """Stops after `patience` validations in a row that are no better than the best.

    It counts them in the trainer's history, which every checkpoint has. Transformers' own starts at zero on a resume.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def is_exhausted(self, args: TrainingArguments, state: TrainerState) -> bool:
        name = f"eval_{args.metric_for_best_model}"
        # The untrained model of --eval_on_start is never kept.
        history = {entry["step"]: entry[name] for entry in state.log_history if name in entry and entry["step"]}
        if not history:
            return False
        sign = 1 if args.greater_is_better else -1
        best_step = max(history, key=lambda step: sign * history[step])
        return sum(step > best_step for step in history) >= self.patience

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if self.is_exhausted(args, state) and state.global_step < state.max_steps:
            log.info(f"Stopping early: {args.metric_for_best_model} has not improved in {self.patience} validation(s).")
            control.should_training_stop = True

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # A training that was killed just after it stopped takes one step on resuming, which must count for nothing.
        if self.is_exhausted(args, state):
            control.should_training_stop = True
            control.should_evaluate = False
            control.should_save = False

    on_epoch_end = on_step_end


class _FindBestCheckpoint(TrainerCallback):
    """A checkpoint has the path that the best one had then. The run may have moved, or be resumed from elsewhere."""

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        best = Path(args.output_dir) / f"checkpoint-{state.best_global_step}"
        if best.is_dir():
            state.best_model_checkpoint = str(best)


class _RunTensorBoard(TensorBoardCallback):
    """Writes into one folder of the run. Transformers' own would start a new one among the checkpoints on a resume."""

    logging_dir: str | None

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.logging_dir = self.logging_dir or str(folder)  # TENSORBOARD_LOGGING_DIR comes first

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **options: object
    ) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if state.is_world_process_zero:
            # Hides what a killed or a replaced run logged for the steps that are about to be taken.
            self.tb_writer = SummaryWriter(self.logging_dir, purge_step=state.global_step + 1)
        super().on_train_begin(args, state, control, **options)


def add_callbacks(trainer: Trainer, folder: Path, patience: int | None) -> None:
    """Adds early stopping if there is a `patience`, and has any TensorBoard write into the run's `folder`."""
    trainer.add_callback(_FindBestCheckpoint())
    if patience is not None:
        trainer.add_callback(EarlyStopping(patience))
    if trainer.pop_callback(TensorBoardCallback):
        trainer.add_callback(_RunTensorBoard(folder / LOGS))
