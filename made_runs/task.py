"""What a saved model needs in order to predict without its release."""

from dataclasses import dataclass
from pathlib import Path

from made_dataset.files import read_versioned, write_json
from made_dataset.release import Release
from made_dataset.report import TEMPLATE
from made_dataset.taxonomy import Taxonomy

FORMAT_VERSION = 1
NAME = "task.json"


@dataclass
class Task:
    labels: list[str]
    buckets: dict[str, list[str]]
    taxonomy: Taxonomy
    label_counts: list[int]  # training reports with each label
    n_train: int
    template: str = TEMPLATE
    thresholds: list[float] | None = None  # a classifier predicts a label whose score reaches its threshold

    @classmethod
    def of_release(cls, release: Release) -> "Task":
        counts = [release.manifest["train_label_counts"][label] for label in release.labels]
        return cls(release.labels, release.buckets, release.taxonomy, counts, release.size("train"))

    @classmethod
    def load(cls, model_folder: Path) -> "Task":
        content = read_versioned(model_folder / NAME, FORMAT_VERSION)
        del content["format_version"]
        return cls(taxonomy=Taxonomy.from_json(content.pop("taxonomy")), **content)

    def save(self, model_folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **vars(self), "taxonomy": self.taxonomy.to_json()}
        write_json(model_folder / NAME, content)
