"""The authors' predictions format: JSON Lines, a row a report. Their two raw forms are read as well."""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, replacing
from made_core.stored import damaged_file
from made_dataset.parsing.lines import numbered_lines
from made_uq_metric import LabelValues, signals

_BLOCK_ROWS = 1024

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Signal(msgspec.Struct, gc=False):
    """One measure of uncertainty. A larger value means less sure.

    Attributes:
        report: Its value for the report as a whole.
        labels: Its value for each predicted label, by code.
    """

    report: float | None = None
    labels: dict[str, float] = {}


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """What a model says about one report. It is one row of a predictions file.

    Attributes:
        idx: The report's key.
        predictions: The predicted codes.
        scores: A confidence from 0 to 1 for any of the labels, by code.
        uncertainties: An uncertainty on any scale for the predicted labels, by code.
        uncertainty: One uncertainty for the whole report.
        signals: Further measures of uncertainty, by name.
        labels: The gold labels, in a run's validation file.
    """

    idx: int
    predictions: list[str]
    scores: dict[str, float] | None = None
    uncertainties: dict[str, float] | None = None
    uncertainty: float | None = None
    signals: dict[str, Signal] | None = None
    labels: list[str] | None = None


class _Line(msgspec.Struct, gc=False):
    """A row in any of the three forms."""

    idx: int | Annotated[str, msgspec.Meta(pattern=r"^\d{1,18}$")]
    predictions: list[str] | None = None
    scores: dict[str, Probability] | None = None
    uncertainties: dict[str, float] | None = None
    uncertainty: float | None = None
    signals: dict[str, Signal] | None = None
    predicted_labels: list[str] | None = None
    label_probabilities: dict[str, Probability] | None = None
    logprobs: dict[str, dict[str, list[tuple[str, float]] | None] | None] | None = None


@dataclass
class Predictions:
    """Rows, with their scores moved into one matrix, since dicts of a thousand floats are large.

    Attributes:
        rows: A `Prediction` for each report, without its `scores`.
        scores: Those, as reports by labels.
        labels: The codes of the columns.
    """

    rows: list[Prediction]
    scores: LabelValues
    labels: Sequence[str]

    @classmethod
    def of(cls, rows: Iterable[Prediction], labels: Sequence[str]) -> "Predictions":
        """Collects rows, a block at a time, so that their dicts of scores are never all in memory."""
        index = {code: column for column, code in enumerate(labels)}
        kept: list[Prediction] = []
        blocks: list[LabelValues] = []
        for number, row in enumerate(rows):
            position = number % _BLOCK_ROWS
            if position == 0:
                blocks.append(LabelValues.absent(_BLOCK_ROWS, len(labels)))
            if row.scores is not None and not blocks[-1].matrix.flags.writeable:
                blocks[-1] = LabelValues.empty(_BLOCK_ROWS, len(labels))
            if isinstance(row.scores, np.ndarray):  # from the fast path, in the order of `labels`
                blocks[-1].matrix[position] = row.scores
                blocks[-1].given[position] = True
            elif row.scores:
                blocks[-1].set_row(position, row.scores, index)
            kept.append(msgspec.structs.replace(row, scores=None, uncertainties=_needed_uncertainties(row)))
        return cls(kept, LabelValues.stack(blocks, len(kept), len(labels)), labels)


def _needed_uncertainties(row: Prediction) -> dict[str, float] | None:
    """Keeps those of the predicted codes, or else any one: a row that has some does not fall back on its scores."""
    if not row.uncertainties:
        return None
    stated = row.uncertainties
    return {code: stated[code] for code in row.predictions if code in stated} or dict([next(iter(stated.items()))])


def classifier_prediction(idx: int, predictions: list[str], scores: dict[str, float]) -> Prediction:
    """Makes a row with the paper's uncertainties for a classifier: binary entropy, summed for the report."""
    entropies = dict(zip(scores, signals.binary_entropy(np.array(list(scores.values()))).tolist(), strict=True))
    of_predicted = {code: entropies[code] for code in predictions if code in entropies}
    return Prediction(idx, predictions, scores, of_predicted, sum(entropies.values()) if scores else None)


