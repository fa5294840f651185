"""Loads models and tokenizers: a pretrained one to train, or a run's own to predict.

A run's weights are read from safetensors only. A pretrained model may instead have `pytorch_model.bin`, as Ettin does,
which Transformers reads with PyTorch's `weights_only`: that builds tensors, and runs no code from the file.
"""

import json
import os
import pickle
import re
import threading
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from peft import PeftModel
from transformers import AutoConfig, AutoTokenizer, BitsAndBytesConfig, logging
from transformers.integrations import is_deepspeed_zero3_enabled

from made_dataset.errors import InputError
from made_dataset.extras import require_extra
from made_dataset.progress import log
from made_runs.task import NAME as TASK

from .distributed import without_weights
from .padding_free import VARLEN, is_faster_without_padding, remove_padding, require_varlen_support

HUB_PATIENCE = 5  # seconds
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def _is_cached(name: str, revision: str | None = None) -> bool:
    def has(*files: str) -> bool:
        return any(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in files)

    return has("config.json") and any(has(file, f"{file}.index.json") for file in _WEIGHT_FILES)


def _hub_error(name: str, revision: str | None = None) -> Exception | None:
    """Asked from a thread, since the client retries for minutes and no time-out covers a name lookup."""
    outcome: list[Exception | None] = [TimeoutError()]

    def ask() -> None:
        try:
            get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=HUB_PATIENCE)
            outcome[0] = None
        except Exception as error:
            outcome[0] = error

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(HUB_PATIENCE)
    return outcome[0]


def is_available(name: str) -> bool:
    if _hub_error(name) is None:
        return True
    if _is_cached(name):
        constants.HF_HUB_OFFLINE = True  # spares every later load the client's retries
    return _is_cached(name)


def require_model(name: str, revision: str | None = None) -> None:
    if (Path(name) / "config.json").is_file():
        return
    if Path(name).exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise InputError(f"{name} is not a model's folder: it has no config.json. Check --model_name_or_path.")
    if _is_cached(name, revision) or (error := _hub_error(name, revision)) is None:
        return
    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"The model {name} is not on this computer, and nothing may be fetched. Get it with: hf download {name}"
        )
    if isinstance(error, errors.HfHubHTTPError):
        raise InputError(
            f"The Hub refused the model {name}. Check its name; if it is gated, accept its terms at "
            f"{constants.ENDPOINT}/{name} and log in with `hf auth login`."
        )
    raise InputError(f"The Hub cannot be reached for the model {name}. Download it elsewhere, and give its folder.")


def load_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    tokenizer.truncation_side = "right"
    if tokenizer.eos_token is None:  # a decoder that shares an encoder's tokenizer ends its texts with [SEP]
        tokenizer.eos_token = tokenizer.sep_token
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
    return tokenizer


def load_config(name: str | Path, tokenizer: Any, revision: str | None = None, dropout: float | None = None) -> Any:
    config = AutoConfig.from_pretrained(name, revision=revision)
    # A decoder's classifier finds the last real token by this id.
    config.get_text_config().pad_token_id = tokenizer.pad_token_id
    for key, value in config.to_dict().items():
        if dropout is not None and re.search("dropout|pdrop", key) and type(value) in (int, float):
            setattr(config, key, dropout)
        if value == "gelu_new":
            setattr(config, key, "gelu_pytorch_tanh")  # the same function, in one kernel instead of eight
    return config


def context_of(config: Any, tokenizer: Any) -> int:
    return min(getattr(config.get_text_config(), "max_position_embeddings", None) or 10**9, tokenizer.model_max_length)


def fit_context(wanted: int | None, config: Any, tokenizer: Any, reserved: int = 0) -> int:
    """The longest prompt, up to `wanted` tokens, that leaves `reserved` of the model's positions free."""
    context = context_of(config, tokenizer)
    wanted = wanted or context - reserved
    if context - reserved < 16:
        raise InputError(
            f"The model has {context} positions, too few for answers of {reserved}. Lower --max_new_tokens."
        )
    if wanted > context - reserved:
        log.info(f"The model has {context} positions, so the input is cut at {context - reserved} tokens.")
    return min(wanted, context - reserved)


def quantization(settings: Any, dtype: Any, keep: list[str] | None = None) -> Any:
    """From TRL's `ModelConfig`. The modules in `keep` are trained in full, and so stay as they are."""
    if not (settings.load_in_4bit or settings.load_in_8bit):
        return None
    require_extra("qlora", "QLoRA")
    return BitsAndBytesConfig(
        load_in_4bit=settings.load_in_4bit,
        load_in_8bit=settings.load_in_8bit,
        bnb_4bit_compute_dtype=None if dtype == "auto" else dtype,
        bnb_4bit_quant_type=settings.bnb_4bit_quant_type,
        bnb_4bit_use_double_quant=settings.use_bnb_nested_quant,
        bnb_4bit_quant_storage=settings.bnb_4bit_quant_storage,
        llm_int8_skip_modules=keep,
    )


