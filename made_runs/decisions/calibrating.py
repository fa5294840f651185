"""Writes a calibrated copy of a run. It is fitted on validation, and changes no prediction."""

from collections.abc import Sequence

from made_core.errors import InputError
from made_core.files import StrPath

from ..run import Run
from ..signals import OwnSignal, is_own_signal
from .calibrator import Calibrator
from .steps import CALIBRATION, write_with_step

FOLDS = 3


def _own_signals(addresses: Sequence[str]) -> list[OwnSignal]:
    """Reads the files. Each signal is named without its folder, which would be published with the run."""
    signals: dict[str, OwnSignal] = {}
    for address in addresses:
        if not is_own_signal(address):
            raise InputError(
                f"--signal is {address!r}. Calibration takes every saved signal anyway, so name only one of your own, "
                "as file.py:function."
            )
        code = OwnSignal.read(address).code
        if str(code) in signals:
            raise InputError(f"Two signals are called {code}. Name each once, or rename one of the files.")
        signals[str(code)] = OwnSignal(str(code), code)
    return list(signals.values())


def calibrate(source: StrPath, out: StrPath, *, signal: str | Sequence[str] = (), overwrite: bool = False) -> Run:
    """Writes a run in which every label has a probability, and a report's uncertainty is its expected error.

    Args:
        source: A run of any kind, with 20 or more validation reports.
        out: The new run's folder.
        signal: One or more signals of your own, each as `file.py:function`, to use beside the saved ones. The new run
            keeps a copy of each file, and codes new reports only with `trust_code`.
        overwrite: Replace another run there.

    Returns:
        The new run.

    Examples:
        >>> calibrate("runs/mine", "runs/mine-calibrated")
    """
    own_signals = _own_signals([signal] if isinstance(signal, str) else signal)
    run = Run(source)
    run.require_finished()
    if run.metadata.calibrated:
        raise InputError(f"{source} is calibrated already. Calibrate the run that it was made from.")
    return write_with_step(
        run,
        out,
        CALIBRATION,
        Calibrator.fit,
        {"calibrated": True},
        n_folds=FOLDS,
        overwrite=overwrite,
        own_signals=own_signals,
    )
