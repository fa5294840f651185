"""Reads a grid's file into its cells: one run each, with the command that makes it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, digest_of
from made_core.stored import read_yaml

from ..options.recipe_files import CPU_MODELS, RECIPES, find_recipe, find_yaml
from .checking import check_baseline, check_script, check_sweep

GRIDS = RECIPES.with_name("grids")
HARDWARE = RECIPES.with_name("accelerate_configs")
SCRIPTS = {"discriminative": "disc_ft", "generative": "gen_ft", "prompting": "few_shot"}
_RESERVED_KEYS = {"seed", "dataset", "release", "output_dir", "out", "config", "overwrite", "dry_run", "predict"}
CANDIDATES = "candidates"  # the folder of a sweep's runs, within the grid's
_MAX_LABEL = 60  # characters

Flags = dict[str, object]  # by a flag's name, whatever the YAML file has. The script that takes it checks it.
Value = TypeVar("Value")
Seeds = Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1)]


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    paradigm: Literal["baseline", "discriminative", "generative", "prompting"]
    recipes: str | list[str] = []
    models: str | list[str] = []  # each in place of the recipe's own
    seeds: Seeds | None = None
    settings: Flags = {}
    hardware: str | None = None
    name: str = ""  # tells apart entries that differ only in their settings
    sweep: dict[str, Annotated[list[object], msgspec.Meta(min_length=1)]] = {}  # every combination is a candidate
    choose_by: str | None = None  # a metric on validation


class _File(msgspec.Struct, forbid_unknown_fields=True):
    runs: Annotated[list[_Entry], msgspec.Meta(min_length=1)]
    dataset: str = "made"
    release: str | None = None
    out: str | None = None
    seeds: Seeds = msgspec.field(default_factory=lambda: [0])
    max_eval_samples: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_validation_samples: Annotated[int, msgspec.Meta(ge=0)] | None = None


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    return [json.dumps(value) if isinstance(value, dict | bool) else str(value)]


def _argv(flags: Flags) -> list[str]:
    return [word for key, value in flags.items() if value is not None for word in (f"--{key}", *_words(value))]


@dataclass(frozen=True)
class Sweep:
    """Candidates of which one is chosen. It then goes by this name."""

    name: str
    metric: str


@dataclass
class Cell:
    """One run of a grid."""

    name: str  # the same for every seed
    paradigm: str
    seed: int
    recipe: str | None  # as --config takes it
    flags: Flags
    hardware: Path | None
    folder: Path
    sweep: Sweep | None = None  # of which it is a candidate
    swept: Flags = field(default_factory=dict)  # the flags that make it this candidate

    def settings(self) -> Flags:
        """Returns the recipe's settings, with the flags in place of those that they override."""
        recipe = read_yaml(find_recipe(self.paradigm, self.recipe)) if self.recipe else {}
        return recipe | self.flags

    def command(self, dataset: str, release: str | None, has_decisions: bool = False) -> list[str]:
        """Returns the words of the command that makes this run, on a release that `has_decisions` or not."""
        flags: Flags = {"config": self.recipe, **self.flags, "seed": self.seed, "dataset": dataset, "release": release}
        flags["out" if self.paradigm == "baseline" else "output_dir"] = self.folder
        words = _argv(flags)
        if self.paradigm == "baseline":
            return ["made", "baseline", *words, *(["--for", "benchmark"] if has_decisions else [])]
        launcher = ["python"] if self.paradigm == "prompting" else ["accelerate", "launch"]
        if self.hardware:
            launcher += ["--config_file", str(self.hardware)]
        return [*launcher, "-m", f"made_training.{SCRIPTS[self.paradigm]}", *words]


@dataclass
class Grid:
    """The runs to make, what they are made on, and where they go."""

    cells: list[Cell]
    dataset: str
    release: str | None
    out: Path


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _as_name(*parts: str | None) -> str:
    return re.sub(r"[^\w.-]+", "-", "-".join(filter(None, parts)))


def _label(swept: Flags) -> str:
    """Returns a candidate's part of a folder's name. A digest keeps apart those that would lose what differs."""
    text = "-".join(f"{key}-{value}" for key, value in swept.items())
    label = _as_name(text)[:_MAX_LABEL]
    return label if label == text else f"{label}-{digest_of(text)[:6]}"


def _flag_names(settings: Mapping[str, Value], where: str) -> dict[str, Value]:
    flags = {key.replace("-", "_"): value for key, value in settings.items()}
    if taken := _RESERVED_KEYS & set(flags):
        raise InputError(f"{min(taken)} is the grid's to set. Take it out of `{where}`.")
    return flags


