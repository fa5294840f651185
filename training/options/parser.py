"""Reads a script's settings: the paradigm's defaults, then a recipe, then the flags."""

import argparse
import dataclasses
import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from made_dataset.errors import InputError
from made_dataset.files import read_yaml

from .recipe_files import RECIPES, find_recipe, shipped

__all__ = ["RECIPES", "Parser", "find_recipe", "shipped"]


def _unknown(name: str, place: str, known: Iterable[str]) -> InputError:
    close = difflib.get_close_matches(name, list(known), 1)
    return InputError(f"{place}{name} is no setting. {f'Did you mean {close[0]}?' if close else '--help lists them.'}")


class Parser(HfArgumentParser):
    """Like TRL's, but it knows which values were given, and a mistake gets one line and not the whole usage."""

    def __init__(self, classes: Sequence[type], **options: Any) -> None:
        super().__init__(classes, allow_abbrev=False, usage="%(prog)s [--config RECIPE] [--KEY VALUE ...]", **options)
        self.add_argument("--config", metavar="RECIPE", help="A YAML file or a shipped recipe. Flags override it.")
        self.fields = {field.name: field for cls in classes for field in dataclasses.fields(cls) if field.init}
        # A switch whose default is None, such as TRL's --bf16, would otherwise need `true` after it.
        for action in self._actions:
            if action.type is string_to_bool and action.nargs is None:
                action.nargs = "?"
                action.const = True

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. --help lists the settings.")

    def flags(self, argv: Sequence[str]) -> dict[str, Any]:
        """Only the values that `argv` gives."""
        unset = object()
        namespace = argparse.Namespace(**dict.fromkeys([*self.fields, "config"], unset))
        namespace, rest = self.parse_known_args(argv, namespace)
        if rest:
            raise _unknown(rest[0].partition("=")[0], "", (f"--{name}" for name in self.fields))
        return {key: value for key, value in vars(namespace).items() if value is not unset}

    def file(self, path: Path) -> dict[str, Any]:
        """Each value is checked and converted as its flag would be. YAML reads 1e-4 as text, for one."""
        values = read_yaml(path)
        for key, value in values.items():
            if key not in self.fields:
                raise _unknown(key, f"{path}: ", self.fields)
            if value is False and key.endswith("_strategy"):
                values[key] = "no"  # which YAML reads as a boolean
            elif not isinstance(value, dict | list | None):
                try:
                    values[key] = self.flags([f"--{key}={value}"])[key]
                except InputError as error:
                    raise InputError(f"{path}: {error}") from None
        return values

    def instances(self, values: dict[str, Any]) -> list[Any]:
        try:
            return list(self.parse_dict(values))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"The settings do not fit together: {error}") from None
