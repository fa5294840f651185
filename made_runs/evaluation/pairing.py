"""A model's predictions beside their gold labels: what every score, comparison and page starts from."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.hub import is_on_hub
from made_core.progress import log
from made_dataset.storage.release import Release, load
from made_metric import LabelSets, align, report_jaccard
from made_uq_metric import LabelValues
from made_uq_metric.confidence import resolve

from ..predictions import Prediction, Predictions, read_predictions
from ..run import Run, require_benchmark_file
from ..signals import VERBALIZED, add_own_signal, best_scores, is_own_signal, with_signal
from ..task import NAME as TASK
from .gold import Gold, require_scored_split
from .near_copies import Clusters

OWN = "own"  # the uncertainty that a run is scored by, unless a signal is named
NOVELTY = "novelty"
LABEL_COUNT = "label_count"
# The signals that any predictions have, beside those that a run saves.
SIGNAL_MEANINGS = {
    OWN: "The uncertainty that the predictions themselves give.",
    NOVELTY: "How unlike the nearest training text a report is. It needs no model.",
    LABEL_COUNT: "How many labels were predicted: the more, the less sure. It needs no model.",
}


class Selection(TypedDict, total=False):
    """The keywords of `load_paired`, which say what is scored."""

    gold: Gold | None
    skip_missing: bool
    signal: str | None
    exclude_near_duplicates: bool
    after: date | str | None
    before: date | str | None
    split: str | None


@dataclass
class Paired:
    """A model's answers to some reports, beside their true labels.

    Attributes:
        rows: The model's answer to each report, in the order of `gold`.
        scores: The rows' scores, as one matrix.
        gold: The true labels.
        n_missing: How many reports of `gold` the model gave no row for.
        signal: The signal that is judged in place of the rows' own uncertainty, if any.
        run: The run that the rows are from. A bare predictions file has none.
    """

    rows: list[Prediction]
    scores: LabelValues
    gold: Gold
    n_missing: int = 0
    signal: str | None = None
    run: Run | None = None

    @property
    def signal_used(self) -> str | None:
        """The name of the signal that is judged, if it is known."""
        return self.signal or _named_signal(self.run, self.gold.split)

    @cached_property
    def sets(self) -> tuple[LabelSets, LabelSets]:
        """The predicted and the gold label sets."""
        references = [self.gold.references[row.idx] for row in self.rows]
        return align([row.predictions for row in self.rows], references, self.gold.labels)

    @cached_property
    def jaccard(self) -> np.ndarray:
        """Each report's Jaccard."""
        return report_jaccard(*self.sets)

    @cached_property
    def quality(self) -> np.ndarray:
        """Each report's Jaccard within the vocabulary, which PRR ranks reports by."""
        return report_jaccard(*self.sets, within=True, empty=1.0)

    @cached_property
    def clusters(self) -> Clusters:
        """The rows' clusters of near-copies."""
        return self.gold.clusters([row.idx for row in self.rows])

    @cached_property
    def trained_on(self) -> Release | None:
        """The release that the model learned from. A bare file is taken to come from the one that it is scored on."""
        scored_on = self.gold.release
        if self.run is None or scored_on is None or self.run.metadata.release.digest == scored_on.digest:
            return scored_on
        for dataset in (scored_on.address, None):
            with suppress(InputError):
                return self.run.release(dataset)
        log.warning(f"{self.run.folder}: its own release is not at hand, so no report is compared with its training.")
        return None

    @cached_property
    def likeness(self) -> np.ndarray | None:
        """Each report's cosine with the nearest text that the model learned from, if those are at hand."""
        if self.trained_on is None or self.gold.texts is None:
            return None
        by_key = self.gold.likeness(self.trained_on)
        return np.array([by_key[row.idx] for row in self.rows])

    @cached_property
    def saved_signals(self) -> list[str]:
        """The names of the signals that some row has."""
        return list(dict.fromkeys(name for row in self.rows for name in row.signals or ()))

    @property
    def other_signals(self) -> list[str]:
        """The names of the run's own uncertainty, and of the signals that need no model."""
        return [name for name in SIGNAL_MEANINGS if name != NOVELTY or self.likeness is not None]

    def uncertainty_of(self, signal: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the uncertainty of each predicted label and of each report, NaN where there is none.

        Scores do not stand in for a named signal that a row lacks.
        """
        if signal not in self.saved_signals:
            of_no_label = np.full(len(self.sets[0].rows), np.nan)
            if signal == NOVELTY and self.likeness is not None:
                return of_no_label, 1 - self.likeness
            if signal == LABEL_COUNT:
                return of_no_label, np.diff(self.sets[0].matrix.indptr).astype(float)
            if signal == OWN:
                signal = judged_signal(self.run, self, self.gold.split)
        rows = self.rows
        scores = self.scores
        if signal:
            rows = [with_signal(row, (row.signals or {}).get(signal)) for row in rows]
            scores = LabelValues.absent(*scores.matrix.shape)
        return resolve(self.sets[0], scores, [row.uncertainties for row in rows], [row.uncertainty for row in rows])

    @cached_property
    def uncertainty(self) -> tuple[np.ndarray, np.ndarray]:
        """`uncertainty_of` the signal that is judged."""
        return self.uncertainty_of(self.signal)

    def judged_by(self, signal: str, source: StrPath = "The predictions") -> "Paired":
        """Returns the same answers with another uncertainty.

        Args:
            signal: A saved signal, one of `other_signals`, or `my_file.py:function`.
            source: What the rows were read from, for a message.
        """
        judged = replace(self, signal=signal)
        if is_own_signal(signal):
            split = self.gold.split
            generations = self.run.generations(split) if self.run and self.run.has_generations(split) else ()
            predictions = Predictions(self.rows, self.scores, self.gold.labels)
            add_own_signal(predictions, signal, generations)
            judged.rows = predictions.rows
        if signal not in judged.saved_signals and signal not in self.other_signals:
            names = ", ".join([*judged.saved_signals, *self.other_signals])
            raise InputError(
                f"{source}: there is no signal {signal!r}. Give one of {names}, or your own as my_file.py:function."
            )
        if signal == VERBALIZED:
            judged.scores = _scores_by(_stated_scores, self.rows, self.gold.labels)
        elif _named_signal(self.run, self.gold.split) == VERBALIZED and signal != OWN:
            judged.scores = _scores_by(best_scores, self.rows, self.gold.labels)  # in place of the stated ones
        return judged

    def only(self, keys: set[int]) -> "Paired":
        """Returns the part that has these reports."""
        kept = np.array([number for number, row in enumerate(self.rows) if row.idx in keys], dtype=int)
        return Paired(
            [self.rows[i] for i in kept], self.scores.take(kept), self.gold.only(keys), 0, self.signal, self.run
        )


def _named_signal(run: Run | None, split: str) -> str | None:
    return run.metadata.signal_of(split) if run else None


def judged_signal(run: Run | None, predictions: Predictions | Paired, split: str) -> str | None:
    """Returns the saved signal that a run's uncertainty stands for, or None where its rows have one of their own."""
    return _named_signal(run, split) if any(row.signals for row in predictions.rows) else None


def _stated_scores(row: Prediction) -> dict[str, float] | None:
    """Returns the confidences that a model wrote. A report in which it wrote none has none."""
    stated = (row.signals or {}).get(VERBALIZED)
    return {code: min(max(1 - doubt, 0), 1) for code, doubt in stated.labels.items()} if stated else None


def _scores_by(
    scores_of: Callable[[Prediction], dict[str, float] | None], rows: Sequence[Prediction], labels: Sequence[str]
) -> LabelValues:
    return Predictions.of((Prediction(row.idx, [], scores_of(row)) for row in rows), labels).scores


def pair(predictions: Predictions, gold: Gold, skip_missing: bool = False, signal: str | None = None) -> Paired:
    """Puts predictions in the gold side's order. A report without a row counts as empty, unless `skip_missing`.

    With a `signal`, every metric judges that saved signal alone, and a report that lacks it has no uncertainty.
    """
    position = {row.idx: number for number, row in enumerate(predictions.rows)}
    keys = [idx for idx in gold.references if idx in position or not skip_missing]
    if not keys:
        raise InputError(
            f"No {gold.split} report is left to score. Check --dataset, --release and what leaves reports out."
        )
    rows = [predictions.rows[position[idx]] if idx in position else Prediction(idx, []) for idx in keys]
    if signal == VERBALIZED:
        scores = _scores_by(_stated_scores, rows, gold.labels)
    else:
        scores = predictions.scores.take(np.array([position.get(idx, -1) for idx in keys]))
    return Paired(rows, scores, gold, sum(idx not in position for idx in gold.references), signal)


def _stored_predictions(run: Run, gold: Gold) -> Predictions:
    if gold.split == "test":
        return run.predictions("test", gold.labels)
    if not run.metadata.n_rows("validation"):
        raise InputError(
            f"{run.folder} predicted no validation report. Make it again with some: without "
            "--max_validation_samples 0, or with `validation` in `write_run`."
        )
    # In the order of the run's own labels, which another release need not share.
    labels = run.task().labels if run.has_model_file(TASK) else gold.labels
    if labels != gold.labels:
        raise InputError(f"{run.folder} has other labels than this release. Score its validation on its own release.")
    return run.validation(gold.labels)[0]


def _answered(run: Run, gold: Gold, source: StrPath) -> Gold:
    """Returns the part of `gold` that the run asked for and got an answer to."""
    asked = run.metadata.reports[gold.split].idx
    if asked is not None:
        gold = gold.only(asked)
    if failed := run.failed(gold.split):
        log.warning(f"{source}: {len(failed):,} report(s) got no answer from the model, and are not scored.")
        gold = gold.only(gold.references.keys() - failed)
    return gold


def _as_date(day: date | str | None, name: str) -> date | None:
    try:
        return date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"`{name}` is {day!r}, which is no date. Write it as 2025-06-15.") from None


