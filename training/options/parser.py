"""Reads a script's settings: the paradigm's defaults, then a recipe, then the flags."""

from collections.abc import Sequence
from typing import Any

from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from made_core.errors import InputError

from .plain_parser import USAGE, SettingsParser
from .recipe_files import RECIPES, find_recipe, shipped

__all__ = ["RECIPES", "Parser", "find_recipe", "shipped"]


class Parser(SettingsParser, HfArgumentParser):
    """Parses the flags of several dataclasses, those of Transformers and TRL among them."""

    def __init__(self, classes: Sequence[type], **options: Any) -> None:
        HfArgumentParser.__init__(self, classes, allow_abbrev=False, usage=USAGE, **options)
        self.add_config(classes)
        # A switch whose default is None, such as TRL's --bf16, would otherwise need `true` after it.
        for action in self._actions:
            if action.type is string_to_bool and action.nargs is None:
                action.nargs = "?"
                action.const = True

    def instances(self, values: dict[str, Any]) -> list[Any]:
        """Returns an instance of each dataclass, from these values."""
        try:
            return list(self.parse_dict(values))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"The settings do not fit together: {error}") from None
