"""Arranges a fine-tuned model's files so that stock Transformers loads it as its run did. It needs no PyTorch."""

from pathlib import Path

from made_core.files import write_json
from made_core.stored import read_json

from ..metadata import FINE_TUNED_KINDS, RunMetadata

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
# An adapter's labels are in the config of its base. Transformers takes a folder with config.json at its top for a
# whole model, and then finds no weights, so that config lies in a subfolder.
BASE_FOLDER = "base_model"
BASE_CONFIG = f"{BASE_FOLDER}/{CONFIG}"
# In the tokenizer's config: what `model_max_length` was before the run's length took its place.
PRETRAINED_LENGTH = "pretrained_max_length"


def config_folder(model: str | Path) -> str | Path:
    """Returns where a model's config.json is. An adapter has it at its top or in `BASE_FOLDER`."""
    return Path(model, BASE_FOLDER) if Path(model, BASE_CONFIG).is_file() else model


def set_tokenizer_to_run(folder: Path, metadata: RunMetadata) -> None:
    """Makes the tokenizer in `folder`, if it is a fine-tuned model's, cut and split a report as the run did."""
    path = folder / TOKENIZER_CONFIG
    if metadata.kind not in FINE_TUNED_KINDS or not path.is_file():
        return
    config = read_json(path)
    config.setdefault(PRETRAINED_LENGTH, config.get("model_max_length"))
    config["model_max_length"] = metadata.prediction.get("max_length", config[PRETRAINED_LENGTH])
    config["truncation_side"] = "right"
    if metadata.kind == "discriminative":
        config["padding_side"] = "right"
        config["split_special_tokens"] = True  # a report that quotes one is still only text
    write_json(path, config)
