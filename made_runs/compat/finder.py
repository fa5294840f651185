"""Serves the old import paths in `moved`, so that no stub files fill the folders."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from .moved import MODULES, NAMES


def new_path(module: str) -> str | None:
    """Returns where a module has moved to, if it has."""
    package, _, name = module.rpartition(".")
    if module in MODULES or not package:
        return MODULES.get(module)
    new_package = new_path(package)
    return new_package and f"{new_package}.{name}"


class _MovedModule(ModuleType):
    """Stands for a module under its old name. What is read from it or set on it goes to the new place."""

    def _target(self) -> ModuleType:
        return import_module(new_path(self.__name__) or "")

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """Tools that patch a name look for it here. They delete one that they do not find, when they undo the patch."""
        return {name: getattr(self, name) for name in dir(self) if not name.startswith("__")} | super().__dict__

    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}.{name}" in NAMES:
            return pkgutil.resolve_name(NAMES[f"{self.__name__}.{name}"])
        if name == "__all__":
            return getattr(self._target(), name, [found for found in dir(self) if not found.startswith("_")])
        return getattr(self._target(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing sets a module's own attributes, and each of a package's modules on it.
        if name.startswith("__") or isinstance(value, _MovedModule):
            super().__setattr__(name, value)
        else:
            setattr(self._target(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._target(), name)

    def __dir__(self) -> list[str]:
        renamed = [name.rpartition(".")[2] for name in NAMES if name.rpartition(".")[0] == self.__name__]
        return sorted({*dir(self._target()), *renamed})


class _MovedModuleFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        moved_to = new_path(name)
        new_spec = find_spec(moved_to) if moved_to else None
        if new_spec is None:
            return None
        return ModuleSpec(name, self, is_package=new_spec.submodule_search_locations is not None)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        import_module(new_path(module.__name__) or "")


def install() -> None:
    if not any(isinstance(finder, _MovedModuleFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _MovedModuleFinder())


def moved_attribute(package: str, name: str) -> ModuleType:
    """For a package's `__getattr__`: `import made_runs` was enough to reach `made_runs.scoring`."""
    if f"{package}.{name}" not in MODULES:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return import_module(f"{package}.{name}")
