"""The uncertainty signals: those of a classifier's scores, those of a generation, and a researcher's own."""

import math
import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from made_core.errors import InputError
from made_uq_metric import signals

from .generations import Generation
from .predictions import Prediction, Signal

INFORMATION = ("entropy", *signals.FROM_LOGPROBS)
VERBALIZED = "verbalized"
NAMES = (*INFORMATION, "consistency", *(f"{name}_x_consistency" for name in INFORMATION), VERBALIZED)
PAPERS = "entropy"  # the paper's signal for a classifier
CLASSIFIER_NAMES = (PAPERS, "mean_doubt", "expected_jaccard", "margin")
# Hundreds of tiny scores add up to more than they tell, so the expected Jaccard ranks reports better without them.
PLAUSIBLE = 0.1
DISAGREEMENT = "disagreement"  # between the members of an ensemble


def require_classifier_signal(name: str) -> None:
    """Refuses a name that is neither "auto" nor one of `CLASSIFIER_NAMES`."""
    if name not in ("auto", *CLASSIFIER_NAMES):
        raise InputError(f"A classifier has no signal {name!r}. Give auto, or one of: {', '.join(CLASSIFIER_NAMES)}.")


def classifier_signals(labels: Sequence[str], scores: np.ndarray, predicted: np.ndarray) -> list[dict[str, Signal]]:
    """Computes each of `CLASSIFIER_NAMES` for some reports. In all of them, a larger value means less sure.

    Args:
        labels: The codes of the columns.
        scores: Reports by labels, from 0 to 1.
        predicted: Reports by labels, true where a label is in the report's set.

    Returns:
        For each report, its signals by name.
    """
    entropies = signals.binary_entropy(scores)
    doubts = 1 - scores
    best_rejected = np.where(predicted, 0, scores).max(axis=1, keepdims=True)
    # Each signal's values for the reports, and for their labels.
    values = {
        PAPERS: (entropies.sum(axis=1), entropies),
        "mean_doubt": (signals.mean_doubt(scores, predicted), doubts),
        "expected_jaccard": (1 - signals.expected_jaccard(scores, predicted, PLAUSIBLE), doubts),
        "margin": (1 - signals.margin(scores, predicted), doubts + best_rejected),
    }
    found = []
    for row, mask in enumerate(predicted):
        codes = [labels[column] for column in np.flatnonzero(mask).tolist()]
        by_name = {}
        for name, (of_reports, of_pairs) in values.items():
            by_name[name] = Signal(float(of_reports[row]), dict(zip(codes, of_pairs[row, mask].tolist(), strict=True)))
        found.append(by_name)
    return found


def of_labels(values: Mapping[str, float]) -> Signal:
    """Makes a signal from a value for each predicted label. The report's value is their mean."""
    return Signal(fmean(values.values()) if values else None, dict(values))


def signals_of(generation: Generation) -> dict[str, Signal]:
    """Returns, by name, the signals that follow from what was saved of a generation. The others are absent."""
    found = {}
    codes = generation.spans
    if generation.alternatives:
        found["entropy"] = of_labels({code: signals.entropy(generation.label_alternatives(code)) for code in codes})
    if generation.logprobs:
        for name, signal in signals.FROM_LOGPROBS.items():
            found[name] = of_labels({code: signal(generation.label_logprobs(code)) for code in codes})
    samples = generation.samples
    if len(samples) > 1:
        factor = signals.consistency(samples)
        combined = {
            f"{name}_x_consistency": of_labels({code: value * factor for code, value in signal.labels.items()})
            for name, signal in found.items()
        }
        # The paper's signal is one number a report. For a label, ours is the share of samples that lack it.
        lacking = {code: fmean(code not in sample for sample in samples) for code in generation.predictions}
        found |= {"consistency": Signal(factor, lacking), **combined}
    if generation.verbalized:
        found[VERBALIZED] = of_labels({code: 1 - stated for code, stated in generation.verbalized.items()})
    return found


def report_signal(row: Prediction, name: str) -> float | None:
    """Returns a saved signal's value for the report, or None where the row lacks it."""
    signal = (row.signals or {}).get(name)
    return signal.report if signal else None


def with_signal(row: Prediction, signal: Signal | None) -> Prediction:
    """Returns the row with `signal` as its uncertainty, of the report and of its labels."""
    signal = signal or Signal()
    return msgspec.structs.replace(row, uncertainties=signal.labels or None, uncertainty=signal.report)


def best_scores(row: Prediction) -> dict[str, float] | None:
    """Returns a row's scores whatever its signal is: its tokens' probabilities if it has any, or else what it states.

    Calibration and fusion are fitted on these, so that a split's signal does not change what they mean.
    """
    saved = row.signals or {}
    if "mean_logprob" in saved:
        scores = {code: signals.label_score([-value]) for code, value in saved["mean_logprob"].labels.items()}
    elif VERBALIZED in saved and not row.scores:
        scores = {code: 1 - doubt for code, doubt in saved[VERBALIZED].labels.items()}
    else:
        return row.scores
    return scores or None


def prediction_of(generation: Generation, signal: str = "entropy") -> Prediction:
    """Returns the generation's row, with every signal. The one that `signal` names is also its uncertainty.

    Scorers read scores as confidences, and fall back on them. So under `verbalized` they are the stated ones, and a
    row that lacks the named signal has none.
    """
    found = signals_of(generation)
    row = Prediction(generation.idx, generation.predictions, signals=found or None)
    if signal not in found:
        return row
    row.scores = generation.verbalized
    if signal != VERBALIZED:
        row.scores = best_scores(row) or None
    return with_signal(row, found[signal])


def _as_signal(value: Any) -> Signal:
    if isinstance(value, Mapping):
        signal = of_labels({str(code): float(number) for code, number in value.items()})
    elif isinstance(value, Signal):
        signal = value
    else:
        signal = Signal(None if value is None else float(value))
    if not all(math.isfinite(number) for number in (signal.report or 0, *signal.labels.values())):
        raise ValueError("it returned NaN or infinity")
    return signal


def load_signal(address: str) -> Callable[[Generation], Signal]:
    """Loads a researcher's own signal, by running its file.

    Args:
        address: `FILE.py:NAME` of a function that takes a `Generation`, and returns a number, a dict by code, or None.

    Returns:
        That function, with its result checked and made a `Signal`.
    """
    file, _, name = address.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"{file} does not exist. Give the signal as my_file.py:function.")
    try:
        function = runpy.run_path(file).get(name)
    except Exception as error:
        raise InputError(f"{file} fails when it is run: {error!r}. Mend it.") from None
    if not callable(function):
        raise InputError(f"{file} has no function {name!r}. Give the signal as my_file.py:function.")

    def signal(generation: Generation) -> Signal:
        try:
            return _as_signal(function(generation))
        except Exception as error:
            raise InputError(
                f"{address} fails on report {generation.idx}: {error!r}. It must return a finite number, a dict of "
                "code to number, or None."
            ) from None

    return signal
