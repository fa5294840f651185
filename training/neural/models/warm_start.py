"""Trains on from a fine-tuned model: its head and its LoRA adapter are kept, and not started again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import safe_open
from safetensors.torch import load_file
from transformers import PreTrainedModel
from transformers.utils import cached_file
from trl import ModelConfig

from made_core.errors import InputError
from made_core.progress import log
from made_core.stored import read_json

from ..launch.distributed import gathered
from .pretrained import read_adapter_config, read_config

ADAPTER_WEIGHTS = "adapter_model.safetensors"
_PEFT_PREFIX = "base_model.model."
# With other values, the same weights would make another model.
_LORA_SETTINGS = ("r", "lora_alpha", "use_rslora", "use_dora")


def _trained_labels(settings: ModelConfig) -> list[str]:
    config = read_config(settings.model_name_or_path, settings.model_revision)
    return [label for _, label in sorted(config.id2label.items())]


def _weight_files(settings: ModelConfig) -> list[str]:
    name = settings.model_name_or_path
    if read_adapter_config(name):
        return [str(Path(name, ADAPTER_WEIGHTS))]

    def find(file: str) -> str:
        return cached_file(name, file, revision=settings.model_revision, _raise_exceptions_for_missing_entries=False)

    if whole := find("model.safetensors"):
        return [whole]
    index = find("model.safetensors.index.json")
    return [find(shard) for shard in sorted(set(read_json(Path(index))["weight_map"].values()))] if index else []


def _saved_tensors(settings: ModelConfig, modules: Sequence[str]) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields the saved tensors of these modules by name, and reads no others."""
    prefixes = tuple(f"{module}." for module in modules)
    for path in _weight_files(settings):
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                name = key.removeprefix(_PEFT_PREFIX)
                if name.startswith(prefixes):
                    yield name, file.get_tensor(key)


@torch.no_grad()
def keep_trained_head(model: PreTrainedModel, settings: ModelConfig, head_modules: Sequence[str]) -> None:
    """Gives a new classifier the head of the checkpoint that it starts from. New labels stay as they were started."""
    old_labels = _trained_labels(settings)
    new_rows = [model.config.label2id[label] for label in old_labels if label in model.config.label2id]
    old_rows = [row for row, label in enumerate(old_labels) if label in model.config.label2id]
    if not old_rows:
        return
    n_labels = model.config.num_labels
    parameters = dict(model.named_parameters())
    is_kept = False
    for name, saved in _saved_tensors(settings, head_modules):
        parameter = parameters.get(name)
        if parameter is None or parameter.is_meta:  # under FSDP only the first rank has weights
            continue
        with gathered([parameter]):
            saved = saved.to(parameter)
            row_shape = saved.shape[1:]
            if saved.shape == (len(old_labels), *row_shape) and parameter.shape == (n_labels, *row_shape):
                parameter[new_rows] = saved[old_rows]
                is_kept = True
            elif saved.shape == parameter.shape:
                parameter.copy_(saved)
    if is_kept:
        log.info(f"The head of {settings.model_name_or_path} is kept for {len(new_rows):,} of {n_labels:,} labels.")


def keep_trained_adapter(model: PreTrainedModel | PeftModel, settings: ModelConfig) -> None:
    """Gives a new LoRA adapter the weights of the one that training starts from, if it starts from one."""
    folder = settings.model_name_or_path
    old = read_adapter_config(folder)
    if not (old and settings.use_peft):
        return
    lora = model.peft_config["default"]
    lora.revision = old.revision
    weights = get_peft_model_state_dict(model)
    saved = load_file(Path(folder, ADAPTER_WEIGHTS))
    is_same = all(getattr(old, key) == getattr(lora, key) for key in _LORA_SETTINGS)
    if not is_same or {key for key in saved if ".lora_" in key} != {key for key in weights if ".lora_" in key}:
        raise InputError(
            f"{folder} is an adapter with other LoRA settings (lora_r {old.r}, lora_alpha "
            f"{old.lora_alpha:g}, and the target modules in its adapter_config.json). Give the same ones to "
            "train it on, or --use_peft false to merge it into its base and train every weight."
        )
    # A classifier's head is in place already, with its rows in the order of today's labels.
    is_classifier = old.task_type == "SEQ_CLS"
    body = f"{_PEFT_PREFIX}{model.get_base_model().base_model_prefix}."
    weights |= {key: tensor for key, tensor in saved.items() if key.startswith(body) or not is_classifier}
    set_peft_model_state_dict(model, weights)
