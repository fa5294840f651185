"""Predicts a model's own training reports as if it had not met them.

The reports are parted into folds. For each, the weights and neighbours are fitted again on the other folds, and the
model's network or calibration is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_dataset.building.coding_release import CodingRelease
from made_dataset.report import OWN_KEYS, description_of
from made_dataset.storage.release import Release
from made_dataset.text.likeness import near_copy_clusters
from made_dataset.text.multi_hot import multi_hot
from made_runs.cross_fitted import LEAST_SCORE, CrossFittedReport
from made_runs.model import Outputs
from made_runs.run import Run
from made_runs.task import Task
from made_runs.thresholds import FOLDS

from .excerpts import excerpts_of
from .linear import LinearModel, out_of_fold_margins
from .stack.folds import Corpus
from .stack.model import StackModel
from .stack.storage import load_stack
from .stack.training_set import TrainingSet

MAX_HISTORY = 50_000  # reports, whose predictions a model for coding stores


def _group_copies(descriptions: Sequence[str]) -> list[list[int]]:
    """Groups the near-copies. Where those chain most reports together, it groups only equal texts, or else none."""
    for keys in (near_copy_clusters(descriptions).tolist(), descriptions, range(len(descriptions))):
        groups = defaultdict(list)
        for position, key in enumerate(keys):
            groups[key].append(position)
        if 2 * max(map(len, groups.values())) <= len(descriptions):
            break
    return list(groups.values())


class CopyFolds:
    """Some training reports in folds of like size. Copies share a fold, since they would give each other's codes away.

    Attributes:
        rows: The reports' rows in the training split.
        folds: Those of each fold.
        first_copies: For each report, the position in `rows` of the first of its copies.
    """

    def __init__(self, texts: Sequence[str], rows: np.ndarray) -> None:
        self.rows = rows
        self.first_copies = np.zeros(len(rows), int)
        folds: list[list[int]] = [[] for _ in range(FOLDS)]
        for group in sorted(_group_copies([description_of(texts[row]) for row in rows]), key=len, reverse=True):
            min(folds, key=len).extend(group)
            self.first_copies[group] = group[0]
        self.folds = [rows[sorted(fold)] for fold in folds if fold]


def _training_keys(release: Release) -> np.ndarray:
    return release.table("train", ["idx"])["idx"].to_numpy()


def training_reports(release: Release) -> tuple[list[str], sparse.csr_array]:
    """Returns the training texts, and those reports by the release's labels."""
    train = release.table("train", ["text", "labels"])
    return train["text"].to_pylist(), multi_hot(train["labels"].to_pylist(), release.labels)


def stack_outputs(model: StackModel, corpus: Corpus, release: Release, folds: CopyFolds) -> Outputs:
    """Returns the CPU model's out-of-fold outputs for the folds' reports."""
    raw = corpus.out_of_fold_scores(folds.folds, model.scorer.network, corpus.start_without(folds.rows))
    return model.label_sets(raw).outputs(model.task.labels, _training_keys(release)[folds.rows].tolist())


def linear_outputs(model: LinearModel, task: Task, release: Release, folds: CopyFolds) -> Outputs:
    """Returns the linear model's out-of-fold outputs for the folds' reports."""
    scores = model.scores_of_margins(out_of_fold_margins(*training_reports(release), folds.folds))
    return Outputs.of_classifier(task, _training_keys(release)[folds.rows].tolist(), scores)


def out_of_fold_outputs(run: Run, release: Release) -> Outputs:
    """Predicts every training report of a CPU or linear run, each by a model that was fitted without its fold.

    Args:
        run: A finished run of `made baseline`. Its later steps, such as a calibration, are not applied.
        release: The release that it was trained on.

    Returns:
        A row for each training report, in the release's order, with a score for each of the release's labels.
    """
    task = run.task()
    if task.labels != release.labels or task.n_train != release.size("train"):
        raise InputError(f"{run.folder} was not trained on this release's training split. Train it on {release.name}.")
    if task.n_train < 2:
        raise InputError(f"{run.folder} was trained on one report, which makes no folds. Train it on more.")
    folds = CopyFolds(training_reports(release)[0], np.arange(task.n_train))
    if run.metadata.kind == "linear":
        return linear_outputs(LinearModel.load(run.model_folder), task, release, folds)
    model = load_stack(run.model_folder)
    feature_set = model.scorer.extractor.feature_set
    if "embeddings" in feature_set.matchers:
        raise InputError(f"{run.folder} has embeddings that cannot be fitted again on folds. Train it again.")
    return stack_outputs(model, Corpus(TrainingSet.of_release(release, model.whole_task), feature_set), release, folds)


def predict_history(release: Release, predict: Callable[[CopyFolds], Outputs]) -> list[CrossFittedReport] | None:
    """Returns what a model for coding stores about its own reports, and None for any other model.

    Of a very long history it takes the user's own reports first, and then the newest.
    """
    if not isinstance(release, CodingRelease) or release.size("train") < 2:
        return None
    train = release.table("train", ["idx", "text", "labels"])
    keys = train["idx"].to_numpy()
    is_own = (keys >= OWN_KEYS) | np.isin(keys, release.metadata.decided_keys)
    rows = np.sort(np.argsort(is_own, kind="stable")[-MAX_HISTORY:])
    folds = CopyFolds(train["text"].to_pylist(), rows)
    outputs = predict(folds)

    excerpts = excerpts_of(release).take(rows).to_pylist()
    gold = train["labels"].take(rows).to_pylist()
    clusters = keys[rows][folds.first_copies].tolist()
    codes = np.array(outputs.labels)
    history = []
    reports = zip(outputs.rows, outputs.score_matrix(), excerpts, gold, clusters, strict=True)
    for row, scores, excerpt, labels, cluster in reports:
        kept = scores >= LEAST_SCORE
        history.append(
            CrossFittedReport(
                key=row.idx,
                id=excerpt["id"],
                cluster=cluster,
                text=excerpt["text"],
                codes=excerpt["codes"].split(),
                labels=labels,
                predictions=row.predictions,
                scores=dict(zip(codes[kept].tolist(), scores[kept].astype(float).round(4).tolist(), strict=True)),
                uncertainty=row.uncertainty,
            )
        )
    return history
