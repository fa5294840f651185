"""Imports go one way, as docs/development.md shows. An import inside a function or for type checking counts too."""

import ast
import graphlib
import sys
from collections import defaultdict
from functools import cache

import pytest

from tests.helpers import ROOT

BELOW_RUNS = {"made_core", "made_dataset", "made_metric", "made_uq_metric"}
MAY_IMPORT = {
    "made_core": set(),
    "made_dataset": {"made_core"},
    "made_metric": set(),
    "made_uq_metric": {"made_metric"},
    "made_runs": BELOW_RUNS,
    "training": {*BELOW_RUNS, "made_runs", "made_training"},
    "made_cli": {*BELOW_RUNS, "made_runs", "made_training"},
    "made_uq": {"made_uq_metric"},
}
PYTORCH = {"torch", "transformers", "accelerate", "peft", "trl"}


def dotted(path):
    """The parts of a file's or a folder's name, as it is imported."""
    first, *rest = path.relative_to(ROOT).with_suffix("").parts
    return ("made_training" if first == "training" else first, *rest)


@cache
def modules():
    return {dotted(path): path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")}


def module_of(name):
    """The module in which an imported name lies. A package's is its `__init__`."""
    for candidate in (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__")):
        if candidate in modules():
            return candidate
    return name


@cache
def imported(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = dotted(path)[: -node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            found.update((*package, *module, alias.name) for alias in node.names)
    return {module_of(name) for name in found}


def imports_of(folder):
    return {name for path in (ROOT / folder).rglob("*.py") for name in imported(path)}


def packages_of(folder):
    return {name[0] for name in imports_of(folder)}


def folders():
    return sorted(path.parent for name, path in modules().items() if name[-1] == "__init__")


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(folder):
    ours = {name for name in packages_of(folder) if name.startswith(("made", "training", "tests", "benchmarks"))}
    assert ours <= MAY_IMPORT[folder] | {folder}


@pytest.mark.parametrize("folder", folders(), ids=lambda folder: ".".join(dotted(folder)))
def test_the_folders_and_modules_within_a_folder_import_one_way(folder):
    package = dotted(folder)
    depth = len(package)
    needs = defaultdict(set)
    for path in folder.rglob("*.py"):
        member = dotted(path)[depth]
        needs[member] |= {name[depth] for name in imported(path) if name[:depth] == package} - {member}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"These import each other: {' -> '.join(reversed(error.args[1]))}")


@pytest.mark.parametrize("folder", ["made_dataset", "made_runs", "made_cli", "training/cpu", "training/text"])
def test_building_scoring_and_the_cpu_model_do_not_import_pytorch(folder):
    assert not packages_of(folder) & PYTORCH


@pytest.mark.parametrize("folder", ["made_metric", "made_uq_metric"])
def test_the_metrics_need_only_numpy_and_scipy_beside_evaluate(folder):
    others = packages_of(folder) - sys.stdlib_module_names - {"made_metric", folder}
    assert others <= {"numpy", "scipy", "evaluate", "datasets", "huggingface_hub"}  # `evaluate` needs the last two


def test_the_uncertainty_metrics_take_only_the_handling_of_input():
    taken = {name[1] for name in imports_of("made_uq_metric") if name[0] == "made_metric"}
    assert taken <= {"inputs", "batches"}


def test_every_package_is_under_a_rule():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} <= set(MAY_IMPORT)


def test_every_folder_is_in_the_wheel():
    listed = set((ROOT / "setup.cfg").read_text(encoding="utf-8").split())
    assert {".".join(dotted(folder)) for folder in folders()} <= listed
