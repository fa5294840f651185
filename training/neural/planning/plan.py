"""The plan of a training run: the batch size and checkpointing that fit, and what would fit where nothing does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from transformers import PretrainedConfig

from made_core.errors import InputError

from ..models.label_format import MAX_CHARACTERS
from .launch import GIB, MIB, Launch
from .memory import Footprint, GpuMemory
from .model_size import measure_model
from .settings import Settings

# CUDA's context and its libraries' workspaces, which PyTorch's allocator never sees.
CONTEXT_BYTES = GIB
# Of the rest, the fraction that the plan fills when it chooses. The remainder is for fragmentation and its own error.
FILL = 0.85
# A GPU idles on batches of fewer tokens, which costs more than checkpointing's second forward pass.
BUSY_TOKENS = 4096
# Where no GPU's size is known, or no global batch size is set.
DEFAULT_BATCH_SIZE = 8
MOST_GPUS = 1024


def readable(size: float) -> str:
    """Returns a number of bytes in GiB or MiB."""
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / MIB:,.1f} MiB"


def batch_plan(global_size: int, largest: int, world: int) -> tuple[int, int]:
    """Returns each device's batch size and the accumulation steps. Rows beyond `global_size` have zero weight."""
    steps = math.ceil(global_size / (largest * world))
    return math.ceil(global_size / (steps * world)), steps


@dataclass(frozen=True)
class Plan:
    """Sizes are in bytes. `str(plan)` is the text that a dry run prints."""

    footprint: Footprint
    reports: int
    global_batch_size: int
    batch_size: int
    accumulation_steps: int
    activation_checkpointing: bool
    # For the alternatives that a refusal names.
    config: PretrainedConfig
    labels: int

    @property
    def launch(self) -> Launch:
        return self.footprint.launch

    @property
    def gpu(self) -> GpuMemory:
        return self.footprint.gpu(self.batch_size, self.activation_checkpointing)

    @property
    def host_memory(self) -> int:
        return self.footprint.host()

    @property
    def steps(self) -> int:
        settings = self.footprint.settings
        if settings.max_steps > 0:
            return settings.max_steps
        return math.ceil(settings.num_train_epochs * math.ceil(self.reports / self.global_batch_size))

    @property
    def checkpoints(self) -> int:
        """The most that are on disk at once. An old one is deleted only when the new one is whole."""
        settings = self.footprint.settings
        if settings.save_strategy == "no":
            return 0
        if settings.save_strategy == "steps":
            interval = settings.save_steps * self.steps if settings.save_steps < 1 else settings.save_steps
        else:
            interval = self.reports / self.global_batch_size
        saved = math.ceil(self.steps / max(math.ceil(interval), 1))
        return min(saved, settings.save_total_limit + 1) if settings.save_total_limit else saved

    @property
    def disk(self) -> int:
        """The run's folder at its largest: while a checkpoint is written, or the model beside the last ones."""
        kept = min(self.checkpoints, self.footprint.settings.save_total_limit or self.checkpoints)
        checkpoint = self.footprint.checkpoint()
        return max(self.checkpoints * checkpoint, kept * checkpoint + self.footprint.saved_model())

    @property
    def settings(self) -> dict[str, int]:
        """The trainer's settings that the plan decides."""
        return {
            "global_batch_size": self.global_batch_size,
            "per_device_train_batch_size": self.batch_size,
            "gradient_accumulation_steps": self.accumulation_steps,
            "activation_checkpointing": self.activation_checkpointing,
        }

    @property
    def peak(self) -> int:
        """The most on each GPU, in a step or while the model is loaded."""
        return max(self.gpu.total, self.footprint.loading())

    @property
    def fits(self) -> bool:
        """Whether the GPUs hold it at all. True where their size is unknown."""
        return self.launch.gpu_memory is None or self.peak <= self.launch.gpu_memory - CONTEXT_BYTES

    @property
    def has_headroom(self) -> bool:
        return self.peak <= _budget(self.launch)

    def on(self, launch: Launch) -> "Plan":
        """The plan of the same run under another launch."""
        return _choose(replace(self.footprint, launch=launch), self.reports, self.config, self.labels)

    def require_fit(self, free_disk: int | None = None) -> None:
        """Raises an `InputError` that names what would fit, where the GPUs, the node or the disk are too small."""
        launch = self.launch
        if launch.gpu_memory is None or not launch.is_modelled:
            return
        if not self.fits:
            advice = list(_alternatives(self)) or ["a smaller model, or a lower --max_length"]
            raise InputError(
                f"Training needs about {readable(self.peak + CONTEXT_BYTES)} on each GPU, and each has "
                f"{readable(launch.gpu_memory)}. It would fit with {'; or with '.join(advice)}."
            )
        if launch.host_memory is not None and self.host_memory > launch.host_memory:
            way = "zero3.yaml, which shards the model as it loads" if launch.strategy != "zero3" else "a smaller model"
            raise InputError(
                f"Loading and saving the model need about {readable(self.host_memory)} of memory on each node, and "
                f"this one has {readable(launch.host_memory)}. Use a larger node, fewer GPUs on each, or {way}."
            )
        if free_disk is not None and self.disk > free_disk:
            raise InputError(
                f"The run's checkpoints and model need about {readable(self.disk)} of disk, and {readable(free_disk)} "
                "are free. Give an --output_dir on a larger disk, a lower --save_total_limit, or --save_strategy no."
            )

    def __str__(self) -> str:
        launch = self.launch
        model = self.footprint.model
        each = f" of {readable(launch.gpu_memory)}" if launch.gpu_memory else ""
        checkpointing = "on" if self.activation_checkpointing else "off"
        name = self.footprint.settings.model.model_name_or_path
        lines = [
            f"Model: {name}, {model.parameters:,} parameters; {model.trained:,} are trained",
            f"Launch: {launch.strategy}, {launch.processes} device(s){each} on {launch.nodes} node(s)",
            f"Steps: {self.steps:,} of {self.global_batch_size:,} reports, on {self.reports:,} training reports",
            f"Batch: {self.batch_size} on each device, of up to {self.footprint.length:,} tokens; "
            f"{self.accumulation_steps} batch(es) a step; activation checkpointing {checkpointing}",
            "Memory for each GPU:",
            *(f"  {part:<12}{readable(size):>14}" for part, size in asdict(self.gpu).items()),
            f"  {'total':<12}{readable(self.gpu.total):>14}",
            f"Host memory for each node: {readable(self.host_memory)}",
            f"Disk: {readable(self.disk)} while training, with up to {self.checkpoints} checkpoint(s) of "
            f"{readable(self.footprint.checkpoint())}; {readable(self.footprint.saved_model())} afterwards",
        ]
        if self.peak > self.gpu.total:
            lines.append(f"Before it is sharded, the quantized model takes {readable(self.peak)} on each GPU.")
        if not launch.is_modelled:
            lines.append(f"This launch offloads or shards otherwise than {launch.strategy}.yaml, whose plan this is.")
        elif self.fits and not self.has_headroom:
            lines.append("This leaves little of the GPU free, and may run out of memory.")
        return "\n".join(lines)


