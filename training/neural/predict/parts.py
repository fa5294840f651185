"""The parts in which a run's reports are predicted, and how each kind of model stores and joins them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from made_core.files import write_array
from made_core.stored import read_array
from made_dataset.storage.release import Release
from made_runs.generations import Generation, read_generation_file, write_generation_file
from made_runs.run import PREDICTED_SPLITS, Run
from made_runs.signals import PAPERS
from made_runs.task import Task
from made_runs.writer import RunOutputs, classifier_outputs, generative_outputs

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


class ScoreParts:
    """A classifier's parts: scores, reports by labels."""

    suffix = ".npy"

    def write(self, path: Path, scores: np.ndarray) -> None:
        write_array(path, scores)

    def read(self, path: Path) -> np.ndarray:
        return read_array(path)

    def empty(self, n_reports: int, task: Task) -> np.ndarray:
        return np.empty((n_reports, len(task.labels)), np.float32)

    def outputs(self, run: Run, release: Release, task: Task, joined: Mapping[str, np.ndarray]) -> RunOutputs:
        settings = run.metadata.prediction
        signal = settings.get("signal", PAPERS)  # a run of version 0.1.0 has none
        return classifier_outputs(run, release, task, joined, settings["thresholds"], signal)


class GenerationParts:
    """A generative model's parts: what it wrote for each report."""

    suffix = ".jsonl"

    def write(self, path: Path, generations: Sequence[Generation]) -> None:
        write_generation_file(path, generations)

    def read(self, path: Path) -> list[Generation]:
        return list(read_generation_file(path))

    def empty(self, n_reports: int, task: Task) -> np.ndarray:
        return np.empty(n_reports, object)

    def outputs(self, run: Run, release: Release, task: Task, joined: Mapping[str, np.ndarray]) -> RunOutputs:
        generations = {split: written.tolist() for split, written in joined.items()}
        return generative_outputs(run, release, task.labels, generations, run.metadata.prediction["signal"])


PART_FORMATS: dict[str, Any] = {"discriminative": ScoreParts(), "generative": GenerationParts()}


def plan(run: Run, release: Release) -> list[Part]:
    """Splits the run's reports into parts of like length, which depend on neither the batch size nor the ranks."""
    suffix = PART_FORMATS[run.metadata.kind].suffix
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


def join_parts(run: Run, release: Release, parts: Sequence[Part]) -> RunOutputs:
    """Reads every part, and returns what the run stores, with its reports in the release's order."""
    part_format = PART_FORMATS[run.metadata.kind]
    task = Task.load(run.model_folder)
    joined = {split: part_format.empty(run.info["reports"][split]["asked"], task) for split in PREDICTED_SPLITS}
    for part in parts:
        joined[part.split][part.positions] = part_format.read(part.path)
    return part_format.outputs(run, release, task, joined)
