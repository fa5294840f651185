"""Loads models and tokenizers: a pretrained one to train, or a run's own to predict.

A run's weights are read from safetensors only. A pretrained model may instead have `pytorch_model.bin`, as Ettin does,
which Transformers reads with PyTorch's `weights_only`: that builds tensors, and runs no code from the file.
"""

import pickle
import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
import torch
import transformers
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from peft import PeftModel
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    TrainingArguments,
    logging,
)
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.utils import ModelOutput

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.hub import download_advice, refusal_of
from made_core.hub_code import allow_kernel, refuse_hub_code
from made_core.progress import log
from made_core.stored import as_typed, read_json
from made_runs.publishing.transformers_files import ADAPTER_CONFIG, CONFIG, PRETRAINED_LENGTH, config_folder
from made_runs.task import NAME as TASK
from made_training.options.ranks import Ranks

from ..launch.distributed import requested_strategy, without_weights
from ..launch.hardware import SPREAD, Placement, place, prediction_dtype
from .padding_free import VARLEN, is_faster_without_padding, remove_padding, require_varlen_support

if TYPE_CHECKING:
    from trl import ModelConfig

HUB_TIMEOUT = 5  # seconds
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")

# Not only as weights are loaded: even a model without any, as in the memory plan, imports bitsandbytes for its adapter.
refuse_hub_code()


class AutoClass(Protocol):
    """What builds or loads a model: one of Transformers' auto classes, or one that acts like them."""

    def from_config(self, config: PretrainedConfig) -> PreTrainedModel: ...

    def from_pretrained(self, name: str | Path, **options: Any) -> PreTrainedModel: ...


class Adapter(msgspec.Struct):
    """What MADE reads of PEFT's adapter_config.json."""

    base_model_name_or_path: str
    revision: str | None = None
    task_type: str | None = None
    r: int | None = None
    lora_alpha: float = 0
    use_rslora: bool = False
    use_dora: bool = False


def class_name(auto_class: AutoClass) -> str:
    return getattr(auto_class, "__name__", str(auto_class))


def _is_cached(name: str, revision: str | None = None) -> bool:
    def has(*files: str) -> bool:
        return any(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in files)

    return has("config.json") and any(has(file, f"{file}.index.json") for file in _WEIGHT_FILES)


def _hub_error(name: str, revision: str | None = None) -> Exception | None:
    """Asked from a thread, since the client retries for minutes and no time-out covers a name lookup."""
    outcome: list[Exception | None] = [TimeoutError()]

    def ask() -> None:
        try:
            get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=HUB_TIMEOUT)
            outcome[0] = None
        except Exception as error:
            outcome[0] = error

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(HUB_TIMEOUT)
    return outcome[0]


def is_available(name: str) -> bool:
    """Whether the model can be had from the Hub or, failing that, from the cache."""
    if _hub_error(name) is None:
        return True
    if _is_cached(name):
        constants.HF_HUB_OFFLINE = True  # spares every later load the client's retries
    return _is_cached(name)


def require_model(name: str, revision: str | None = None) -> None:
    """Raises `InputError`, within seconds, unless `name` is a model's folder, in the cache or on the Hub."""
    if Path(config_folder(name), CONFIG).is_file():
        return
    if Path(name, "model", TASK).is_file():
        raise InputError(f"{name} is a run. Give the folder of its model, {Path(name, 'model')}.")
    if Path(name).exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise InputError(f"{name} is not a model's folder: it has no config.json. Check --model_name_or_path.")
    if _is_cached(name, revision) or (error := _hub_error(name, revision)) is None:
        return
    if constants.HF_HUB_OFFLINE:
        download = f"hf download {name} --revision {revision}" if revision else f"hf download {name}"
        raise InputError(
            f"The model {name} is not on this computer, and nothing may be fetched. Get it with: {download}"
        )
    if refusal := refusal_of(error):
        advice = download_advice(refusal, f"{constants.ENDPOINT}/{name}")
        raise InputError(f"The Hub refused the model {name} ({refusal}). {advice}")
    raise InputError(f"The Hub cannot be reached for the model {name}. Download it elsewhere, and give its folder.")


