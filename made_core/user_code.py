"""Python code that the user names as `file.py:name`: a loss, a model's class or a signal."""

import hashlib
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError


def names_code(text: str) -> bool:
    """Whether `text` has the form `file.py:name`."""
    path, _, name = text.rpartition(":")  # a Windows path has a colon of its own
    return path.endswith(".py") and name.isidentifier()


@dataclass(frozen=True)
class UserCode:
    """A name in a Python file. The file is read once, so what is recorded and stored is what ran."""

    path: Path
    name: str
    source: bytes

    @classmethod
    def read(cls, text: str, flag: str) -> "UserCode":
        """Reads the file of `text`, which is the value of `flag`, and runs nothing."""
        if not names_code(text):
            raise InputError(f"{flag} is {text!r}. Give a Python file and a name in it, as file.py:name.")
        path, _, name = text.rpartition(":")
        try:
            return cls(Path(path), name, Path(path).expanduser().read_bytes())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check {flag}.") from None

    def __str__(self) -> str:
        """Without its folder, which says nothing about the method and would be published with the run."""
        return f"{self.path.name}:{self.name}"

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def describe(self, error: Exception) -> str:
        """Returns an error that this code raised as one line, with its place in the file."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.path.resolve())]
        place = f"{self.path}, line {lines[-1]}" if lines else str(self.path)
        return f"{place}: {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"

    def load(self) -> Any:
        """Runs the file, once in a process, and returns what it calls `name`."""
        module_name = f"made_user_code_{self.sha256[:16]}"
        if module_name not in sys.modules:
            self._run(module_name)
        if not hasattr(sys.modules[module_name], self.name):
            raise InputError(f"{self.path} defines no {self.name}. Check the name after the colon.")
        return getattr(sys.modules[module_name], self.name)

    def _run(self, module_name: str) -> None:
        # Not through the import system, which would write __pycache__ into a run's folder, and trust one found there.
        module = ModuleType(module_name)
        module.__file__ = str(self.path.resolve())
        sys.modules[module_name] = module  # dataclasses and Transformers look a class's module up
        try:
            exec(compile(self.source, module.__file__, "exec"), vars(module))
        except Exception as error:
            del sys.modules[module_name]
            raise InputError(f"{self.describe(error)}. It must run alone, and import only what is installed.") from None
