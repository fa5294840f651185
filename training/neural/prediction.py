"""Predicts a run's reports in parts. Ranks share nothing but the folder, and a rerun does only the missing parts."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from made_dataset.files import write_array
from made_dataset.progress import progress
from made_dataset.release import Release
from made_dataset.stored import read_array
from made_runs.classifier import write_classifier_predictions
from made_runs.generations import read_generation_file, write_generation_file
from made_runs.generative import write_generative_predictions
from made_runs.run import PREDICTED_SPLITS, Run
from made_runs.task import Task

from .discriminative import Classifier
from .generative import Generator
from .hardware import Placement, Ranks, device_type, has_bf16, memory_advice, place, tune_cpu
from .pretrained import leave_sharded_mode, load_tokenizer, load_trained, weight_bytes

PREDICTORS: dict[str, Any] = {"discriminative": Classifier, "generative": Generator}
PART_SIZE, MIN_PARTS = 128, 4
RANKS_LOCK = ".ranks.lock"  # the ranks of one launch take turns at it
_ADVICE = "The model is saved. Lower --per_device_eval_batch_size."


@dataclass
class Part:
    split: str
    positions: np.ndarray  # among the reports that the run asked for
    keys: list[int]
    texts: list[str]
    path: Path


def plan(run: Run, release: Release) -> list[Part]:
    """Reports of like length go together. The parts do not depend on the batch size or on the number of ranks."""
    parts, suffix = [], PREDICTORS[run.info["paradigm"]].suffix
    for split in PREDICTED_SPLITS:
        reports = run.asked(release, split, ["idx", "text"]).to_pydict()
        order = np.argsort([-len(text) for text in reports["text"]], kind="stable")
        size = min(PART_SIZE, len(order) // MIN_PARTS + 1)
        for start in range(0, len(order), size):
            rows, path = order[start : start + size], run.folder / "parts" / f"{split}-{start:07}{suffix}"
            keys, texts = ([reports[name][row] for row in rows] for name in ("idx", "text"))
            parts.append(Part(split, rows, keys, texts, path))
    return parts


def _placement(run: Run, device: str, dtype: Any) -> Placement | None:
    ranks = Ranks.of_environment()
    if device != "cuda":
        return place(ranks, device, 0, None)
    size = weight_bytes(PREDICTORS[run.info["paradigm"]].auto_class, run.model_folder, dtype)
    return place(ranks, device, size, torch.cuda.get_device_properties(ranks.local_rank).total_memory)


def load_predictor(
    run: Run, batch_size: int, device_map: str = "cpu", dtype: Any = torch.float32
) -> Callable[..., Any]:
    """A function of keys and texts, which gives a classifier's scores or a generative model's generations."""
    kind, folder = PREDICTORS[run.info["paradigm"]], run.model_folder
    model = load_trained(kind.auto_class, folder, device_map, dtype)
    return kind(model, load_tokenizer(folder), Task.load(folder), batch_size=batch_size, **run.info["prediction"])


def load_here(run: Run, batch_size: int = 16) -> Callable[..., Any]:
    """`load_predictor` for one process, on the GPUs if there are any."""
    if (device := device_type(False)) == "cpu":
        tune_cpu(None)
    with memory_advice("Use a machine with more memory, or a smaller model."):
        dtype = torch.bfloat16 if has_bf16(device) else torch.float32
        return load_predictor(run, batch_size, "auto" if device == "cuda" else device, dtype)


def _write(path: Path, predicted: Any) -> None:
    if isinstance(predicted, np.ndarray):
        write_array(path, predicted)
    else:
        write_generation_file(path, predicted)


def _merge(run: Run, release: Release, parts: list[Part]) -> None:
    task, settings, merged = Task.load(run.model_folder), run.info["prediction"], {}
    is_classifier = run.info["paradigm"] == "discriminative"
    for split in PREDICTED_SPLITS:
        size = run.info["reports"][split]["asked"]
        merged[split] = np.empty((size, len(task.labels)), np.float32) if is_classifier else np.empty(size, object)
    for part in parts:
        read = read_array(part.path) if is_classifier else list(read_generation_file(part.path))
        merged[part.split][part.positions] = read
    if is_classifier:
        write_classifier_predictions(run, release, task, merged, settings["thresholds"])
    else:
        generations = {split: written.tolist() for split, written in merged.items()}
        write_generative_predictions(run, release, task.labels, generations, settings["signal"])


def predict_run(run: Run, release: Release, batch_size: int = 16, use_cpu: bool = False) -> bool:
    """Does this rank's share. Whichever rank finds every part done writes the run's files, and gets True."""
    started, device = time.perf_counter(), device_type(use_cpu)
    leave_sharded_mode()
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    placement, parts = _placement(run, device, dtype), plan(run, release)
    own = parts[placement.share :: placement.shares] if placement else []
    missing = [part for part in own if not part.path.exists()]
    # Read after the parts, which a finished run no longer has.
    if (run := Run(run.folder)).info["finished"]:
        return False
    if placement and missing:
        with memory_advice(_ADVICE):
            predictor = load_predictor(run, batch_size, placement.device_map, dtype)
            total, title = sum(len(part.keys) for part in missing), f"Predicting (share {placement.share + 1})"
            with progress(None, title, total=total, unit="report") as bar:
                for part in missing:
                    _write(part.path, predictor(part.keys, part.texts))
                    bar.update(len(part.keys))
    with FileLock(run.folder / RANKS_LOCK):
        if (run := Run(run.folder)).info["finished"] or not all(part.path.exists() for part in parts):
            return False
        _merge(run, release, parts)
        run.add_time("predict", time.perf_counter() - started)
        run.update(finished=True)
    return True
