"""What a build can be told. The keys of a YAML config are the flags of `made build`, with underscores."""

import re
from datetime import date
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.stored import read_yaml

Count = Annotated[int, msgspec.Meta(ge=1)]

PAPER_DATES = {
    "train_from": date(2015, 1, 1),
    "validation_from": date(2024, 1, 1),
    "test_from": date(2024, 7, 1),
    "test_until": date(2025, 6, 30),
}
SIZE_KEYS = {"train": "train_size", "validation": "validation_size", "test_full": "test_full_size"}
SHIPPED_CONFIGS = Path(__file__).parents[1] / "configs"


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


class BuildSettings(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """How a build splits and thins the reports. Each field is a flag of `made build`.

    A date left out is the paper's or, with `split="auto"`, comes from the input. All dates are inclusive.

    Attributes:
        train_from: The first day of train.
        validation_from: The first day of validation.
        test_from: The first day of test.
        test_until: The last day of test.
        split: "auto" chooses the dates so that the splits have 70, 15 and 15% of the reports.
        min_label_count: Training reports that a label needs.
        drop_partly_mapped: Leave out reports that have a term without a code.
        downsample: Thin a split that is over its size.
        train_size: Reports in train.
        validation_size: Reports in validation.
        test_full_size: Reports in `test_full`.
        label_floor: Reports that downsampling leaves each label.
        embedder: "hashing", or a sentence-transformers model to cluster with.
        near_duplicates: Mark close copies of training reports.
        test_size: Reports in the scored subset of `test_full`.
        seed: For downsampling and that subset.
    """

    train_from: date | None = None
    validation_from: date | None = None
    test_from: date | None = None
    test_until: date | None = None
    split: Literal["dates", "auto"] = "dates"
    min_label_count: Count = 1
    drop_partly_mapped: bool = False
    downsample: bool = True
    train_size: Count = 298_825
    validation_size: Count = 71_271
    test_full_size: Count = 118_177
    label_floor: Annotated[int, msgspec.Meta(ge=0)] = 20
    embedder: str = "hashing"
    near_duplicates: bool = True
    test_size: Count = 10_288
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0

    def size(self, split: str) -> int:
        return getattr(self, SIZE_KEYS[split])

    def dates(self) -> dict[str, date]:
        """Those that are known before the input is read."""
        given = {key: value for key in PAPER_DATES if (value := getattr(self, key))}
        dates = given if self.split == "auto" else PAPER_DATES | given
        require_order(dates, given)
        return dates


def require_order(dates: dict[str, date], given: dict[str, date]) -> None:
    for early, late in combinations([key for key in PAPER_DATES if key in dates], 2):
        one_day_will_do = (early, late) == ("test_from", "test_until")
        if dates[early] > dates[late] or (dates[early] == dates[late] and not one_day_will_do):
            first, second = (f"{flag(k)} {dates[k]}{'' if k in given else ' (its default)'}" for k in (early, late))
            raise InputError(f"The dates are out of order: {first} must come before {second}. Change one of them.")


def require_release_name(name: str) -> str:
    # `datasets` gives the name "default" a meaning of its own.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name == "default":
        raise InputError(f"{name!r} cannot name a release. Use up to 64 letters, digits and . _ -, such as 2025q2.")
    return name


def read_config(config: StrPath) -> dict[str, object]:
    """The keys of a YAML file, or of a shipped config."""
    shipped = {path.stem: path for path in SHIPPED_CONFIGS.glob("*.yaml")}
    path = Path(config) if Path(config).is_file() else shipped.get(str(config))
    if path is None:
        raise InputError(f"There is no config {config}. Give a YAML file, or one of: {', '.join(sorted(shipped))}.")
    return read_yaml(path)


def make_settings(config: StrPath | None = None, **given: str | int | date | None) -> BuildSettings:
    """The config's settings, overridden by those given that are not None."""
    values = (read_config(config) if config else {}) | {key: value for key, value in given.items() if value is not None}
    for key, value in values.items():
        place = flag(key) if given.get(key) is not None else f"{config}: {key}"
        if key not in BuildSettings.__struct_fields__:
            raise InputError(f"{place} is no setting. The settings are: {', '.join(BuildSettings.__struct_fields__)}.")
        try:
            msgspec.convert({key: value}, BuildSettings)
        except msgspec.ValidationError as error:
            cause = "Write a date as 2025-04-30" if key in PAPER_DATES else str(error).split(" - at ")[0]
            raise InputError(f"{place} cannot be {value!r}. {cause}.") from None
    return msgspec.convert(values, BuildSettings)