def _budget(launch: Launch) -> float:
    return math.inf if launch.gpu_memory is None else FILL * (launch.gpu_memory - CONTEXT_BYTES)


def _largest_batch(footprint: Footprint, checkpointing: bool, limit: int) -> int:
    """The largest up to `limit` that fits with headroom, which may be 0."""
    fixed = footprint.gpu(0, checkpointing).total
    each_report = footprint.gpu(1, checkpointing).total - fixed
    return int(min(max(_budget(footprint.launch) - fixed, 0) / each_report, limit))


def _choose(footprint: Footprint, reports: int, config: PretrainedConfig, labels: int) -> Plan:
    settings = footprint.settings
    launch = footprint.launch
    given = settings.per_device_train_batch_size
    global_size = settings.global_batch_size
    if global_size is None:
        global_size = (given or DEFAULT_BATCH_SIZE) * settings.gradient_accumulation_steps * launch.processes
    if given is None and launch.gpu_memory is None:
        given = DEFAULT_BATCH_SIZE
    limit, _ = batch_plan(global_size, given or global_size, launch.processes)

    checkpointing = settings.activation_checkpointing
    if checkpointing is None:
        needed = limit if given else min(limit, math.ceil(BUSY_TOKENS / footprint.length))
        checkpointing = _largest_batch(footprint, False, limit) < needed
    largest = limit if given else max(_largest_batch(footprint, checkpointing, limit), 1)
    batch_size, accumulation_steps = batch_plan(global_size, largest, launch.processes)
    return Plan(footprint, reports, global_size, batch_size, accumulation_steps, checkpointing, config, labels)


