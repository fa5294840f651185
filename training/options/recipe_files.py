"""Finds recipes and grids: a user's file, or one that is shipped."""

from pathlib import Path

from made_core.errors import InputError

RECIPES = Path(__file__).parents[1] / "recipes"
CPU_MODELS = ("stack", "linear")  # which need no recipe


def require_baseline_settings(model: str, embedder: str | None, seed: int) -> None:
    """Raises `InputError` unless a CPU model can be trained with these."""
    if model not in CPU_MODELS:
        raise InputError(f"There is no model {model!r}. Give --model {' or '.join(CPU_MODELS)}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed is {seed}. It must be from 0 to {2**32 - 1}.")
    if embedder and model != "stack":
        raise InputError("The linear model takes no embeddings. Leave out --embedder, or --model.")


def shipped(paradigm: str) -> dict[str, Path]:
    """Returns the paradigm's shipped recipes, by name."""
    return _named(RECIPES / paradigm)


def _named(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*.yaml")) if path.stem != "defaults"}


def find_yaml(kind: str, name: str, folder: Path) -> Path:
    """Returns the file `name`, or else the one of that name in `folder`. `kind` is what an error calls it."""
    if Path(name).is_file():
        return Path(name)
    if path := _named(folder).get(name.removeprefix(f"{folder.name}/").removesuffix(".yaml")):
        return path
    raise InputError(f"There is no {kind} {name}. Give a YAML file, or one of: {', '.join(_named(folder))}.")


def find_recipe(paradigm: str, name: str) -> Path:
    """Returns the path of a file, or of a shipped recipe as `ettin-1b` or `generative/ettin-1b`."""
    return find_yaml("recipe", name, RECIPES / paradigm)
