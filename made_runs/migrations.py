"""Brings a stored run to today's form as it is loaded, so that no other module knows an earlier one.

Only what is in memory changes. The files stay as they are, and so does `Run.identity`.
"""

from collections.abc import Mapping
from pathlib import Path

from made_core.inventory import Inventory
from made_core.stored import as_typed

from .metadata import EXTERNAL, RunMetadata, default_kind
from .run_files import VALIDATION_SCORES, generations_name
from .task import NAME as TASK

# For each kind of run: the settings that it has not always had, each with the value at which the earlier runs
# behaved. A new option gets its line here, so that the command that started an earlier run still resumes it.
ADDED_SETTINGS: dict[str, dict[str, object]] = {
    "prompted": {"examples_as_turns": False, "nearest_example": "last", "example_template": None, "p_true": False},
    "discriminative": {
        "signal": "entropy",
        "head": "pooled",
        "loss": "bce",
        "label_weighting": "levels",
        "term_learning_rate": None,
        "model_class": None,
        "early_stopping_patience": None,
        "held_out_fold": None,
        "dropout_samples": 0,
        "dropout_samples_rate": 0.1,
    },
    "generative": {"early_stopping_patience": None, "held_out_fold": None, "label_order": "sorted", "shortlist": 0},
}
# The same for `prediction`, once a run has any.
ADDED_PREDICTION: dict[str, dict[str, object]] = {
    "discriminative": {"signal": "entropy"},
    "generative": {"seed_by_text": False},
}


def upgraded_metadata(stored: Mapping[str, object], path: Path) -> RunMetadata:
    """Returns the record of a run, from the content of its `run.json` at `path`."""
    metadata = as_typed(stored, RunMetadata, path)
    metadata.kind = metadata.kind or default_kind(metadata.paradigm, metadata.model)
    metadata.settings = ADDED_SETTINGS.get(metadata.kind, {}) | metadata.settings
    if metadata.prediction:
        metadata.prediction = ADDED_PREDICTION.get(metadata.kind, {}) | metadata.prediction
    if metadata.kind == "prompted":
        metadata.prediction = {"seed_by_text": False, "examples_state_confidence": False} | metadata.prediction
    if metadata.calibrated and not metadata.steps:
        metadata.steps = ["calibration"]
    if metadata.steps:
        metadata.name = None  # it was the name of the run that this one was made from
    elif metadata.kind == EXTERNAL:
        metadata.name = metadata.model
    for counts in (metadata.answers, metadata.validation_answers):
        if "cut_off" in counts:
            counts.setdefault("no_code", counts.get("empty", 0))
    return metadata


def list_expected_files(inventory: Inventory, metadata: RunMetadata) -> None:
    """Adds to the inventory of a run that stored none the files that it must have, so that a lost one is missed."""
    if inventory.is_stored:
        return
    folder = inventory.folder
    is_published = (folder / TASK).exists() and not (folder / "model" / TASK).exists()
    names = [TASK] if is_published else []
    if metadata.finished and (metadata.calibrated or metadata.kind in ("linear", "stack", "discriminative")):
        names.append(VALIDATION_SCORES)
    if metadata.finished and metadata.answers and not is_published:  # publishing may withhold them
        names += map(generations_name, ("validation", "test"))
    inventory.files |= dict.fromkeys(names)
