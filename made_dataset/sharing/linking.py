"""Makes the README's lines work in any folder. They name the dataset, the metrics and the scripts by relative paths."""

import os
from importlib.util import find_spec
from pathlib import Path

from made_core.errors import InputError
from made_core.files import StrPath, write_text
from made_core.ownership import is_plain_file, remove_files
from made_core.progress import log

from ..storage.layout import CARD, listed_releases
from ..storage.release import load, releases
from ..storage.store import copy_dataset, release_files

_MARK = "# Written by `made link`.\n"

# `evaluate` needs a folder named like the package, and in the working directory that folder would hide the package.
_HAND_OVER = """\
# This folder is for `evaluate.load`. An import is handed on to the installed package of the same name.
import importlib.machinery
import importlib.util
import os
import sys

_path = [entry for entry in sys.path if not os.path.isfile(os.path.join(entry, __name__, "linked"))]
_specs = (
    finder.find_spec(__name__, _path if finder is importlib.machinery.PathFinder else None) for finder in sys.meta_path
)
_spec = next(filter(None, _specs), None)
if _spec is None:
    raise ModuleNotFoundError("MADE is not installed in this Python environment.", name=__name__)
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
"""

_FILES = {
    "made_metric/linked": "",
    "made_metric/__init__.py": _HAND_OVER,
    "made_metric/made_metric.py": "from made_metric.made_metric import MadeMetric\n",
    "made_uq/made_uq.py": "from made_uq_metric.made_uq_metric import MadeUQ\n",
}


_SCRIPTS = ("disc_ft", "gen_ft", "few_shot", "predict")
_RUN_INSTALLED = """\
import runpy

if __name__ == "__main__":
    runpy.run_module("made_training.{script}", run_name="__main__", alter_sys=True)
"""


def _is_users(path: Path) -> bool:
    """Whether writing `path` would replace a file that `made link` did not write, or go through a link."""
    if path.parent.is_symlink() or path.parent.is_file():
        return True
    is_ours = is_plain_file(path) and path.read_text(encoding="utf-8", errors="replace").startswith(_MARK)
    return os.path.lexists(path) and not is_ours


def _link_metrics(folder: Path) -> None:
    for path in (folder / name for name in _FILES):
        if _is_users(path):
            raise InputError(f"{path} exists, and `made link` did not write it. Move it away, or use another folder.")
    for name, content in _FILES.items():
        write_text(folder / name, _MARK + content)


def _link_scripts(training: Path) -> None:
    """Writes scripts that start the installed ones, and copies the launch files."""
    files = {training / f"{script}.py": _RUN_INSTALLED.format(script=script) for script in _SCRIPTS}
    installed = find_spec("made_training")  # not imported: it lies above this package
    assert installed and installed.origin
    for path in Path(installed.origin).parent.glob("accelerate_configs/*.yaml"):
        files[training / "accelerate_configs" / path.name] = path.read_text(encoding="utf-8")
    # `training` is a common name, and the dataset and the metrics are of use without the scripts.
    if taken := [path for path in files if _is_users(path)]:
        log.warning(
            f"{taken[0]} is not MADE's to write, so the scripts are not linked. Start them as modules here, such as: "
            "accelerate launch -m made_training.gen_ft"
        )
        return
    for path, content in files.items():
        write_text(path, _MARK + content)


def _link_dataset(dataset: Path, target: Path) -> None:
    if target.resolve() == dataset.resolve():
        return
    if target.is_symlink() and (listed_releases(target) or not target.exists()):
        target.unlink()
    elif (target / ".copy").exists():
        remove_files(target, [CARD, *release_files(releases(target))])
        if any(path.name != ".copy" for path in target.iterdir()):  # someone's own files, so it stays a copy
            copy_dataset(dataset, target)
            return
        (target / ".copy").unlink()
        target.rmdir()
    elif target.exists():
        raise InputError(f"{target} exists already, and is no link to a dataset. Move it away, or use another folder.")
    try:
        target.symlink_to(dataset.resolve(), target_is_directory=True)
    except (OSError, NotImplementedError):
        log.warning(f"Symbolic links are refused here, so {target} is a copy. Run `made link` again after a rebuild.")
        target.mkdir()
        (target / ".copy").touch()
        copy_dataset(dataset, target)


def link(dataset: StrPath | None = None, folder: StrPath = ".") -> Path | None:
    """Makes `made`, the two metrics and the scripts in `training/` resolve in `folder`.

    Args:
        dataset: The dataset that "made" is to name. By default the folder's own, or else the one in the checkout
            that MADE is installed from.
        folder: Where the names are to work.

    Returns:
        The dataset that "made" now names there, if there is one.
    """
    folder = Path(folder)
    target = folder / "made"
    in_checkout = Path(__file__).parents[2] / "made"
    if dataset is None:
        dataset = next((path for path in (target, in_checkout) if listed_releases(path)), None)
    if dataset is not None:
        dataset = load(dataset).dataset
        _link_dataset(dataset, target)
    is_checkout = (folder / "made_metric" / "accuracy.py").exists() and (folder / "made_uq" / "made_uq.py").exists()
    if not is_checkout:
        _link_metrics(folder)
        _link_scripts(folder / "training")
    return None if dataset is None else Path(dataset).resolve()
