"""Those of the scripts' settings that bear on memory, disk and steps."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from trl import ModelConfig

from made_training.options.arguments import DiscArguments, GenArguments


@dataclass(frozen=True)
class Settings:
    """The fields are named as the scripts' flags are."""

    paradigm: str
    model: ModelConfig
    max_length: int | None = DiscArguments.max_length
    max_new_tokens: int = GenArguments.max_new_tokens
    label_tokens: bool = False
    max_train_samples: int | None = None
    num_train_epochs: float = 3
    max_steps: int = -1
    global_batch_size: int | None = None
    gradient_accumulation_steps: int = 1
    per_device_train_batch_size: int | None = None  # None leaves it to the plan
    activation_checkpointing: bool | None = None  # likewise
    bf16: bool = False
    fp16: bool = False
    optim: str = "adamw_torch_fused"
    save_strategy: str = "steps"
    save_steps: float = 500
    save_total_limit: int | None = None
    save_only_model: bool = False
    head: str = DiscArguments.head
    model_class: str | None = None

    @classmethod
    def of(cls, paradigm: str, values: Mapping[str, Any]) -> "Settings":
        model = ModelConfig(**{field.name: values[field.name] for field in fields(ModelConfig) if field.name in values})
        given = {field.name: values[field.name] for field in fields(cls) if field.name in values}
        if given.get("activation_checkpointing") is None:
            given["activation_checkpointing"] = values.get("gradient_checkpointing")  # its older name
        for name in ("optim", "save_strategy"):
            if name in given:
                given[name] = getattr(given[name], "value", given[name])  # the trainer's enums
        return cls(paradigm, model, **given)

    @property
    def is_generative(self) -> bool:
        return self.paradigm == "generative"

    @property
    def is_quantized(self) -> bool:
        return bool(self.model.load_in_4bit or self.model.load_in_8bit)

    @property
    def has_autocast(self) -> bool:
        return bool(self.bf16 or self.fp16)

    @property
    def optimizer_bytes(self) -> int:
        """The optimizer's state for each trained parameter. AdamW has two float32 moments."""
        if self.optim.startswith(("sgd", "adafactor")):
            return 0
        moments = 1 if any(name in self.optim for name in ("lion", "rmsprop", "adagrad")) else 2
        return moments * (1 if "8bit" in self.optim else 4)
