"""The uncertainty signals. Each is a function of one `SignalInput` and a row of `SIGNALS`, whatever the paradigm."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import NamedTuple, Self, SupportsFloat

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.user_code import UserCode, names_code
from made_uq_metric import signals as formulas

from .generations import Generation
from .predictions import Prediction, Predictions, Signal

PAPERS = "entropy"  # the paper's signal for a classifier, and its best for a generative model
VERBALIZED = "verbalized"
P_TRUE = "p_true"
MUTUAL_INFORMATION = "mutual_information"
DISAGREEMENT = "disagreement"
INFORMATION = (PAPERS, "mean_logprob", "max_logprob", "perplexity", "improbability")  # of the answer's own tokens
# Hundreds of tiny scores add up to more than they tell, so the expected Jaccard ranks reports better without them.
PLAUSIBLE = 0.1


class SignalInput(Generation, kw_only=True, dict=True, gc=True):
    """All that a model said about one report, which is what a signal's function gets.

    It has every field of a `Generation`. For a classifier, only `idx` and `predictions` of those are filled.

    Attributes:
        labels: The release's labels.
        score_array: A score for each of `labels`, which is NaN where the model gave none. `scores` has them by code.
        signals: The report's other signals, by name.
    """

    labels: Sequence[str] = ()
    score_array: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0))
    signals: dict[str, Signal] = msgspec.field(default_factory=dict)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The score of every label that has one, by code."""
        pairs = zip(self.labels, self.score_array.tolist(), strict=True)
        return {code: score for code, score in pairs if not math.isnan(score)}

    @cached_property
    def is_predicted(self) -> np.ndarray:
        """For each of `labels`, whether it is predicted."""
        predicted = set(self.predictions)
        return np.fromiter(map(predicted.__contains__, self.labels), bool, len(self.labels))

    def signal(self, of_report: SupportsFloat, of_labels: np.ndarray) -> Signal:
        """Makes a signal from the report's value and a value for each of `labels`, of which it keeps the predicted."""
        columns = np.flatnonzero(self.is_predicted).tolist()
        return Signal(float(of_report), {self.labels[column]: float(of_labels[column]) for column in columns})


def of_labels(values: Mapping[str, float]) -> Signal:
    """Makes a signal from a value for each predicted label. The report's value is their mean."""
    return Signal(fmean(values.values()) if values else None, dict(values))


def _of_report(output: SignalInput, value: float) -> Signal:
    """Makes a signal that does not tell a report's labels apart, so that each gets the report's value."""
    return Signal(value, dict.fromkeys(output.predictions, value))


def _entropy(output: SignalInput) -> Signal | None:
    if output.alternatives:
        return of_labels({code: formulas.entropy(output.label_alternatives(code)) for code in output.spans})
    if not output.labels:
        return None
    entropies = formulas.binary_entropy(output.score_array)
    return output.signal(entropies.sum(), entropies)


def _mean_doubt(output: SignalInput) -> Signal:
    [doubt] = formulas.mean_doubt(output.score_array[None], output.is_predicted[None])
    return output.signal(doubt, 1 - output.score_array)


def _expected_jaccard(output: SignalInput) -> Signal:
    [expected] = formulas.expected_jaccard(output.score_array[None], output.is_predicted[None], PLAUSIBLE)
    return output.signal(1 - expected, 1 - output.score_array)


def _margin(output: SignalInput) -> Signal:
    [margin] = formulas.margin(output.score_array[None], output.is_predicted[None])
    best_rejected = output.score_array.max(where=~output.is_predicted, initial=0)
    return output.signal(1 - margin, 1 - output.score_array + best_rejected)


def _of_tokens(formula: Callable[[Sequence[float]], float], output: SignalInput) -> Signal | None:
    if not output.logprobs:
        return None
    return of_labels({code: formula(output.label_logprobs(code)) for code in output.spans})


def _consistency(output: SignalInput) -> Signal | None:
    samples = output.samples
    if len(samples) < 2:
        return None
    # The paper's signal is one number a report. For a label, ours is the share of samples that lack it.
    lacking = {code: fmean(code not in sample for sample in samples) for code in output.predictions}
    return Signal(formulas.consistency(samples), lacking)


