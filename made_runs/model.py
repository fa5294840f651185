"""The interface of a model: texts in, and for each the `Prediction` that its run would store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from made_core.errors import InputError
from made_dataset.report import as_model_input
from made_dataset.text.multi_hot import multi_hot
from made_uq_metric import LabelValues
from made_uq_metric.signals import binary_entropy

from .generations import Generation
from .predictions import Prediction, Predictions, Signal
from .signals import MUTUAL_INFORMATION, OwnSignal, best_scores, prediction_of, signals_of_scores, with_signal
from .task import Task
from .user_input import checked_rows, checked_scores

# Enough for any metric, and half the size of a double's digits.
DECIMALS = 7

Item = TypeVar("Item")


class Model(Protocol):
    """Anything that codes reports. `load_model` returns one, and `code_reports(model=)` takes your own."""

    def predict(self, texts: Sequence[str]) -> Sequence[Prediction]:
        """Returns a prediction for each text, in order."""
        ...


class Neighbour(msgspec.Struct):
    """A training report that is shown as evidence."""

    id: str
    similarity: float
    codes: list[str]
    text: str  # its beginning


class UnseenCodes(msgspec.Struct):
    """What a model says about codes outside its vocabulary. A coded sheet shows them; a run's predictions never do."""

    predictions: list[str]
    scores: dict[str, float]  # of those, and of other likely ones


def dense_scores(labels: Sequence[str], scores: np.ndarray) -> dict[str, float]:
    return dict(zip(labels, scores.astype(float).round(DECIMALS).tolist(), strict=True))


def _with_signals(row: Prediction, signals: dict[str, Signal]) -> Prediction:
    return msgspec.structs.replace(row, signals=(row.signals or {}) | signals)


