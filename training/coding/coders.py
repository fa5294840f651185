"""Each kind of run as one function from texts to answers. What needs PyTorch is imported only when it is used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from made_dataset.extras import require_extra
from made_dataset.files import StrPath
from made_runs.coding.filing import UNLIKELY, Answer, Neighbour
from made_runs.decisions.calibrating import load_calibrator
from made_runs.decisions.calibrator import Evidence
from made_runs.generations import Generation
from made_runs.predictions import Prediction, Predictions
from made_runs.run import Run
from made_runs.signals import prediction_of
from made_runs.task import Task
from made_uq_metric.signals import binary_entropy

from ..cpu.baseline import STACK
from ..cpu.linear import LinearModel
from ..cpu.stack.excerpts import Excerpts
from ..cpu.stack.model import StackModel

_KEPT_AN_ANNEX = 24  # confidences: enough for the runners-up


@dataclass
class Output:
    evidence: Evidence
    nearest: Sequence[list[Neighbour]] = ()
    failures: Mapping[int, str] = field(default_factory=dict)  # by key


Model = Callable[[Sequence[int], Sequence[str]], Output]


@dataclass
class Access:
    """What a prompted run needs from outside its folder."""

    dataset: StrPath | None  # for its examples
    base_url: str | None
    answers: Path


def _of_scores(keys: Sequence[int], task: Task, scores: np.ndarray, chosen: np.ndarray, errors: np.ndarray) -> Evidence:
    labels, decided = np.array(task.labels), zip(keys, chosen, errors.tolist(), strict=True)
    return Evidence(
        [Prediction(key, labels[own].tolist(), uncertainty=e) for key, own, e in decided], scores, [[]] * len(keys)
    )


def _of_classifier(keys: Sequence[int], task: Task, scores: np.ndarray) -> Output:
    chosen, entropies = scores >= np.array(task.thresholds), binary_entropy(scores.astype(float)).sum(axis=1)
    return Output(_of_scores(keys, task, scores, chosen, entropies))


def _of_generations(generations: Sequence[Generation], run: Run, task: Task) -> Evidence:
    own = Predictions.of((prediction_of(one, run.info["signal"] or "entropy") for one in generations), task.labels)
    return Evidence(own.rows, own.scores.matrix, [one.samples for one in generations])


def _stack(run: Run, task: Task) -> Model:
    model, excerpts = StackModel.load(run.model_folder), Excerpts(run.model_folder)

    def predict(keys: Sequence[int], texts: Sequence[str]) -> Output:
        opinions = model.opinions(texts)
        nearest = excerpts.neighbours(opinions.nearest_rows, opinions.similarities)
        return Output(_of_scores(keys, task, **vars(model.decide(opinions))), nearest)

    return predict


def _fine_tuned(run: Run, task: Task) -> Model:
    require_extra("train", f"The fine-tuned model of {run.folder}")
    from ..shares import load_here

    predictor = load_here(run)
    if run.info["paradigm"] == "discriminative":
        return lambda keys, texts: _of_classifier(keys, task, predictor(keys, texts))
    return lambda keys, texts: Output(_of_generations(predictor(keys, texts), run, task))


def _prompted(run: Run, task: Task, access: Access) -> Model:
    require_extra("prompt" if run.info["settings"]["served"] else "train", f"The prompted model of {run.folder}")
    from ..prompting.again import ask_again

    def predict(keys: Sequence[int], texts: Sequence[str]) -> Output:
        generations, failures = ask_again(run, task, keys, texts, access.dataset, access.base_url, access.answers)
        return Output(_of_generations(generations, run, task), failures=failures)

    return predict


def _confidences(
    row: Prediction, scores: np.ndarray, samples: Sequence[Sequence[str]], labels: np.ndarray
) -> dict[str, float]:
    """A generative model scores only what it wrote. Another code gets the share of sampled answers that have it."""
    kept = (scores >= UNLIKELY) | (np.isin(labels, row.predictions) & ~np.isnan(scores))
    for annex in "AE":
        own = np.flatnonzero(np.char.startswith(labels, annex) & ~np.isnan(scores))
        kept[own[np.argsort(-scores[own])[:_KEPT_AN_ANNEX]]] = True
    others = sorted({code for sample in samples for code in sample} - set(row.predictions))
    sampled = {code: sum(code in sample for sample in samples) / len(samples) for code in others}
    return sampled | dict(zip(labels[kept].tolist(), scores[kept].astype(float).round(4).tolist(), strict=True))


class Coder:
    def __init__(self, run: Run, task: Task, access: Access) -> None:
        run.model_files()  # checks them
        self.task, self.calibrator = task, load_calibrator(run) if run.info.get("calibrated") else None
        # So many reports are coded at a time, and a kill costs no more.
        self.batch_size = 2_048
        if run.info["paradigm"] == "baseline" and run.info["model"] == STACK:
            self.model = _stack(run, task)
        elif run.info["paradigm"] == "baseline":
            linear = LinearModel.load(run.model_folder)
            self.model = lambda keys, texts: _of_classifier(keys, task, linear.scores(texts))
        elif "prediction" in run.info:
            self.model, self.batch_size = _fine_tuned(run, task), 64
        else:
            self.model, self.batch_size = _prompted(run, task, access), 20_000  # it stores each reply itself

    def __call__(self, keys: Sequence[int], texts: Sequence[str]) -> list[Answer]:
        output, labels = self.model(keys, texts), np.array(self.task.labels)
        rows, scores = output.evidence.rows, output.evidence.scores
        errors = [row.uncertainty for row in rows]
        if self.calibrator:
            scores, calibrated = self.calibrator(output.evidence, self.task)
            errors = calibrated.tolist()
        return [
            Answer(failure=output.failures[row.idx])
            if row.idx in output.failures
            else Answer(
                row.predictions, _confidences(row, own, samples, labels), error, not np.isnan(own).any(), nearest
            )
            for row, own, samples, error, nearest in zip(
                rows, scores, output.evidence.samples, errors, output.nearest or [[]] * len(rows), strict=True
            )
        ]
