"""Checks a script's arguments without a dataset, a model or the hardware that it will run on."""

from collections.abc import Sequence
from typing import Any

from ..options.arguments import DiscArguments, GenArguments
from ..options.parser import Parser, find_recipe
from ..options.plain_parser import PlainParser, SettingsParser
from ..prompting.arguments import PromptArguments


def check_arguments(paradigm: str, argv: Sequence[str]) -> None:
    """Raises `InputError` for an unknown flag, a value of the wrong type, or settings that exclude each other."""
    options: Any
    if paradigm == "prompting":
        options = PromptArguments
        parser: SettingsParser = PlainParser(options)
        flags = parser.flags(argv)
        recipe = flags.pop("config", None)
        values = (parser.file(find_recipe(paradigm, recipe)) if recipe else {}) | flags
    else:
        from transformers import TrainingArguments
        from trl import ModelConfig, SFTConfig

        from ..neural.train.job import read_settings

        is_generative = paradigm == "generative"
        options = GenArguments if is_generative else DiscArguments
        parser = Parser([options, ModelConfig, SFTConfig if is_generative else TrainingArguments])
        flags = parser.flags(argv)
        recipe = flags.pop("config", None)
        values = read_settings(paradigm, parser, flags, recipe)
    options(**{key: value for key, value in values.items() if key in options.__dataclass_fields__})