def _times_consistency(name: str, output: SignalInput) -> Signal | None:
    if name not in output.signals or "consistency" not in output.signals:
        return None
    factor = output.signals["consistency"].report or 0
    return of_labels({code: value * factor for code, value in output.signals[name].labels.items()})


def _of_samples(formula: Callable[[list[list[float]]], float], output: SignalInput) -> Signal | None:
    scored = [logprobs for logprobs in output.sample_logprobs if logprobs]
    return _of_report(output, formula(scored)) if scored else None


def _semantic_entropy(output: SignalInput) -> Signal | None:
    scored = [number for number, logprobs in enumerate(output.sample_logprobs) if logprobs]
    if len(scored) < 2:
        return None
    samples = [output.samples[number] for number in scored]
    weights = formulas.sample_weights([output.sample_logprobs[number] for number in scored])
    lacking = {
        code: math.fsum(weight for sample, weight in zip(samples, weights, strict=True) if code not in sample)
        for code in output.predictions
    }
    return Signal(formulas.semantic_entropy(samples, weights), lacking)


def _verbalized(output: SignalInput) -> Signal | None:
    return of_labels({code: 1 - stated for code, stated in output.verbalized.items()}) if output.verbalized else None


def _p_true(output: SignalInput) -> Signal | None:
    return of_labels({code: 1 - chance for code, chance in output.p_true.items()}) if output.p_true else None


def _reasoning_length(output: SignalInput) -> Signal | None:
    return None if output.reasoning_tokens is None else _of_report(output, float(output.reasoning_tokens))


class SignalRow(NamedTuple):
    """A built-in signal. In each, a larger value means less sure."""

    # What it is computed from: "scores" for every label, a generation's "text", or "both". A signal of "several" models
    # or passes is computed where they are at hand, since a run does not store them.
    source: str
    compute: Callable[[SignalInput], Signal | None] | None
    meaning: str  # a sentence for a reader who does not know the signal


SIGNALS = {
    PAPERS: SignalRow(
        "both", _entropy, "How widely the model spreads its probability, over the labels or over a code's tokens."
    ),
    "mean_doubt": SignalRow("scores", _mean_doubt, "One minus the mean score of the predicted labels."),
    "expected_jaccard": SignalRow(
        "scores", _expected_jaccard, "One minus the Jaccard that the scores themselves lead one to expect."
    ),
    "margin": SignalRow("scores", _margin, "How near the weakest predicted label is to the strongest rejected one."),
    "mean_logprob": SignalRow(
        "text",
        partial(_of_tokens, formulas.mean_logprob),
        "How improbable the tokens of the written codes are, on average.",
    ),
    "max_logprob": SignalRow(
        "text",
        partial(_of_tokens, formulas.max_logprob),
        "How improbable the least likely token of each written code is.",
    ),
    "perplexity": SignalRow(
        "text", partial(_of_tokens, formulas.perplexity), "The perplexity of each written code's tokens."
    ),
    "improbability": SignalRow(
        "text", partial(_of_tokens, formulas.improbability), "One minus the probability of each written code."
    ),
    "consistency": SignalRow("text", _consistency, "How much several sampled answers differ."),
    **{
        f"{name}_x_consistency": SignalRow(
            "text", partial(_times_consistency, name), f"The product of {name} and consistency."
        )
        for name in INFORMATION
    },
    VERBALIZED: SignalRow("text", _verbalized, "One minus the confidence that the model wrote in its answer."),
    "sequence_entropy": SignalRow(
        "text", partial(_of_samples, formulas.sequence_entropy), "How improbable whole sampled answers are, on average."
    ),
    "normalized_sequence_entropy": SignalRow(
        "text",
        partial(_of_samples, formulas.normalized_sequence_entropy),
        "How improbable a token of the sampled answers is, on average.",
    ),
    "semantic_entropy": SignalRow(
        "text", _semantic_entropy, "How evenly the sampled answers' likelihood is spread over different label sets."
    ),
    P_TRUE: SignalRow("text", _p_true, "One minus the chance that the model, asked again, calls a code right."),
    "reasoning_length": SignalRow("text", _reasoning_length, "How many tokens the model reasoned before it answered."),
    MUTUAL_INFORMATION: SignalRow(
        "several", None, "How far the scores differ between passes with dropout, or between an ensemble's members."
    ),
    DISAGREEMENT: SignalRow("several", None, "How much the label sets of an ensemble's members differ."),
}
CLASSIFIER_NAMES = tuple(name for name, row in SIGNALS.items() if row.source in ("scores", "both"))
NAMES = tuple(name for name, row in SIGNALS.items() if row.source in ("text", "both"))  # a generative model's