def commit_of(name: str, revision: str | None = None) -> str | None:
    """Returns the commit of a model from the Hub whose config has been read, and None for a folder."""
    config = None if Path(name).exists() else try_to_load_from_cache(name, CONFIG, revision=revision)
    return Path(config).parent.name if isinstance(config, str) else None


def read_adapter_config(name: str | Path) -> Adapter | None:
    """Returns PEFT's settings if `name` is the folder of an adapter, and else None."""
    path = Path(name, ADAPTER_CONFIG)
    return as_typed(read_json(path), Adapter, path) if path.is_file() else None


def read_config(name: str | Path, revision: str | None = None) -> PretrainedConfig:
    """Returns a model's config, or for a run's adapter that of its base. No code that it names is run."""
    try:
        return AutoConfig.from_pretrained(config_folder(name), revision=revision, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        if "trust_remote_code" in str(error):
            cause = "its architecture is in code of its own, which MADE does not run. Choose one that Transformers has."
        raise InputError(f"The config of {name} cannot be read: {cause}") from None


def load_tokenizer(name: str | Path, revision: str | None = None) -> PreTrainedTokenizerBase:
    """Returns a model's tokenizer, with an end token and a padding token."""
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if length := tokenizer.init_kwargs.pop(PRETRAINED_LENGTH, None):
        # A run's tokenizer is set to that run, and must not limit the next one.
        tokenizer.model_max_length = length
        tokenizer.split_special_tokens = False
    tokenizer.truncation_side = "right"
    if tokenizer.eos_token is None:  # a decoder that shares an encoder's tokenizer ends its texts with [SEP]
        tokenizer.eos_token = tokenizer.sep_token
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
    return tokenizer


def load_config(
    name: str | Path, tokenizer: PreTrainedTokenizerBase, revision: str | None = None, dropout: float | None = None
) -> PretrainedConfig:
    """Returns the config to train with. `dropout` replaces every dropout rate."""
    config = read_config(name, revision)
    if read_adapter_config(name):
        vars(config).pop("quantization_config", None)  # how its base was loaded then, and not how it is stored
    # A decoder's classifier finds the last real token by this id.
    config.get_text_config().pad_token_id = tokenizer.pad_token_id
    for key, value in config.to_dict().items():
        if dropout is not None and re.search("dropout|pdrop", key) and type(value) in (int, float):
            setattr(config, key, dropout)
        if value == "gelu_new":
            setattr(config, key, "gelu_pytorch_tanh")  # the same function, in one kernel instead of eight
    return config


def context_of(config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
    """Returns the most tokens that the model takes."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 10**9
    return min(positions, tokenizer.model_max_length)


def fit_context(
    wanted: int | None, config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, reserved: int = 0
) -> int:
    """Returns the longest prompt, up to `wanted` tokens, that leaves `reserved` of the model's positions free."""
    context = context_of(config, tokenizer)
    wanted = wanted or context - reserved
    if context - reserved < 16:
        raise InputError(
            f"The model has {context} positions, too few for answers of {reserved}. Lower --max_new_tokens."
        )
    if wanted > context - reserved:
        log.info(f"The model has {context} positions, so the input is cut at {context - reserved} tokens.")
    return min(wanted, context - reserved)


def _quantization(
    settings: "ModelConfig", dtype: torch.dtype, keep: list[str] | None = None
) -> BitsAndBytesConfig | None:
    """Returns the quantization that TRL's `ModelConfig` asks for, if any. The modules in `keep` are left out."""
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


def _keep_4bit_layout(model: PreTrainedModel) -> PreTrainedModel:
    """On a CPU with AVX512-BF16, bitsandbytes repacks a layer in place when it is first evaluated.

    That fails for most shapes, rounds to bf16, and leaves weights that the rest of a training cannot read.
    """
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def _require_no_other_class(auto_class: AutoClass, name: str | Path, config: PretrainedConfig) -> None:
    """A model's `auto_map` may name a class in its own code, and Transformers then loads the plain one unasked."""
    auto_map = getattr(config, "auto_map", None) or {}
    if not isinstance(auto_class, type):  # the user has named the class
        return
    references = [auto_map[key] for key in (class_name(auto_class), "AutoModel") if key in auto_map]
    for reference in references:
        if not hasattr(transformers, reference.rpartition(".")[2]):
            raise InputError(
                f"{name} has a class of its own, {reference}, and MADE runs no code that a model names. To train a "
                "classifier of that class, give disc_ft.py --model_class FILE.py:CLASS. To use the plain "
                f"{config.model_type} model instead, delete `auto_map` from a copy of its config.json."
            )
    if references:  # from before Transformers had the architecture, as with Phi-3
        log.warning(f"{name} comes with code for {references[0]}. Transformers' class of that name is used instead.")
        del config.auto_map  # the code is not saved with the model


def load_weights(auto_class: AutoClass, name: str | Path, **options: Any) -> PreTrainedModel:
    """Loads a model from safetensors or, with `use_safetensors=None`, from `pytorch_model.bin` where it has none."""
    refuse_hub_code()
    options = {"use_safetensors": True, "weights_only": True} | options
    _require_no_other_class(auto_class, name, options.get("config") or read_config(name, options.get("revision")))
    try:
        return _keep_4bit_layout(auto_class.from_pretrained(name, **options))
    except (pickle.UnpicklingError, EOFError):
        raise InputError(
            f"{name} has a pytorch_model.bin that is damaged, or holds more than tensors and could run code. "
            "Download it again, or choose a model with weights in safetensors."
        ) from None
    except InputError as error:
        raise InputError(f"{name} cannot be loaded: {error}") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} cannot be loaded by {class_name(auto_class)}: {str(error).splitlines()[0]} "
            "Choose a model of that kind, with its weights."
        ) from None