@dataclass
class Outputs:
    """All that a model says about a batch of reports. Runs, coded sheets and `predict` are all made from this.

    Where every label has a score, the scores stay a matrix, since dicts of a thousand floats are slow and large. A row
    then has an `uncertainty` only if that is its expected error; without one it gets its saved `signal`, or else the
    paper's entropies.

    Attributes:
        labels: The release's labels.
        rows: A `Prediction` for each report.
        dense: Reports by labels, where every label has a score.
        generations: What a generative model wrote for each report.
        nearest: For each report, the training reports that are shown as evidence.
        failures: Why a report has no answer, by its key.
        unseen: For each report, what the model says about codes outside its vocabulary.
        signal: The saved signal that is the uncertainty of rows with dense scores.
    """

    labels: Sequence[str]
    rows: Sequence[Prediction]
    dense: np.ndarray | None = None
    generations: Sequence[Generation] | None = None
    nearest: Sequence[list[Neighbour]] | None = None
    failures: dict[int, str] = field(default_factory=dict)
    unseen: Sequence[UnseenCodes] | None = None
    signal: str | None = None

    @classmethod
    def of_scores(
        cls,
        labels: Sequence[str],
        keys: Sequence[int],
        scores: np.ndarray,
        chosen: np.ndarray,
        errors: np.ndarray | None = None,
    ) -> "Outputs":
        """From each label's score, whether it is predicted, and any expected error of each report."""
        codes = np.array(labels)
        uncertainties = [None] * len(keys) if errors is None else errors.tolist()
        rows = [
            Prediction(key, codes[mask].tolist(), uncertainty=uncertainty)
            for key, mask, uncertainty in zip(keys, chosen, uncertainties, strict=True)
        ]
        return cls(labels, rows, scores)

    @classmethod
    def of_classifier(cls, task: Task, keys: Sequence[int], scores: np.ndarray) -> "Outputs":
        """From each label's score, by the task's thresholds."""
        if task.thresholds is None:
            raise InputError("This run has no thresholds, since it was not made from scores. Predict rows instead.")
        return cls.of_scores(task.labels, keys, scores, scores >= np.array(task.thresholds))

    @classmethod
    def of_generations(cls, labels: Sequence[str], generations: Sequence[Generation], signal: str) -> "Outputs":
        """From what a model wrote, with `signal` as each row's uncertainty."""
        return cls(labels, [prediction_of(generation, signal) for generation in generations], generations=generations)

    @classmethod
    def concatenate(cls, parts: Sequence["Outputs"]) -> "Outputs":
        """Joins the rows and the scores of several batches that score every label."""
        rows = [row for part in parts for row in part.rows]
        return cls(parts[0].labels, rows, np.concatenate([part.score_matrix() for part in parts]))

    def samples(self) -> list[list[list[str]]]:
        """Returns, for each report, the codes of each sampled answer."""
        if self.generations is None:
            return [[]] * len(self.rows)
        return [generation.samples for generation in self.generations]

    def take(self, chosen: np.ndarray | slice) -> "Outputs":
        """Returns the outputs of some reports, given as a mask, as positions or as a slice."""
        positions = np.arange(len(self.rows))[chosen].tolist()

        def taken(values: Sequence[Item]) -> list[Item]:
            return [values[position] for position in positions]

        return replace(
            self,
            rows=taken(self.rows),
            dense=None if self.dense is None else self.dense[chosen],
            generations=self.generations and taken(self.generations),
            nearest=self.nearest and taken(self.nearest),
            unseen=self.unseen and taken(self.unseen),
        )

    def score_matrix(self) -> np.ndarray:
        """Returns reports by labels, with NaN where the model gave no score. It is the same under every signal."""
        if self.dense is not None:
            return self.dense
        rows = (msgspec.structs.replace(row, scores=best_scores(row)) for row in self.rows)
        return Predictions.of(rows, self.labels).scores.matrix

    def chosen(self) -> np.ndarray:
        """Returns reports by labels, true where a label is predicted."""
        return multi_hot((row.predictions for row in self.rows), self.labels).astype(bool).toarray()

    def with_classifier_signals(self, signal: str | None) -> "Outputs":
        """Adds the signals that follow from dense scores to each row, and makes `signal` its uncertainty."""
        if self.dense is None:
            return self
        rows = [
            _with_signals(row, signals_of_scores(row, self.labels, scores.astype(float).round(DECIMALS)))
            for row, scores in zip(self.rows, self.dense, strict=True)
        ]
        return replace(self, rows=rows, signal=signal)

    def with_mutual_information(self, information: np.ndarray) -> "Outputs":
        """Adds that signal, from its values as reports by labels. A report's value is the sum over all labels."""
        column_of = {label: column for column, label in enumerate(self.labels)}
        rows = []
        for row, values in zip(self.rows, information, strict=True):
            of_predicted = {code: float(values[column_of[code]]) for code in row.predictions}
            signal = Signal(float(values.sum(dtype=float)), of_predicted)
            rows.append(_with_signals(row, {MUTUAL_INFORMATION: signal}))
        return replace(self, rows=rows)

    def with_own_signals(self, signals: Sequence[OwnSignal]) -> "Outputs":
        """Adds a researcher's own signals to each row, which runs their code."""
        rows = self.rows
        for signal in signals:
            rows = signal.added_to(rows, self.labels, self.score_matrix(), self.generations or ())
        return replace(self, rows=rows)

    def _with_uncertainties(self, number: int, columns: dict[str, int]) -> Prediction:
        row = self.rows[number]
        assert self.dense is not None
        scores = self.dense[number].astype(float).round(DECIMALS)
        if row.uncertainty is not None:
            # A label's chance of being wrong, which is certain for a code outside the vocabulary.
            wrong = {code: 1 - scores[columns[code]].item() if code in columns else 1.0 for code in row.predictions}
            return msgspec.structs.replace(row, uncertainties=wrong)
        if self.signal and row.signals:
            return with_signal(row, row.signals[self.signal])
        entropies = binary_entropy(scores).tolist()
        of_predicted = {code: entropies[columns[code]] for code in row.predictions}
        return msgspec.structs.replace(row, uncertainties=of_predicted, uncertainty=sum(entropies))

    def for_scoring(self) -> Predictions:
        """Returns the rows with all their uncertainties, and their scores as one matrix."""
        if self.dense is None:
            return Predictions.of(self.rows, self.labels)
        columns = {label: column for column, label in enumerate(self.labels)}
        rows = [self._with_uncertainties(number, columns) for number in range(len(self.rows))]
        return Predictions(rows, LabelValues(self.dense, np.ones(len(rows), dtype=bool)), self.labels)

    def predictions(self) -> Iterator[Prediction]:
        """Yields the whole rows, as `test.jsonl` holds them."""
        if self.dense is None:
            yield from self.rows
            return
        for row, scores in zip(self.for_scoring().rows, self.dense, strict=True):
            yield msgspec.structs.replace(row, scores=dense_scores(self.labels, scores))


