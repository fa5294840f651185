"""Reads the flags of several dataclasses at once, those of Transformers and TRL among them."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool
from trl import ModelConfig, SFTConfig

from made_core.errors import InputError

from .arguments import DiscArguments, GenArguments
from .plain_parser import USAGE, SettingsParser


class Parser(SettingsParser, HfArgumentParser):
    def __init__(self, classes: Sequence[type], description: str | None = None) -> None:
        HfArgumentParser.__init__(self, classes, allow_abbrev=False, usage=USAGE, description=description)
        self.add_config(classes)
        # A switch whose default is None, such as TRL's --bf16, would otherwise need `true` after it.
        for action in self._actions:
            if action.type is string_to_bool and action.nargs is None:
                action.nargs = "?"
                action.const = True

    def instances(self, values: Mapping[str, object]) -> list[Any]:
        """Returns an instance of each dataclass, from these values."""
        try:
            return list(self.parse_dict(values))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"The settings do not fit together: {error}") from None


@cache
def fine_tuning_parser(paradigm: str) -> Parser:
    """Returns the parser of disc_ft.py or gen_ft.py: the script's own arguments, the model's, and the trainer's."""
    description = sys.modules["__main__"].__doc__
    if paradigm == "generative":
        return Parser([GenArguments, ModelConfig, SFTConfig], description)
    return Parser([DiscArguments, ModelConfig, TrainingArguments], description)