def _alternatives(plan: Plan) -> Iterator[str]:
    """Changes under which the run fits. Those that leave its result as it is come first."""
    settings = replace(
        plan.footprint.settings,
        global_batch_size=plan.global_batch_size,
        per_device_train_batch_size=None,
        activation_checkpointing=None,
    )
    free = replace(plan.footprint, settings=settings)

    def replanned(footprint: Footprint) -> Plan:
        return _choose(footprint, plan.reports, plan.config, plan.labels)

    def batch_flags(other: Plan) -> str:
        """Needed only where the user's own values would otherwise stay in force."""
        before = plan.footprint.settings
        flags = ""
        if before.per_device_train_batch_size is not None and other.batch_size < before.per_device_train_batch_size:
            flags += f" --per_device_train_batch_size {other.batch_size}"
            if before.global_batch_size is None:
                flags += f" --global_batch_size {plan.global_batch_size}"
        if before.activation_checkpointing is False and other.activation_checkpointing:
            flags += " --activation_checkpointing"
        return flags

    if (other := replanned(free)).fits and batch_flags(other):
        yield batch_flags(other).strip()
        return

    gpus = max(plan.launch.processes, 2)
    while gpus <= MOST_GPUS:
        if (other := replanned(replace(free, launch=plan.launch.sharded_over(gpus)))).has_headroom:
            nodes = f" ({other.launch.nodes} nodes: see launch.slurm)" if other.launch.nodes > 1 else ""
            flags = f" and{batch_flags(other)}" if batch_flags(other) else ""
            yield f"the launch file fsdp.yaml on {gpus} such GPUs{nodes}{flags}"
            break
        gpus = 2 ** gpus.bit_length()

    lora = replace(settings.model, use_peft=True, dtype="bfloat16")
    qlora = replace(lora, load_in_4bit=True, load_in_8bit=False, use_bnb_nested_quant=True)
    for flags, model in (
        ("--use_peft --dtype bfloat16", lora),
        ("--load_in_4bit --use_bnb_nested_quant --dtype bfloat16", qlora),
    ):
        adapted = replace(settings, model=model, label_tokens=False)
        size = measure_model(adapted, plan.config, plan.labels)
        if (other := replanned(replace(free, settings=adapted, model=size))).has_headroom:
            yield flags + batch_flags(other) + (" --label_tokens false" if settings.label_tokens else "")
            break


def plan_training(
    paradigm: str,
    values: Mapping[str, Any],
    config: PretrainedConfig,
    *,
    reports: int,
    labels: int,
    launch: Launch | None = None,
    longest: int | None = None,
) -> Plan:
    """Plans a run without loading any weights. It raises nothing for a run that is too large: see `Plan.require_fit`.

    Args:
        paradigm: `discriminative` or `generative`.
        values: The script's settings by the names of their flags; others are ignored. Where
            `per_device_train_batch_size` or `activation_checkpointing` is missing or None, the plan chooses it. A
            batch size that is given is an upper limit, as in `batch_plan`. To plan for GPUs on a machine without
            one, set `bf16`.
        config: The model's, from `AutoConfig` or `paper_config`. It is left unchanged.
        reports: The size of the training split. `max_train_samples` is applied here.
        labels: The number of labels.
        launch: By default, `Launch.of_environment`. `Launch.of_file` describes another machine.
        longest: A bound on the tokens of the longest report, where one below `max_length` is known.

    Returns:
        The plan, which prints as a dry run's does.

    Examples:
        >>> plan = plan_training("generative", {"bf16": True}, config, reports=298_825, labels=1154)
        >>> plan.require_fit()
    """
    settings = Settings.of(paradigm, values)
    launch = launch or Launch.of_environment(values.get("use_cpu", False))
    if values.get("deepspeed") or values.get("fsdp"):  # the trainer's own ways to shard, in place of a launch file
        launch = replace(launch, strategy="fsdp" if values.get("fsdp") else "zero3", is_modelled=False)
    model = measure_model(settings, config, labels)
    answer = settings.max_new_tokens if settings.is_generative else 0
    limits = [limit + answer for limit in (settings.max_length, longest) if limit]
    if settings.is_generative:
        limits.append(MAX_CHARACTERS + answer)  # the prompt's own limit, at a token a character
    if model.positions:
        limits.append(model.positions)
    footprint = Footprint(model, settings, launch, min(limits, default=BUSY_TOKENS))
    return _choose(footprint, min(reports, settings.max_train_samples or reports), config, labels)
