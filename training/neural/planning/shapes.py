"""The shapes of the paper's models, for plans and benchmarks where their own configs are gated or out of reach."""

from transformers import AutoConfig, PretrainedConfig


def _ettin(architecture: str, layers: int, hidden: int, intermediate: int, heads: int) -> dict[str, object]:
    return {
        "model_type": architecture,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_attention_heads": heads,
        "vocab_size": 50_368,
    }


def _llama(layers: int, hidden: int, intermediate: int, heads: int, *, tied: bool) -> dict[str, object]:
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "vocab_size": 128_256,
        "max_position_embeddings": 131_072,
        "tie_word_embeddings": tied,
        "dtype": "bfloat16",
    }


PAPER_MODELS = {
    "jhu-clsp/ettin-encoder-150m": _ettin("modernbert", 22, 768, 1152, 12),
    "jhu-clsp/ettin-encoder-400m": _ettin("modernbert", 28, 1024, 2624, 16),
    "jhu-clsp/ettin-encoder-1b": _ettin("modernbert", 28, 1792, 3840, 28),
    "jhu-clsp/ettin-decoder-400m": _ettin("modernbert-decoder", 28, 1024, 2624, 16),
    "jhu-clsp/ettin-decoder-1b": _ettin("modernbert-decoder", 28, 1792, 3840, 28),
    "meta-llama/Llama-3.2-1B": _llama(16, 2048, 8192, 32, tied=True),
    "meta-llama/Llama-3.2-3B": _llama(28, 3072, 8192, 24, tied=True),
    "meta-llama/Llama-3.1-8B": _llama(32, 4096, 14_336, 32, tied=False),
    "meta-llama/Llama-3.1-70B": _llama(80, 8192, 28_672, 64, tied=False),
}


def paper_config(name: str, **changes: object) -> PretrainedConfig:
    """A config with the dimensions of a model in `PAPER_MODELS`. It cannot load that model's real weights."""
    return AutoConfig.for_model(**(PAPER_MODELS[name] | changes))