def meaning_of(name: str) -> str:
    """Returns a sentence on a saved signal, for a reader who does not know it."""
    return SIGNALS[name].meaning if name in SIGNALS else "A signal that the run's author defined."


def _computed(output: SignalInput, source: str) -> dict[str, Signal]:
    """Returns the signals that follow from `source`. Each function sees those of the rows above its own."""
    for name, row in SIGNALS.items():
        if row.compute and row.source in (source, "both") and (signal := row.compute(output)):
            output.signals[name] = signal
    return output.signals


def signals_of_scores(row: Prediction, labels: Sequence[str], scores: np.ndarray) -> dict[str, Signal]:
    """Returns, by name, the signals that follow from a report's predicted labels and a score for each of `labels`."""
    return _computed(SignalInput(row.idx, "", row.predictions, labels=labels, score_array=scores), "scores")


def signals_of(generation: Generation) -> dict[str, Signal]:
    """Returns, by name, the signals that follow from what was saved of a generation. The others are absent."""
    return _computed(SignalInput(*msgspec.structs.astuple(generation)), "text")


def require_classifier_signal(name: str, names: Sequence[str] = CLASSIFIER_NAMES) -> None:
    """Refuses a name that is neither "auto" nor one of `names`."""
    if name not in ("auto", *names):
        raise InputError(f"This classifier has no signal {name!r}. Give auto, or one of: {', '.join(names)}.")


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
        scores = {code: formulas.label_score([-value]) for code, value in saved["mean_logprob"].labels.items()}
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


def is_own_signal(name: str) -> bool:
    """Whether `name` has the form `file.py:function`."""
    return names_code(name)


def _as_signal(value: Signal | Mapping[str, float] | SupportsFloat | None) -> Signal:
    if isinstance(value, Mapping):
        signal = of_labels({str(code): float(number) for code, number in value.items()})
    elif isinstance(value, Signal):
        signal = value
    else:
        signal = Signal(None if value is None else float(value))
    if not all(math.isfinite(number) for number in (signal.report or 0, *signal.labels.values())):
        raise ValueError("it returned NaN or infinity")
    return signal


@dataclass(frozen=True)
class OwnSignal:
    """A researcher's function of a `SignalInput`. It returns a number, a dict of code to number, a `Signal` or None."""

    name: str  # under which rows save it
    code: UserCode

    @classmethod
    def read(cls, address: str) -> Self:
        """Reads the file of `file.py:function`, and runs nothing."""
        return cls(address, UserCode.read(address, "--signal"))

    def added_to(
        self, rows: Sequence[Prediction], labels: Sequence[str], scores: np.ndarray, generations: Iterable[Generation]
    ) -> list[Prediction]:
        """Runs the file, and returns the rows with this signal. `scores` is reports by labels, with NaN for none."""
        function = self.code.load()
        by_key = {generation.idx: generation for generation in generations}
        changed = []
        for row, of_row in zip(rows, scores, strict=True):
            generation = by_key.get(row.idx) or Generation(row.idx, "", row.predictions)
            saved = row.signals or {}
            output = SignalInput(
                *msgspec.structs.astuple(generation), labels=labels, score_array=of_row.astype(float), signals=saved
            )
            output.predictions = list(row.predictions)  # after `made decide`, they are not the written ones
            try:
                signal = _as_signal(function(output))
            except Exception as error:
                raise InputError(
                    f"{self.name} fails on report {row.idx} ({self.code.describe(error)}). It must return a finite "
                    "number, a dict of code to number, or None."
                ) from None
            changed.append(msgspec.structs.replace(row, signals=saved | {self.name: signal}))
        return changed


def add_own_signal(predictions: Predictions, address: str, generations: Iterable[Generation] = ()) -> None:
    """Gives every row the signal `file.py:function`, under that name. Running the file is what the user asked for."""
    signal = OwnSignal.read(address)
    predictions.rows = signal.added_to(predictions.rows, predictions.labels, predictions.scores.matrix, generations)
