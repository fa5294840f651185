"""Predicts a run's reports in parts. Ranks share nothing but the folder, and a rerun does only the missing parts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from made_core.files import write_array
from made_core.progress import progress
from made_core.stored import read_array
from made_dataset.storage.release import Release
from made_runs.generations import Generation, read_generation_file, write_generation_file
from made_runs.run import PREDICTED_SPLITS, Run
from made_runs.task import Task
from made_runs.writer import RunOutputs, classifier_outputs, finish_run, generative_outputs
from made_training.options.prediction import ClassifierSettings, stored_settings
from made_training.options.ranks import RANKS_LOCK, Ranks

from ..launch.distributed import leave_sharded_mode
from ..launch.hardware import Placement, device_type, memory_advice, prediction_dtype, tune_cpu
from ..models.pretrained import load_trained, placement_of
from .model import DEFAULT_BATCH_SIZE, Generator, ScoringModel, auto_class_of, predictor_of

PART_SIZE = 128
MIN_PARTS = 4


@dataclass
class Part:
    """Some reports of one split, and the file that their results go into."""

    split: str
    positions: np.ndarray  # among the reports that the run asked for
    keys: list[int]
    texts: list[str]
    path: Path

    def predict(self, predictor: ScoringModel | Generator) -> None:
        """Writes the generations, or the scores and after them any mutual information."""
        if isinstance(predictor, Generator):
            write_generation_file(self.path, predictor.generations(self.keys, self.texts))
            return
        matrices = [predictor.scores(self.texts), predictor.information(self.texts)]
        write_array(self.path, np.vstack([matrix for matrix in matrices if matrix is not None]))


def _writes_text(run: Run) -> bool:
    settings = stored_settings(run)
    return not (isinstance(settings, ClassifierSettings) or settings.shortlist)


def _parts(run: Run, release: Release) -> list[Part]:
    """Splits the run's reports into parts of like length, which depend on neither the batch size nor the ranks."""
    suffix = ".jsonl" if _writes_text(run) else ".npy"
    parts = []
    for split in PREDICTED_SPLITS:
        reports = run.asked(release, split, ["idx", "text"]).to_pydict()
        longest_first = np.argsort([-len(text) for text in reports["text"]], kind="stable")
        size = min(PART_SIZE, len(longest_first) // MIN_PARTS + 1)
        for start in range(0, len(longest_first), size):
            rows = longest_first[start : start + size]
            keys = [reports["idx"][row] for row in rows]
            texts = [reports["text"][row] for row in rows]
            parts.append(Part(split, rows, keys, texts, run.folder / "parts" / f"{split}-{start:07}{suffix}"))
    return parts


def _joined_generations(run: Run, release: Release, parts: Sequence[Part]) -> RunOutputs:
    by_position: dict[str, dict[int, Generation]] = {split: {} for split in PREDICTED_SPLITS}
    for part in parts:
        by_position[part.split].update(zip(part.positions.tolist(), read_generation_file(part.path), strict=True))
    generations = {split: [found[position] for position in sorted(found)] for split, found in by_position.items()}
    labels = Task.load(run.model_folder).labels
    return generative_outputs(run, release, labels, generations, stored_settings(run).signal)


def _joined_scores(run: Run, release: Release, parts: Sequence[Part]) -> RunOutputs:
    task = Task.load(run.model_folder)
    settings = stored_settings(run)
    if not isinstance(settings, ClassifierSettings):  # a generative model as a scorer gets a classifier's defaults
        settings = ClassifierSettings(max_length=settings.max_length, signal=settings.signal)
    shapes = {split: (run.metadata.reports[split].asked, len(task.labels)) for split in PREDICTED_SPLITS}
    scores = {split: np.empty(shape, np.float32) for split, shape in shapes.items()}
    information = {split: np.empty(shape, np.float32) for split, shape in shapes.items() if settings.dropout_samples}
    for part in parts:
        stored = read_array(part.path)
        scores[part.split][part.positions] = stored[: len(part.keys)]
        if information:
            information[part.split][part.positions] = stored[len(part.keys) :]
    return classifier_outputs(run, release, task, scores, settings.thresholds, settings.signal, information or None)


def _predict_parts(parts: Sequence[Part], predictor: ScoringModel | Generator, placement: Placement) -> None:
    title = "Predicting"
    if placement.processes > 1:
        title += f", process {placement.process + 1} of {placement.processes}"
    with progress(None, title, total=sum(len(part.keys) for part in parts), unit="report") as bar:
        for part in parts:
            part.predict(predictor)
            bar.update(len(part.keys))


def predict_run(
    run: Run,
    release: Release,
    batch_size: int = DEFAULT_BATCH_SIZE,
    use_cpu: bool = False,
    cpu_threads: int | None = None,
    trust_code: bool = False,
) -> bool:
    """Predicts this rank's parts of a run that has its model.

    Returns:
        True on the one rank that finds every part done, and so writes the run's files.
    """
    started = time.perf_counter()
    device = device_type(use_cpu)
    if device == "cpu":
        tune_cpu(cpu_threads)
    leave_sharded_mode()
    auto_class = auto_class_of(run, trust_code)
    placement = placement_of(auto_class, run.model_folder, device, Ranks.of_environment())
    run = Run(run.folder)  # the first rank has added the model and its settings
    parts = _parts(run, release)
    own_parts = parts[placement.process :: placement.processes] if placement else []
    missing = [part for part in own_parts if not part.path.exists()]
    run = Run(run.folder)  # read after the parts, which a finished run no longer has
    if run.metadata.finished:
        return False
    if placement and missing:
        with memory_advice("The model is saved. Lower --per_device_eval_batch_size."):
            model = load_trained(auto_class, run.model_folder, placement.device_map, prediction_dtype(device))
            _predict_parts(missing, predictor_of(run, model, batch_size), placement)
            del model  # writing the run needs memory too

    with FileLock(run.folder / RANKS_LOCK):
        run = Run(run.folder)
        if run.metadata.finished or not all(part.path.exists() for part in parts):
            return False
        join = _joined_generations if _writes_text(run) else _joined_scores
        outputs = join(run, release, parts)
        run.add_time("predict", time.perf_counter() - started)
        finish_run(run, outputs)
    return True