def report_uncertainty(row: Prediction) -> float | None:
    """Returns the report's uncertainty as the scorer takes it: as stated, else the mean over the predicted labels."""
    if row.uncertainty is not None:
        return row.uncertainty
    stated = row.uncertainties or {code: 1 - score for code, score in (row.scores or {}).items()}
    values = [stated[code] for code in row.predictions if code in stated]
    return sum(values) / len(values) if values else None


def _from_raw_logprobs(idx: int, predictions: list[str], line: _Line) -> Prediction:
    by_label = {code: list((tokens or {}).values()) for code, tokens in (line.logprobs or {}).items()}
    if not all(tokens and all(tokens) for tokens in by_label.values()):
        return Prediction(idx, predictions)
    top = {code: [[logprob for _, logprob in token or ()] for token in tokens] for code, tokens in by_label.items()}
    scores = {code: signals.label_score([token[0] for token in tokens]) for code, tokens in top.items()}
    return Prediction(idx, predictions, scores, {code: signals.entropy(tokens) for code, tokens in top.items()})


def _prediction(line: _Line) -> Prediction:
    idx = int(line.idx)
    codes = line.predicted_labels if line.predictions is None else line.predictions
    if codes is None:
        raise msgspec.ValidationError("Object missing required field `predictions`")
    if line.label_probabilities is not None and line.scores is None:
        return classifier_prediction(idx, codes, line.label_probabilities)
    if line.logprobs is not None and line.scores is None and line.uncertainties is None:
        return _from_raw_logprobs(idx, codes, line)
    return Prediction(idx, codes, line.scores, line.uncertainties, line.uncertainty, line.signals)


def _explain(error: Exception, text: bytes) -> str:
    if re.search(rb"[:,\[]\s*-?(NaN|Infinity)\b", text):
        return "it holds NaN or Infinity. Leave out a value that the model does not give"
    if isinstance(error, RecursionError):
        return "it is nested too deeply. Write one flat JSON object a line"
    if not isinstance(error, msgspec.ValidationError):
        return f"it is not JSON ({error}). Write one whole JSON object a line"
    if re.search("Expected `float` [<>]=", str(error)):
        row = msgspec.json.decode(text)
        scores = (row.get("scores") or {}) | (row.get("label_probabilities") or {})
        code, value = next((code, value) for code, value in scores.items() if not 0 <= value <= 1)
        return (
            f"the score of {code} is {value}, outside [0, 1]. Scores are probabilities: pass logits through a sigmoid"
        )
    return f'{error}. A row looks like {{"idx": 20031503, "predictions": ["A04"], "scores": {{"A04": 0.9}}}}'


def _is_field_name(code: str) -> bool:
    """A struct's field may hold no character that JSON escapes."""
    return code.isprintable() and not set(code) & set('"\\')


class _DenseDecoder:
    """A fast path for rows that score every label in one order: no dict and no key is ever built for them.

    It decodes a `_Line` with a field for each code in place of the dicts. Any other row raises, as bad JSON does.
    """

    def __init__(self, codes: Sequence[str], labels: Sequence[str], dense_uncertainties: bool) -> None:
        self.names = {code: f"c{number}" for number, code in enumerate(codes)}
        rename = {name: code for code, name in self.names.items()}

        def by_code(kind: object) -> object:
            fields = [(name, kind) for name in self.names.values()]
            return msgspec.defstruct("ByCode", fields, forbid_unknown_fields=True, rename=rename, gc=False) | None

        fields = [("scores", by_code(Probability), None)]
        if dense_uncertainties:
            fields.append(("uncertainties", by_code(float), None))
        self.decoder = msgspec.json.Decoder(msgspec.defstruct("DenseLine", fields, bases=(_Line,)))
        position = {code: number for number, code in enumerate(codes)}
        self.order = np.array([position[label] for label in labels])
        self.pack = struct.Struct(f"{len(codes)}d").pack

    def decode(self, text: bytes) -> _Line:
        """Returns the line, with `scores` as an array in the labels' order, and only the `uncertainties` in use."""
        line: Any = self.decoder.decode(text)  # of a type that is made at run time
        if line.scores is not None:
            line.scores = np.frombuffer(self.pack(*msgspec.structs.astuple(line.scores)))[self.order]
        stated = line.uncertainties
        if isinstance(stated, msgspec.Struct):
            wanted = [code for code in line.predictions or () if code in self.names] or list(self.names)[:1]
            line.uncertainties = {code: getattr(stated, self.names[code]) for code in wanted}
        return line


