"""The plan's memory for one GPU, beside the peak of a simulated training step at real shapes. It needs no GPU.

The step runs on PyTorch's fake tensors, which have shapes and no data, and the bytes of all live tensors are counted
after each operation. Kernels' own workspaces and the allocator's fragmentation are not seen.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence

import torch
from peft import get_peft_model
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, PretrainedConfig, PreTrainedModel
from trl import get_peft_config

from made_training.neural.planning import GIB, Launch, Plan, paper_config, plan_training

LABELS = 1154
LORA = {"use_peft": True, "dtype": "bfloat16", "lora_target_modules": "all-linear"}
CASES = [
    ("discriminative", "jhu-clsp/ettin-encoder-150m", {}),
    ("discriminative", "jhu-clsp/ettin-encoder-1b", LORA),
    ("generative", "jhu-clsp/ettin-decoder-400m", {}),
    ("generative", "meta-llama/Llama-3.2-1B", {}),
    ("generative", "meta-llama/Llama-3.1-8B", LORA),
]


class LiveBytes(TorchDispatchMode):
    """Counts each storage from the operation that makes it until it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        self.now = 0
        self.peak = 0

    def add(self, tensor: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        if id(storage) not in self.sizes:
            self.sizes[id(storage)] = storage.nbytes()
            self.now += storage.nbytes()
            self.peak = max(self.peak, self.now)
            weakref.finalize(storage, self._free, id(storage))

    def _free(self, key: int) -> None:
        self.now -= self.sizes.pop(key)

    def __torch_dispatch__(
        self, func: Callable, types: tuple[type, ...], args: Sequence = (), kwargs: dict | None = None
    ) -> object:
        result = func(*args, **(kwargs or {}))
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                self.add(leaf)
        return result


class LikeCuda(TorchFunctionMode):
    """Where a GPU keeps other tensors than a CPU: autocast runs LayerNorm in float32, and dropout's mask is boolean."""

    def __torch_function__(
        self, func: Callable, types: tuple[type, ...], args: Sequence = (), kwargs: dict | None = None
    ) -> object:
        kwargs = kwargs or {}
        if func is torch.nn.functional.layer_norm:
            args = [_in_float32(value) for value in args]
            kwargs = {name: _in_float32(value) for name, value in kwargs.items()}
        if func is torch.nn.functional.dropout and kwargs["training"] and kwargs["p"]:
            return torch.native_dropout(args[0], kwargs["p"], True)[0]
        return func(*args, **kwargs)


def _in_float32(value: object) -> object:
    return value.float() if isinstance(value, torch.Tensor) else value


def _like_cuda(forward: Callable) -> Callable:
    """Entered within each module, so that it also holds when checkpointing runs a layer again."""

    def wrapped(*args: object, **kwargs: object) -> torch.Tensor:
        with LikeCuda():
            return forward(*args, **kwargs)

    return wrapped


def _fake_model(plan: Plan, mode: FakeTensorMode) -> PreTrainedModel:
    settings = plan.footprint.settings
    auto_class = AutoModelForCausalLM if settings.is_generative else AutoModelForSequenceClassification
    plan.config.num_labels = plan.labels
    plan.config.pad_token_id = 0
    with torch.device("meta"):
        model = auto_class.from_config(plan.config, dtype=settings.model.dtype)
        if lora := get_peft_config(settings.model):
            lora.task_type = "CAUSAL_LM" if settings.is_generative else "SEQ_CLS"
            model = get_peft_model(model, lora)
    fakes: dict[torch.Tensor, torch.Tensor] = {}  # so that tied weights stay tied
    for module in model.modules():
        for name, real in module.named_parameters(recurse=False):
            with mode:
                data = torch.empty(real.shape, dtype=torch.float32 if real.requires_grad else real.dtype)
                setattr(module, name, fakes.setdefault(real, torch.nn.Parameter(data, real.requires_grad)))
        for name, real in module.named_buffers(recurse=False):
            with mode:
                setattr(module, name, torch.empty(real.shape, dtype=real.dtype))
        if isinstance(module, torch.nn.LayerNorm | torch.nn.Dropout):
            module.forward = _like_cuda(module.forward)
    if plan.activation_checkpointing:
        model.activation_checkpointing_enable()
    return model.train()


def _loss(model: PreTrainedModel, plan: Plan) -> torch.Tensor:
    settings = plan.footprint.settings
    ids = torch.zeros(plan.batch_size, plan.footprint.length, dtype=torch.long)
    kept = {"logits_to_keep": settings.max_new_tokens, "use_cache": False} if settings.is_generative else {}
    model.config.use_cache = False
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(input_ids=ids, attention_mask=torch.ones_like(ids), **kept).logits.float()
    if settings.is_generative:
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, : logits.shape[1]].flatten())
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits))


def simulated_peak(plan: Plan) -> int:
    """The most bytes alive in a step's later batches, when gradients and AdamW's moments are there already."""
    mode = FakeTensorMode()
    model = _fake_model(plan, mode)
    with mode, LiveBytes() as live:
        moments = []
        for parameter in model.parameters():
            live.add(parameter)
            if parameter.requires_grad:
                parameter.grad = torch.zeros_like(parameter)
                moments += [torch.zeros_like(parameter), torch.zeros_like(parameter)]
        _loss(model, plan).backward()
    return live.peak


def planned(
    paradigm: str, config: PretrainedConfig, settings: Mapping[str, object], batch_size: int, checkpointing: bool
) -> Plan:
    values = {"bf16": True, "max_length": 1024, "per_device_train_batch_size": batch_size, **settings}
    values["activation_checkpointing"] = checkpointing
    return plan_training(paradigm, values, config, reports=1000, labels=LABELS, launch=Launch())


def main() -> None:
    print("| Model | Checkpointing | Batch | Plan, GiB | Simulated, GiB | Ratio |\n|---|---|--:|--:|--:|--:|")
    for paradigm, name, settings in CASES:
        for checkpointing, batch_size in ((False, 8), (True, 32)):
            plan = planned(paradigm, paper_config(name), settings, batch_size, checkpointing)
            peak = simulated_peak(plan)
            print(
                f"| {name.split('/')[1]}{', LoRA' if settings else ''} | {'on' if checkpointing else 'off'} | "
                f"{batch_size} | {plan.gpu.total / GIB:.1f} | {peak / GIB:.1f} | {plan.gpu.total / peak:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
