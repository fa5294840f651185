"""Models: the CPU ones, which need no PyTorch, and the fine-tuning and prompting scripts with their library."""

from types import ModuleType

from made_runs.compat.finder import moved_attribute as _moved_attribute

from .coding import code_reports
from .leaderboard import refresh_board
from .models import load_model

__all__ = ["code_reports", "load_model", "refresh_board"]


def __getattr__(name: str) -> ModuleType:
    return _moved_attribute(__name__, name)