def open_run(source: StrPath) -> Run | None:
    """Returns the finished run that `source` names, or None if it is a predictions file."""
    on_hub = is_on_hub(source) and Path(source).suffix not in (".jsonl", ".json", ".gz")
    if not (on_hub or Path(source).exists()):
        raise InputError(f"{source} does not exist. Give a run's folder or a predictions file.")
    run = Run(source) if on_hub or Path(source).is_dir() else None
    if run:
        run.require_finished()
        run.require_benchmark()
    else:
        require_benchmark_file(Path(source))
    return run


def load_paired(
    source: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    gold: Gold | None = None,
    skip_missing: bool = False,
    signal: str | None = None,
    exclude_near_duplicates: bool = False,
    after: date | str | None = None,
    before: date | str | None = None,
    split: str | None = None,
) -> Paired:
    """Reads a model's predictions, and pairs them with their gold labels.

    Args:
        source: A run's folder or Hub repository, or a predictions file. A run is paired with the reports that it
            asked for.
        dataset: Where the gold labels are. By default `made`, else where the run was made.
        release: By default the one that the run was made on.
        gold: The gold side itself, in place of `dataset` and `release`.
        skip_missing: Leave out reports that have no row. Otherwise they count as empty predictions.
        signal: What to judge in place of the rows' own uncertainty: a saved signal, "novelty", "label_count" or
            `my_file.py:function`.
        exclude_near_duplicates: Leave out close copies of training reports, or of reports in an earlier release.
        after: Keep the reports received later than this day, a date or a text such as "2025-06-15".
        before: Keep those received earlier than this day.
        split: "validation", on which choices are made, or "test". By default that of `gold`, else test.

    Returns:
        What `score_paired` and `label_rows` take.

    Examples:
        >>> paired = load_paired("runs/baseline", split="validation", exclude_near_duplicates=True)
    """
    split = split or (gold.split if gold else "test")
    if gold and gold.split != split:
        raise InputError(f"`gold` is of the {gold.split} split, and `split` is {split}. Give only one of them.")
    if gold is None or Path(source).is_dir():
        require_scored_split(split)
    run = open_run(source)
    if gold is None:
        gold = Gold.of_release(run.release(dataset, release) if run else load(dataset or "made", release), split)
    path = run.predictions_file(split) if run else Path(source)
    predictions = _stored_predictions(run, gold) if run else read_predictions(path, gold.labels)
    unknown = [row.idx for row in predictions.rows if row.idx not in gold.references]
    if len(unknown) == len(predictions.rows):
        raise InputError(
            f"{path} has no report in common with the {split} set. It was made for another split or release: name the "
            "right one with --split, --dataset and --release."
        )
    if unknown:
        log.warning(
            f"{path}: ignored {len(unknown):,} row(s) for reports outside the {split} set, such as {unknown[0]}."
        )

    if run:
        gold = _answered(run, gold, source)
    if exclude_near_duplicates:
        gold = gold.without_near_duplicates()
    gold = gold.received(_as_date(after, "after"), _as_date(before, "before"))

    paired = pair(predictions, gold, skip_missing, judged_signal(run, predictions, split))
    paired.run = run
    if signal:
        paired = paired.judged_by(signal, source)
    if paired.n_missing:
        fate = "are left out" if skip_missing else "count as empty predictions"
        log.warning(f"{path}: {paired.n_missing:,} {split} report(s) have no row, and {fate}.")
    return paired


