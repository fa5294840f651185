"""Reads settings from flags and YAML files, without Transformers."""

import argparse
import dataclasses
import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

from made_core.errors import InputError
from made_core.stored import read_yaml

USAGE = "%(prog)s [--config RECIPE] [--KEY VALUE ...]"


def _unknown(name: str, place: str, known: Iterable[str]) -> InputError:
    close = difflib.get_close_matches(name, list(known), 1)
    advice = f"Did you mean {close[0]}?" if close else "--help lists them."
    return InputError(f"{place}{name} is no setting. {advice}")


def _boolean(text: str) -> bool:
    """Takes the words that Transformers' parser takes."""
    if text.lower() in ("yes", "true", "t", "y", "1"):
        return True
    if text.lower() in ("no", "false", "f", "n", "0"):
        return False
    raise argparse.ArgumentTypeError(f"{text} is neither true nor false")


class SettingsParser(argparse.ArgumentParser):
    """Knows which values were given, and answers a mistake with one line and not the whole usage."""

    fields: dict[str, dataclasses.Field]

    def add_config(self, classes: Sequence[type]) -> None:
        """Adds `--config`, whose file may set the fields of these dataclasses."""
        self.add_argument("--config", metavar="RECIPE", help="A YAML file or a shipped recipe. Flags override it.")
        self.fields = {field.name: field for cls in classes for field in dataclasses.fields(cls) if field.init}

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. --help lists the settings.")

    def flags(self, argv: Sequence[str]) -> dict[str, Any]:
        """Returns only the values that `argv` gives."""
        unset = object()
        namespace = argparse.Namespace(**dict.fromkeys([*self.fields, "config"], unset))
        namespace, rest = self.parse_known_args(argv, namespace)
        if rest:
            raise _unknown(rest[0].partition("=")[0], "", (f"--{name}" for name in self.fields))
        return {key: value for key, value in vars(namespace).items() if value is not unset}

    def file(self, path: Path) -> dict[str, Any]:
        """Reads a YAML file. Each value is converted as its flag would be, since YAML takes 1e-4 for text."""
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


class PlainParser(SettingsParser):
    """Gives a dataclass of strings, numbers and booleans the flags that `Parser` would."""

    def __init__(self, arguments: type, description: str | None = None) -> None:
        super().__init__(
            allow_abbrev=False,
            usage=USAGE,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
            description=description,
        )
        self.add_config([arguments])
        for name, field in self.fields.items():
            spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
            value_type = (get_args(field.type) or [field.type])[0]  # of `int | None`, int
            reading: dict[str, Any] = {"type": value_type}
            if value_type is bool:
                reading = {"type": _boolean, "nargs": "?", "const": True}
            self.add_argument(*spellings, default=field.default, **reading, **field.metadata)
