"""Models: the CPU ones, which need no PyTorch, and the fine-tuning and prompting scripts with their library."""

from types import ModuleType

from made_runs.compat.finder import moved_attribute as _moved_attribute


def __getattr__(name: str) -> ModuleType:
    return _moved_attribute(__name__, name)
