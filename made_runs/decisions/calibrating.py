"""Writes a calibrated copy of a run. It is fitted on validation, and changes no prediction."""

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath

from ..model import Outputs
from ..run import Run
from ..task import Task
from .calibrator import Calibrator, Evidence
from .steps import load_step, write_with_step

STEP = "calibration"
NAME = f"{STEP}.json"
FOLDS = 3


def load_calibrator(run: Run) -> Calibrator:
    """Reads the calibrator of a calibrated run."""
    return load_step(run, STEP)


def _fit(outputs: Outputs, gold: np.ndarray, task: Task) -> Calibrator:
    return Calibrator.fit(Evidence.of(outputs), gold, task)


def calibrate(source: StrPath, out: StrPath, *, overwrite: bool = False) -> Run:
    """Writes a run in which every label has a probability, and a report's uncertainty is its expected error.

    Args:
        source: A run of any kind, with 20 or more validation reports.
        out: The new run's folder.
        overwrite: Replace another run there.

    Returns:
        The new run.

    Examples:
        >>> calibrate("runs/mine", "runs/mine-calibrated")
    """
    run = Run(source)
    run.require_finished()
    if run.metadata.calibrated:
        raise InputError(f"{source} is calibrated already. Calibrate the run that it was made from.")
    return write_with_step(run, out, STEP, _fit, {"calibrated": True}, n_folds=FOLDS, overwrite=overwrite)