def text_key(text: str) -> int:
    """A key for a report that has none. Sampling is seeded by it, so a text gets the same answer in any file."""
    return xxh3_64_intdigest(text.encode()) >> 1


class BatchModel(ABC):
    """A `Model` that can also give its `Outputs`. A subclass implements only `outputs`."""

    description = "model of your own"  # completes "NAME, a ..." in a coded sheet
    gives_probabilities = False  # and its uncertainty is its expected error
    batch_size = 2_048  # so many reports are coded at a time, and a kill costs no more

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        """Codes texts that are in the template. `keys` become the rows' `idx`."""

    def predict(self, texts: Sequence[str], keys: Sequence[int] | None = None) -> list[Prediction]:
        """Codes reports.

        Args:
            texts: A release's `text`s. One that is not in the template is taken as a description.
            keys: Each row's `idx`. By default it is a hash of the text.

        Returns:
            A prediction for each text, as the run would have written it.

        Examples:
            >>> [row] = load_model("runs/baseline").predict(["the pump stopped, and the patient felt dizzy"])
            >>> row.predictions, row.scores, row.uncertainty
        """
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError("`texts` must be a list of strings, one for each report.")
        texts = [as_model_input(text) for text in texts]
        keys = [text_key(text) for text in texts] if keys is None else [int(key) for key in keys]
        if len(keys) != len(texts):
            raise InputError(f"There are {len(keys)} keys for {len(texts)} texts. Give one for each.")
        rows: list[Prediction] = []
        for start in range(0, len(texts), self.batch_size):
            batch = slice(start, start + self.batch_size)
            outputs = self.outputs(keys[batch], texts[batch])
            if outputs.failures:
                raise InputError(f"{len(outputs.failures)} report(s) got no answer: {min(outputs.failures.values())}")
            rows += outputs.predictions()
        return rows


class ScoreModel(BatchModel):
    """Makes a model of any function from texts to scores, with a run's thresholds.

    Args:
        task: The run's, from `run.task()`.
        scores: Returns reports by labels, each from 0 to 1.

    Examples:
        >>> model = ScoreModel(run.task(), pipeline.predict_proba)
    """

    def __init__(
        self, task: Task, scores: Callable[[Sequence[str]], ArrayLike], description: str | None = None
    ) -> None:
        super().__init__(task)
        self.scores = scores
        self.description = description or self.description

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        scores = checked_scores(self.scores(texts), "The model's result", keys, self.task.labels)
        return Outputs.of_classifier(self.task, keys, scores)


class _RowModel(BatchModel):
    """Wraps an object that has only `predict`, and checks what it returns."""

    def __init__(self, task: Task, model: Model) -> None:
        super().__init__(task)
        self.model = model

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        rows = checked_rows(self.model.predict(list(texts)), "The model's result", keys, self.task.labels, by_key=False)
        return Outputs(self.task.labels, rows)


def as_batch_model(model: Model, task: Task) -> BatchModel:
    if not callable(getattr(model, "predict", None)):
        raise InputError(f"A model needs a method `predict(texts)`, which this {type(model).__name__} lacks.")
    return model if isinstance(model, BatchModel) else _RowModel(task, model)