def _load_under_adapter(auto_class: AutoClass, adapter: Adapter, **options: object) -> PreTrainedModel:
    base = adapter.base_model_name_or_path
    require_model(base, adapter.revision)
    options |= {"revision": adapter.revision, "ignore_mismatched_sizes": True, "use_safetensors": None}
    # The base would be reported as lacking its head and needing training, though the adapter brings the head.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        return load_weights(auto_class, base, **options)
    finally:
        logging.set_verbosity(verbosity)


def _load_to_train_on(
    auto_class: AutoClass, settings: "ModelConfig", adapter: Adapter, **options: object
) -> PreTrainedModel:
    """For LoRA, returns the adapter's base, and `keep_trained_adapter` does the rest. Else it merges the two."""
    folder = settings.model_name_or_path
    if (adapter.task_type == "CAUSAL_LM") != (auto_class is AutoModelForCausalLM):
        raise InputError(f"{folder} is an adapter for another task. Train it on with the script that made it.")
    if requested_strategy({}) in ("fsdp", "zero3"):
        raise InputError(
            f"{folder} is an adapter, which cannot be trained on under FSDP or ZeRO-3. Launch it with DDP, or merge "
            "it into its base with PEFT first."
        )
    base = _load_under_adapter(auto_class, adapter, **options)
    if settings.use_peft:
        return base
    merged = PeftModel.from_pretrained(base, folder, ignore_mismatched_sizes=True).merge_and_unload()
    return merged.requires_grad_()


