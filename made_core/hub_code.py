"""Keeps the Hugging Face libraries from downloading code and running it, unless the user asks for that.

By default Transformers swaps a model's layers for kernels from the Hub once the model is on a GPU. A model's config can
name such a kernel too, and bitsandbytes fetches one as it is imported on some CPUs.
"""

import logging
import os
from collections.abc import Callable
from functools import cache
from types import ModuleType

from .errors import InputError

SWITCH = "USE_HUB_KERNELS"  # Transformers' own

_named_by_user: set[str] = set()


def allow_kernel(name: str) -> None:
    """Lets through the kernel that the user's command names, as `OWNER/NAME[@REVISION][:FUNCTION]`."""
    _named_by_user.add(name.partition("@")[0].partition(":")[0])


def _only_if_asked(get_kernel: Callable[..., ModuleType]) -> Callable[..., ModuleType]:
    from transformers.utils.import_utils import is_env_variable_true

    def guarded(repo_id: str, *arguments: object, **options: object) -> ModuleType:
        if not (is_env_variable_true(SWITCH) or repo_id in _named_by_user):
            raise InputError(
                f"it needs {repo_id}, which is code on the Hub, and MADE downloads no code unasked. To allow that, "
                f"set {SWITCH}=YES."
            )
        return get_kernel(repo_id, *arguments, **options)

    return guarded


@cache
def _guard_downloads() -> None:
    """The switch covers only the swapping of layers. Every other download goes through one of these two names."""
    import kernels
    from transformers.integrations import hub_kernels

    kernels.get_kernel = hub_kernels.get_kernel_hub = _only_if_asked(kernels.get_kernel)
    # It would advise installing `kernels`. Its kernel is for a layout of the weights that MADE turns off.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


def refuse_hub_code() -> None:
    """To be called before a model is built or loaded. It holds for the rest of the process."""
    os.environ.setdefault(SWITCH, "NO")
    # Otherwise Transformers asks a service on the Hub to convert a pickled model, and to open a pull request on it.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")
    _guard_downloads()
