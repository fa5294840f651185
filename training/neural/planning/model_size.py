"""Counts a model's parameters and reads the shape of its layers, by building it without weights on the meta device."""

import copy
from dataclasses import dataclass

import torch
from peft import get_peft_model
from peft.tuners.lora import LoraLayer
from transformers import AutoModelForCausalLM, PretrainedConfig, PreTrainedModel
from transformers.pytorch_utils import Conv1D
from trl import get_peft_config

from made_core.errors import InputError
from made_core.user_code import UserCode

from ..launch.distributed import without_weights
from ..models.classes import classifier_class
from ..models.classifier import head_modules
from ..models.pretrained import AutoClass, class_name
from .settings import Settings


@dataclass(frozen=True)
class Projection:
    """A linear layer within a transformer layer."""

    inputs: int
    outputs: int
    has_adapter: bool


@dataclass(frozen=True)
class ModelSize:
    parameters: int  # of the model with its head, without adapters
    trained: int  # with the adapters, and the copy of the head that LoRA trains
    frozen: int
    embeddings: int  # the parameters of the token embeddings
    layers: int
    layer_parameters: int  # of the largest layer
    projections: tuple[Projection, ...]  # of that layer
    norms: int  # in that layer
    has_rms_norm: bool
    hidden: int
    heads: int
    head_size: int
    outputs: int  # logits for each position: the vocabulary, or the labels
    positions: int | None
    attention: str  # Transformers' name for the implementation
    stored_dtype: torch.dtype  # of the pretrained checkpoint

    @property
    def projection_weights(self) -> int:
        """The parameters that quantization shrinks, and that autocast copies."""
        return self.layers * sum(projection.inputs * projection.outputs for projection in self.projections)

    @property
    def outside_layers(self) -> int:
        """The parameters of the embeddings and the head."""
        return max(self.parameters - self.layers * self.layer_parameters, self.embeddings)


def _count(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _build(settings: Settings, config: PretrainedConfig, labels: int) -> PreTrainedModel:
    config = copy.deepcopy(config)
    auto_class: AutoClass
    if settings.is_generative:
        auto_class = AutoModelForCausalLM
        if settings.label_tokens:
            config.get_text_config().vocab_size += 2 * labels
    else:
        code = UserCode.read(settings.model_class, "--model_class") if settings.model_class else None
        auto_class = classifier_class(settings.head, code)
        config.num_labels = labels
    try:
        return auto_class.from_config(config)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{settings.model.model_name_or_path} cannot be loaded by {class_name(auto_class)}: "
            f"{str(error).splitlines()[0]} Choose a model of that kind."
        ) from None


def _add_adapters(model: PreTrainedModel, settings: Settings) -> None:
    lora = get_peft_config(settings.model)
    lora.task_type = None  # the wrapper for a task adds no parameters, and the head is named below
    if not settings.is_generative:
        lora.modules_to_save = [*(lora.modules_to_save or ()), *head_modules(model)]
    try:
        get_peft_model(model, lora)
    except ValueError as error:
        raise InputError(f"LoRA cannot be added: {str(error).splitlines()[0]} Check --lora_target_modules.") from None


def _projections(layer: torch.nn.Module) -> dict[torch.nn.Module, tuple[int, int]]:
    """Each linear module, with the widths of its input and output."""
    found = {}
    for module in layer.modules():
        if isinstance(module, torch.nn.Linear):
            found[module] = (module.in_features, module.out_features)
        elif isinstance(module, Conv1D):
            found[module] = (module.nx, module.nf)
    return found


def measure_model(settings: Settings, config: PretrainedConfig, labels: int) -> ModelSize:
    """Returns the sizes of the model that these settings train, with its head and adapters."""
    with without_weights():
        model = _build(settings, config, labels)
        parameters = _count(model)
        stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList) and len(module)]
        layers = max(stacks, key=_count, default=[model.base_model])
        layer = max(layers, key=_count)
        layer_parameters = _count(layer)
        projections = _projections(layer)
        embeddings = _count(model.get_input_embeddings())
        if settings.model.use_peft:
            _add_adapters(model, settings)

    adapted = {module.get_base_layer() for module in layer.modules() if isinstance(module, LoraLayer)}
    norms = [type(module).__name__ for module in layer.modules() if type(module).__name__.endswith("Norm")]
    trained = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    text = model.config.get_text_config()
    heads = getattr(text, "num_attention_heads", None) or 1
    return ModelSize(
        parameters=parameters,
        trained=trained,
        frozen=_count(model) - trained,
        embeddings=embeddings,
        layers=len(layers),
        layer_parameters=layer_parameters,
        projections=tuple(Projection(*widths, module in adapted) for module, widths in projections.items()),
        norms=len(norms),
        has_rms_norm=any("RMS" in name for name in norms),
        hidden=text.hidden_size,
        heads=heads,
        head_size=getattr(text, "head_dim", None) or text.hidden_size // heads,
        outputs=text.vocab_size if settings.is_generative else labels,
        positions=getattr(text, "max_position_embeddings", None),
        attention=settings.model.attn_implementation or model.config._attn_implementation,
        stored_dtype=config.dtype or torch.float32,
    )