def _given_name(source: str) -> tuple[str, int] | None:
    """Returns the name that a local run's author gave it, if any, with its seed."""
    with suppress(InputError):  # what is wrong with the run is said when it is read
        if Path(source).is_dir() and (metadata := Run(source).metadata).name:
            return metadata.name, metadata.seed
    return None


def short_names(sources: list[str]) -> list[str]:
    """Returns a distinct name for each source: its author's, or else its last part, or else the source as given."""
    last_parts = [source if is_on_hub(source) else Path(source).resolve().name for source in sources]
    given = [_given_name(source) for source in sources]
    repeats = Counter(own[0] for own in given if own)
    names = list(last_parts)
    for number, own in enumerate(given):
        if own:
            name, seed = own
            names[number] = name if repeats[name] == 1 else f"{name}-seed{seed}"
    for candidates in (names, last_parts, sources):
        if len(set(candidates)) == len(candidates):
            return candidates
    return [f"{name} ({number})" for number, name in enumerate(last_parts, 1)]


def load_together(
    sources: list[str], dataset: StrPath | None, release: str | None, **selection: Unpack[Selection]
) -> dict[str, Paired]:
    """Loads runs or predictions files of one release, and returns them by their short names.

    A bare predictions file is paired with the release of the runs beside it.
    """
    names = short_names(sources)
    runs_first = sorted(zip(names, sources, strict=True), key=lambda named: Path(named[1]).is_file())
    loaded: dict[str, Paired] = {}
    for name, source in runs_first:
        first = next(iter(loaded.values()), None)
        if first and first.gold.release and Path(source).is_file():
            loaded[name] = load_paired(source, first.gold.release.address, first.gold.release.name, **selection)
        else:
            loaded[name] = load_paired(source, dataset, release, **selection)
    if len({paired.gold.release.digest for paired in loaded.values() if paired.gold.release}) > 1:
        raise InputError("These runs were made on different releases. Ask for one with --release, or take them apart.")
    return {name: loaded[name] for name in names}
