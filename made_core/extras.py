"""The optional groups of libraries, and what to say where one is missing."""

from importlib.util import find_spec

from .errors import InputError, reported

MODULES = {
    "train": ("torch", "transformers", "accelerate", "peft", "trl"),
    "prompt": ("openai", "transformers"),
    "embed": ("sentence_transformers",),
    "onnx": ("onnxruntime", "tokenizers"),
    "downsample": ("hdbscan",),
    "qlora": ("bitsandbytes",),
}


def require_extra(extra: str, what: str) -> None:
    if missing := [name.replace("_", "-") for name in MODULES[extra] if not find_spec(name)]:
        raise InputError(
            f"{what} needs {', '.join(missing)}. In MADE's folder, install the `{extra}` extra with: "
            f'pip install --constraint constraints.txt ".[{extra}]"'
        )


def exit_without(what: str, *extras: str) -> None:
    """For a script, before its imports. Any one of `extras` will do."""
    if not any(all(map(find_spec, MODULES[extra])) for extra in extras):
        with reported():
            require_extra(extras[-1], what)