def _keep_4bit_layout(model: Any) -> Any:
    """On a CPU with AVX512-BF16, bitsandbytes repacks a layer in place when it is first evaluated.

    That fails for most shapes, rounds to bf16, and leaves weights that the rest of a training cannot read.
    """
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def load_weights(auto_class: Any, name: str | Path, **options: Any) -> Any:
    """Loads a model from safetensors or, with `use_safetensors=None`, from `pytorch_model.bin` where it has none."""
    # Otherwise Transformers asks a service on the Hub to convert such a model, and to open a pull request on it.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")
    options = {"use_safetensors": True, "weights_only": True} | options
    try:
        return _keep_4bit_layout(auto_class.from_pretrained(name, **options))
    except (pickle.UnpicklingError, EOFError):
        raise InputError(
            f"{name} has a pytorch_model.bin that is damaged, or holds more than tensors and could run code. "
            "Download it again, or choose a model with weights in safetensors."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} cannot be loaded by {auto_class.__name__}: {str(error).splitlines()[0]} "
            "Choose a model of that kind, with its weights."
        ) from None


def load_for_training(auto_class: Any, settings: Any, config: Any, device: Any, keep: list[str] | None = None) -> Any:
    quantized = quantization(settings, settings.dtype, keep)
    options = {"quantization_config": quantized} if quantized else {}
    if quantized and not is_deepspeed_zero3_enabled():  # which takes no map, and uses the rank's own GPU
        options["device_map"] = {"": device}
    if settings.attn_implementation == VARLEN:
        require_varlen_support(config)  # `choose_attention` turns it on
    elif settings.attn_implementation:
        options["attn_implementation"] = settings.attn_implementation
    # A checkpoint may already have a head, for other labels.
    options |= {"revision": settings.model_revision, "dtype": settings.dtype, "ignore_mismatched_sizes": True}
    return load_weights(auto_class, settings.model_name_or_path, config=config, use_safetensors=None, **options)


def choose_attention(model: Any, settings: Any, training: Any) -> None:
    """Trains without padding where that is asked for, or where no attention is named and the GPU has the kernel."""
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(training.mixed_precision, model.dtype)
    is_faster = is_faster_without_padding(model.config, training.device, dtype)
    if settings.attn_implementation == VARLEN or (is_faster and not settings.attn_implementation):
        log.info("Batches carry no padding.")
        remove_padding(model)


def weight_bytes(auto_class: Any, folder: Path, dtype: Any) -> int:
    config = AutoConfig.from_pretrained(folder)
    with without_weights():
        count = auto_class.from_config(config).num_parameters()
    return count * 6 // 10 if getattr(config, "quantization_config", None) else count * dtype.itemsize


def leave_sharded_mode() -> None:
    """Under FSDP or ZeRO-3, `from_pretrained` gives most ranks empty weights. Prediction needs whole ones."""
    from transformers.integrations.deepspeed import unset_hf_deepspeed_config

    unset_hf_deepspeed_config()
    for name in ("ACCELERATE_USE_FSDP", "FSDP_CPU_RAM_EFFICIENT_LOADING"):
        os.environ.pop(name, None)


def load_trained(auto_class: Any, folder: Path, device_map: str, dtype: Any) -> Any:
    """A run's model. LoRA's adapter goes onto its base model, which is quantized if it was in training."""
    options = {"device_map": device_map, "dtype": dtype}
    if not (folder / "adapter_config.json").exists():
        # Prompting loads pretrained models this way too. They have no task, and may have no safetensors.
        options["use_safetensors"] = True if (folder / TASK).exists() else None
        return load_weights(auto_class, folder.as_posix(), **options).eval()
    adapter = json.loads((folder / "adapter_config.json").read_text(encoding="utf-8"))
    config = AutoConfig.from_pretrained(folder)
    require_model(adapter["base_model_name_or_path"], adapter.get("revision"))
    if quantized := vars(config).pop("quantization_config", None):
        options["quantization_config"] = BitsAndBytesConfig.from_dict(quantized)
    options |= {"config": config, "revision": adapter.get("revision"), "ignore_mismatched_sizes": True}
    # The base would be reported as lacking its head and needing training, though the adapter brings the head.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        base = load_weights(auto_class, adapter["base_model_name_or_path"], use_safetensors=None, **options)
    finally:
        logging.set_verbosity(verbosity)
    model = PeftModel.from_pretrained(base, folder)
    return (model if quantized else model.merge_and_unload()).eval()
