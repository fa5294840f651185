"""What a saved model needs in order to predict without its release."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from made_core.files import write_json
from made_core.stored import as_typed, damaged_file, naming_damage, read_versioned
from made_dataset.report import TEMPLATE
from made_dataset.storage.release import Release
from made_dataset.taxonomy import Taxonomy

FORMAT_VERSION = 1
NAME = "task.json"


class _StoredTask(msgspec.Struct):
    labels: list[str]
    buckets: dict[str, list[str]]
    taxonomy: dict[str, object]
    label_counts: list[int]
    n_train: int
    template: str
    thresholds: list[float] | None


@dataclass
class Task:
    """What a saved model needs in order to predict without its release. It is a run's `model/task.json`.

    Attributes:
        labels: The codes that the model knows, in the order of its scores.
        buckets: The labels of each frequency bucket.
        taxonomy: Each code's term and its paths.
        label_counts: How many training reports have each label.
        n_train: How many training reports there are.
        template: How a report's fields become the model's text.
        thresholds: A classifier predicts a label whose score reaches its threshold.
    """

    labels: list[str]
    buckets: dict[str, list[str]]
    taxonomy: Taxonomy
    label_counts: list[int]
    n_train: int
    template: str = TEMPLATE
    thresholds: list[float] | None = None

    @classmethod
    def of_release(cls, release: Release) -> "Task":
        counts = [release.metadata.train_label_counts[label] for label in release.labels]
        return cls(release.labels, release.buckets, release.taxonomy, counts, release.size("train"))

    @classmethod
    def load(cls, model_folder: Path) -> "Task":
        path = model_folder / NAME
        stored = as_typed(read_versioned(path, FORMAT_VERSION), _StoredTask, path)
        with naming_damage(path):
            taxonomy = Taxonomy.from_json(stored.taxonomy)
        task = cls(
            stored.labels,
            stored.buckets,
            taxonomy,
            stored.label_counts,
            stored.n_train,
            stored.template,
            stored.thresholds,
        )
        lengths = {len(task.labels), len(task.label_counts), len(task.thresholds or task.labels)}
        bucketed = {label for labels in task.buckets.values() for label in labels}
        if len(lengths) > 1 or not bucketed <= set(task.labels) <= set(task.taxonomy):
            raise damaged_file(path, "its labels do not match its counts, thresholds, buckets or taxonomy")
        return task

    def save(self, model_folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **vars(self), "taxonomy": self.taxonomy.to_json()}
        write_json(model_folder / NAME, content)