def _cells(entry: _Entry, file: _File, beside: Path, out: Path) -> Iterator[Cell]:
    def located(name: str) -> str:
        """A file may lie beside the grid's."""
        return str(beside / name) if (beside / name).is_file() and beside != GRIDS else name

    settings = _flag_names(entry.settings, "settings")
    values = _flag_names(entry.sweep, "sweep")
    if entry.choose_by and not values:
        raise InputError("`choose_by` has nothing to choose from. Add a `sweep`, or leave it out.")
    if twice := set(settings) & set(values):
        raise InputError(f"{min(twice)} is in both `settings` and `sweep`. Keep one.")
    is_fine_tuned = entry.paradigm in ("discriminative", "generative")
    model_key = "model_name_or_path" if is_fine_tuned else "model"
    if model_key in values and entry.models:
        raise InputError(f"Both `models` and the sweep's {model_key} name the model. Keep one.")
    recipes = [located(name) for name in _listed(entry.recipes)]
    models = _listed(entry.models)
    if entry.paradigm == "baseline":
        models += recipes
        if not models and model_key not in values:
            models = [CPU_MODELS[0]]
        recipes = []
        if unknown := set(models) - set(CPU_MODELS):
            raise InputError(f"There is no CPU model {min(unknown)}. Give {' or '.join(CPU_MODELS)}.")
    if not recipes and not models and model_key not in values:
        raise InputError("Name its `recipes`, its `models`, or both.")
    if entry.hardware and not is_fine_tuned:
        raise InputError("`hardware` is for fine-tuning. Leave it out.")
    hardware = find_yaml("hardware config", located(entry.hardware), HARDWARE) if entry.hardware else None
    caps = {"max_eval_samples": file.max_eval_samples, "max_validation_samples": file.max_validation_samples}
    candidates = [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]
    seeds = entry.seeds or file.seeds
    for recipe, model, swept in product(recipes or [""], models or [""], candidates):
        flags: Flags = {key: value for key, value in {**caps, model_key: model or None}.items() if value is not None}
        flags |= settings | swept
        recipe_name = recipe and find_recipe(entry.paradigm, recipe).stem
        name = _as_name(entry.paradigm, recipe_name, model and Path(model).name, entry.name)
        sweep = Sweep(name, entry.choose_by or "macro_f1") if swept else None
        parent = out
        if sweep:
            name = f"{name}-{_label(swept)}"
            parent = out / CANDIDATES
        cells = [
            Cell(
                name, entry.paradigm, seed, recipe or None, flags, hardware, parent / f"{name}-seed{seed}", sweep, swept
            )
            for seed in seeds
        ]
        if sweep:
            check_sweep(sweep.metric, swept, cells[0].settings())
        if entry.paradigm == "baseline":
            check_baseline(flags, max(seeds))
        elif settings or swept or Path(recipe).is_file():  # the shipped recipes are tested, and parsing takes seconds
            check_script(entry.paradigm, _argv({"config": recipe or None, **flags}))
        yield from cells


def _require_distinct(cells: list[Cell], by_entry: list[set[str]], path: Path) -> None:
    """Refuses runs that would share a folder, and a sweep that would share its name with another entry."""
    name, count = Counter(cell.folder.name.casefold() for cell in cells).most_common(1)[0]
    sweeps = {cell.sweep.name.casefold() for cell in cells if cell.sweep}
    if count == 1 and sweeps:
        name, count = Counter(name for names in by_entry for name in names & sweeps).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{path} has {count} runs that would be called {name}. Give each entry its own `name`, and list no seed or "
            "value twice."
        )


def read_grid(
    grid: StrPath, *, dataset: str | None = None, release: str | None = None, out: StrPath | None = None
) -> Grid:
    """Reads a grid, and checks the settings of all its runs.

    Args:
        grid: A YAML file, or the name of a shipped grid.
        dataset: In place of the file's own.
        release: Likewise.
        out: Likewise.

    Returns:
        What `run_grid` and `commands` take.

    Examples:
        >>> run_grid(read_grid("my-grid.yaml", dataset="made"))
    """
    path = find_yaml("grid", str(grid), GRIDS)
    try:
        file = msgspec.convert(read_yaml(path), _File)
    except msgspec.ValidationError as error:
        grid_keys = ", ".join(_File.__struct_fields__)
        run_keys = ", ".join(_Entry.__struct_fields__)
        raise InputError(
            f"{path}: {error}. A grid has {grid_keys}; each of its runs has {run_keys}. The paradigms are baseline, "
            f"{', '.join(SCRIPTS)}."
        ) from None
    folder = Path(out or file.out or Path("runs", path.stem))
    cells: list[Cell] = []
    names_by_entry = []
    for number, entry in enumerate(file.runs, 1):
        try:
            of_entry = list(_cells(entry, file, path.parent, folder))
        except InputError as error:
            raise InputError(f"{path}, run {number}: {error}") from None
        cells += of_entry
        names_by_entry.append({(cell.sweep or cell).name.casefold() for cell in of_entry})
    _require_distinct(cells, names_by_entry, path)
    return Grid(cells, dataset or file.dataset, release or file.release, folder)
