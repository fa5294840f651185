"""Released functions that the writer and the model interface have replaced, as calls of those."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from made_dataset.files import write_array
from made_dataset.release import Release
from made_dataset.taxonomy import Taxonomy

from .. import writer
from ..coding.about_sheet import about_entries
from ..generations import Generation
from ..model import Outputs
from ..model import dense_scores as dense_scores
from ..predictions import Prediction
from ..run import VALIDATION_SCORES, Run
from ..signals import PAPERS
from ..task import Task
from ..writer import MIN_REPORTS_TO_CHOOSE as MIN_REPORTS_TO_CHOOSE


def _write(run: Run, outputs: writer.RunOutputs) -> None:
    writer.write_split(run, "validation", outputs.validation, outputs.gold)
    writer.write_split(run, "test", outputs.test, {})
    run.update(**outputs.info)


def write_validation_scores(run: Run, scores: np.ndarray) -> None:
    write_array(run.folder / VALIDATION_SCORES, scores.astype(np.float32, copy=False))


def calibrated_prediction(row: Prediction, scores: dict[str, float], error: float) -> Prediction:
    uncertainties = {code: 1 - scores.get(code, 0) for code in row.predictions}
    return msgspec.structs.replace(row, scores=scores, uncertainties=uncertainties, uncertainty=error)


def write_calibrated_predictions(
    run: Run,
    release: Release,
    split: str,
    labels: Sequence[str],
    scores: np.ndarray,
    chosen: np.ndarray,
    errors: np.ndarray,
) -> None:
    outputs = Outputs.of_scores(labels, writer.asked_keys(run, release, split), scores, chosen, errors)
    writer.write_split(run, split, outputs, writer.validation_gold(run, release))


def write_classifier_predictions(
    run: Run, release: Release, task: Task, scores: Mapping[str, np.ndarray], rule: str
) -> None:
    _write(run, writer.classifier_outputs(run, release, task, scores, rule, PAPERS))


def write_generative_predictions(
    run: Run, release: Release, labels: Sequence[str], generations: Mapping[str, Sequence[Generation]], signal: str
) -> None:
    _write(run, writer.generative_outputs(run, release, labels, generations, signal))


def about(
    run: Run, taxonomy: Taxonomy, n_labels: int, always_review: Sequence[str], host: str | None
) -> dict[str, str]:
    kind = run.metadata.kind
    gives_probabilities = run.metadata.calibrated or kind == "stack"
    privacy = f"The text was sent to {host}." if host else "The text did not leave the computer."
    return about_entries(run, taxonomy, n_labels, always_review, f"{kind} model", gives_probabilities, privacy)