class _LineDecoder:
    """Changes to the fast path once two rows in a row score all of `labels` in one order."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.plain = msgspec.json.Decoder(_Line)
        self.previous_codes: list[str] = []
        self.dense: _DenseDecoder | None = None

    def decode(self, text: bytes) -> _Line:
        if self.dense:
            with suppress(msgspec.DecodeError):
                return self.dense.decode(text)
        line = self.plain.decode(text)
        codes = list(line.scores or ())
        is_dense = codes and codes == self.previous_codes and set(codes) == set(self.labels)
        self.previous_codes = codes
        if is_dense and not self.dense and all(map(_is_field_name, codes)):
            self.dense = _DenseDecoder(codes, self.labels, list(line.uncertainties or ()) == codes)
        return line


def iter_predictions(path: StrPath, labels: Sequence[str] = ()) -> Iterator[Prediction]:
    """Yields a file's rows. With `labels`, a row's `scores` may come as an array, which only `Predictions.of` takes."""
    decoder = _LineDecoder(labels)
    first_seen: dict[int, int] = {}
    for number, text in numbered_lines(Path(path)):
        try:
            row = _prediction(decoder.decode(text))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: {_explain(error, text)}.") from None
        if first_seen.setdefault(row.idx, number) != number:
            raise InputError(
                f"{path}, line {number}: idx {row.idx} is already on line {first_seen[row.idx]}. Keep one row a report."
            )
        yield row
    if not first_seen:
        raise InputError(f"{path} holds no predictions. Write one JSON object a line, with `idx` and `predictions`.")


def read_own_rows(path: Path) -> Iterator[Prediction]:
    """Reads rows exactly as `write_predictions` wrote them, with any gold labels."""
    decoder = msgspec.json.Decoder(Prediction)
    for number, text in numbered_lines(path):
        try:
            yield decoder.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise damaged_file(path, f"line {number}: {error}") from None


def read_predictions(path: StrPath, labels: Sequence[str]) -> Predictions:
    """Reads a predictions file, in any of the authors' three forms.

    Args:
        path: A JSON Lines file, a row a report.
        labels: The release's labels, which become the columns of the scores.

    Returns:
        The rows, and their scores as one matrix.

    Examples:
        >>> read_predictions("runs/mine/test.jsonl", release.labels).rows[0].predictions
    """
    return Predictions.of(iter_predictions(path, labels), labels)


def plain_value(value: object) -> object:
    """Models give their numbers as NumPy's or PyTorch's."""
    if not hasattr(value, "tolist"):
        raise InputError(
            f"A prediction holds a {type(value).__name__}. Give numbers, codes, and lists or dicts of them."
        )
    return value.tolist()


def write_predictions(path: StrPath, rows: Iterable[Prediction]) -> None:
    """Writes a predictions file, whole or not at all.

    Args:
        path: The file.
        rows: One for each report. Their numbers may be NumPy's or PyTorch's.

    Examples:
        >>> write_predictions("mine.jsonl", [Prediction(20031503, ["A04"], {"A04": 0.9})])
    """
    encoder = msgspec.json.Encoder(enc_hook=plain_value)
    with replacing(Path(path)) as temporary, temporary.open("wb") as file:
        for row in rows:
            file.write(encoder.encode(row) + b"\n")