def load_for_training(
    auto_class: AutoClass,
    settings: "ModelConfig",
    config: PretrainedConfig,
    device: torch.device,
    keep: list[str] | None = None,
) -> PreTrainedModel:
    """Loads the model that TRL's `ModelConfig` names. The modules in `keep` are never quantized."""
    quantized = _quantization(settings, settings.dtype, keep)
    options: dict[str, object] = {"quantization_config": quantized} if quantized else {}
    if quantized and not is_deepspeed_zero3_enabled():  # which takes no map, and uses the rank's own GPU
        options["device_map"] = {"": device}
    if settings.attn_implementation == VARLEN:
        require_varlen_support(config)  # `choose_attention` turns it on
    elif settings.attn_implementation:
        allow_kernel(settings.attn_implementation)
        options["attn_implementation"] = settings.attn_implementation
    if adapter := read_adapter_config(settings.model_name_or_path):
        return _load_to_train_on(auto_class, settings, adapter, config=config, dtype=settings.dtype, **options)
    # A checkpoint may already have a head, for other labels.
    options |= {"revision": settings.model_revision, "dtype": settings.dtype, "ignore_mismatched_sizes": True}
    return load_weights(auto_class, settings.model_name_or_path, config=config, use_safetensors=None, **options)


def choose_attention(model: PreTrainedModel, settings: "ModelConfig", training: TrainingArguments) -> None:
    """Trains without padding where that is asked for, or where no attention is named and the GPU has the kernel."""
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(training.mixed_precision, model.dtype)
    is_faster = is_faster_without_padding(model.config, training.device, dtype)
    if settings.attn_implementation == VARLEN or (is_faster and not settings.attn_implementation):
        log.info("Batches carry no padding.")
        remove_padding(model)


def _weight_bytes(auto_class: AutoClass, folder: Path, dtype: torch.dtype) -> int:
    """Returns about how much memory a run's model takes."""
    config = read_config(folder.as_posix())
    with without_weights():
        count = auto_class.from_config(config).num_parameters()
    return count * 6 // 10 if getattr(config, "quantization_config", None) else count * dtype.itemsize


def _keep_states_with_inputs(model: PreTrainedModel) -> None:
    """A classifier pools its last layer's states by the input's mask, and in a spread model those are on two GPUs."""

    def move(body: PreTrainedModel, inputs: tuple[torch.Tensor, ...], output: ModelOutput) -> None:
        output.last_hidden_state = output.last_hidden_state.to(model.device)

    if not model.can_generate():
        model.base_model.register_forward_hook(move)


def load_trained(auto_class: AutoClass, folder: Path, device_map: str, dtype: torch.dtype) -> PreTrainedModel:
    """Loads a run's model. LoRA's adapter goes onto its base model, which is quantized if it was in training."""
    options: dict[str, object] = {"device_map": device_map, "dtype": dtype}
    if adapter := read_adapter_config(folder):
        config = read_config(folder)
        if quantized := vars(config).pop("quantization_config", None):
            options["quantization_config"] = BitsAndBytesConfig.from_dict(quantized)
        base = _load_under_adapter(auto_class, adapter, config=config, **options)
        model = PeftModel.from_pretrained(base, folder)
        model = model if quantized else model.merge_and_unload()
    else:
        # Prompting loads pretrained models this way too. They have no task, and may have no safetensors.
        options["use_safetensors"] = True if (folder / TASK).exists() else None
        model = base = load_weights(auto_class, folder.as_posix(), **options)
    if device_map == SPREAD:
        _keep_states_with_inputs(base)
    return model.eval()


def placement_of(auto_class: AutoClass, folder: Path, device: str, ranks: Ranks) -> Placement | None:
    """Returns where this process predicts with the model in `folder`, or None if another one needs its GPU."""
    if device != "cuda":
        return place(ranks, device, 0, None)
    size = _weight_bytes(auto_class, folder, prediction_dtype(device))
    return place(ranks, device, size, torch.cuda.get_device_properties(ranks.local_rank).total_memory)


def load_alone(auto_class: AutoClass, folder: Path, device: str) -> PreTrainedModel:
    """`load_trained` for a process that has the machine to itself: on one GPU, or on all if the model needs them."""
    placement = placement_of(auto_class, folder, device, Ranks())
    assert placement  # the first process always has a place
    return load_trained(auto_class, folder, placement.device_map, prediction_dtype(device))
