"""A fold of the training split, and how a fine-tuned run is trained again without it."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import yaml

from made_core.errors import InputError
from made_core.files import write_text
from made_core.progress import log
from made_core.user_code import UserCode, names_code
from made_dataset.storage.release import Release
from made_runs.run import Run
from made_runs.run_files import INFO
from made_runs.task import NAME as TASK

from ..models import LoadOptions
from ..options.arguments import INCIDENTAL
from ..options.parser import fine_tuning_parser

SCRIPTS = {"discriminative": "made_training.disc_ft", "generative": "made_training.gen_ft"}
_OWN_TEACHER = ("teacher", "teacher_weight", "teacher_folds")  # the settings of a teacher that was taught itself


@dataclass(frozen=True)
class Fold:
    """One of `count` stretches of the training reports, which are in order of date. The first has the number 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
        if not (found and 1 <= int(found[1]) <= int(found[2]) > 1):
            raise InputError(f"held_out_fold is {text!r}. Give a fold and the number of folds, such as 2/5.")
        return cls(int(found[1]), int(found[2]))

    @property
    def name(self) -> str:
        return f"fold-{self.number}-of-{self.count}"

    def mask(self, n_reports: int) -> np.ndarray:
        """Returns, for each training report, whether it is in this fold."""
        return np.arange(n_reports) * self.count // n_reports == self.number - 1


@dataclass(frozen=True)
class Workplace:
    """What is needed to give a teacher's scores for a release.

    Attributes:
        root: Has a folder for each teacher, with its scores, its paid answers and its retrained models.
        options: What the user's command allows.
    """

    release: Release
    root: Path
    options: LoadOptions

    def folder_of(self, run: Run) -> Path:
        return self.root / run.identity[:16]


def require_retrainable(run: Run, trust_code: bool) -> None:
    """Raises `InputError` unless the run's settings train it again, and without a fold it would not know that fold."""
    metadata = run.metadata
    if Path(metadata.model, TASK).exists():
        raise InputError(
            f"{run.folder} started from {metadata.model}, which may have learned from the training reports, so it "
            "cannot score them out of fold. Choose a teacher that started from a pretrained model."
        )
    code = {key: str(metadata.settings[key]) for key in ("loss", "model_class") if metadata.settings.get(key)}
    code = {key: metadata.local_paths.get(key, name) for key, name in code.items() if names_code(name)}
    kernel = str(metadata.settings.get("attn_implementation"))
    named = [*code.values(), *([kernel] if "/" in kernel else [])]
    if named and not trust_code:
        raise InputError(
            f"Training {run.folder} again without each fold runs the code of {' and '.join(named)}. If you trust it, "
            "add --trust_code."
        )
    for key, address in code.items():
        if UserCode.read(address, "the teacher's run").sha256 != metadata.settings.get(f"{key}_sha256"):
            raise InputError(f"{address} has changed since {run.folder} was trained with it. Restore that file.")


def _recipe(run: Run, fold: Fold, workplace: Workplace) -> dict[str, object]:
    """Returns the settings that trained the run, with the fold held out."""
    metadata = run.metadata
    flags = fine_tuning_parser(metadata.kind).fields
    recipe = {
        key: metadata.local_paths.get(key, value)
        for key, value in metadata.settings.items()
        if key in flags and (key in _OWN_TEACHER or not key.startswith(INCIDENTAL))
    }
    if "teacher" in recipe:
        recipe |= {"teacher_dir": str(workplace.root.resolve()), "trust_code": workplace.options.trust_code}
    if metadata.model_commit:
        recipe["model_revision"] = metadata.model_commit
    return recipe | {
        "model_name_or_path": metadata.model,
        "seed": metadata.seed,
        "dataset": workplace.release.address,
        "release": workplace.release.name,
        "held_out_fold": f"{fold.number}/{fold.count}",
        "output_dir": str((workplace.folder_of(run) / fold.name).resolve()),
    }


def _is_finished(folder: Path) -> bool:
    return (folder / INFO).is_file() and Run(folder).metadata.finished


def trained_without(run: Run, fold: Fold, workplace: Workplace) -> Run:
    """Returns a run that was trained as `run` was, but without the fold. It is trained if need be."""
    folder = workplace.folder_of(run)
    out = folder / fold.name
    if _is_finished(out):
        return Run(out)
    for number in range(1, fold.count + 1):  # all of them, for a user who launches them by hand
        other = Fold(number, fold.count)
        write_text(folder / f"{other.name}.yaml", yaml.safe_dump(_recipe(run, other, workplace)))
    script = SCRIPTS[run.metadata.kind]
    recipe = folder / f"{fold.name}.yaml"
    log.info(f"Training the teacher without fold {fold.number} of {fold.count}, into {out}.")
    # In a process of its own, since Accelerate keeps one setup for each. Its table of scores is of no use here.
    subprocess.run([sys.executable, "-m", script, "--config", str(recipe)], stdout=subprocess.DEVNULL, check=False)
    if not _is_finished(out):
        raise InputError(
            f"The teacher could not be trained without fold {fold.number}, as the message above says. Launch each "
            f"recipe in {folder} yourself, such as: accelerate launch -m {script} --config {recipe}. Then run this "
            "command again."
        )
    return Run(out)
