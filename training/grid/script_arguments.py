"""Checks a script's arguments without a dataset, a model or the hardware that it will run on."""

from collections.abc import Sequence

from ..options.plain_parser import PlainParser
from ..options.recipe_files import find_recipe
from ..prompting.arguments import PromptArguments


def check_arguments(paradigm: str, argv: Sequence[str]) -> None:
    """Raises `InputError` for an unknown flag, a value of the wrong type, or settings that exclude each other."""
    if paradigm == "prompting":
        parser = PlainParser(PromptArguments)
        flags = parser.flags(argv)
        recipe = flags.pop("config", None)
        PromptArguments(**(parser.file(find_recipe(paradigm, recipe)) if recipe else {}) | flags)
    else:
        from ..neural.train.job import check_flags  # which imports PyTorch

        check_flags(paradigm, argv)
