"""What `--teacher` names, and its scores for the training reports. Those of a run are stored, a fold to a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from made_core.errors import InputError
from made_core.files import digest_of, one_writer, sha256, write_arrays
from made_core.progress import log, progress
from made_core.stored import naming_damage, read_arrays, require_version
from made_dataset.storage.release import Release
from made_dataset.text.multi_hot import multi_hot
from made_runs.model import BatchModel
from made_runs.predictions import read_predictions
from made_runs.run import Run

from ..models import LoadOptions
from ..options.arguments import DiscArguments
from ..options.ranks import Ranks
from .folds import Fold, Workplace
from .out_of_fold import OutOfFold, require_teachable

FORMAT_VERSION = 1
# Lower scores are taken as 0, which keeps those of 300,000 reports small.
NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class TeacherScores:
    """A teacher's probabilities for some reports.

    Attributes:
        matrix: Reports by labels.
        is_given: For each report, whether the teacher answered.
    """

    matrix: sparse.csr_array
    is_given: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, chosen: np.ndarray, is_given: np.ndarray) -> Self:
        """A label whose score is NaN gets 1 if the teacher chose it, and 0 if not."""
        filled = np.where(np.isnan(scores), chosen, scores).astype(np.float32)
        return cls(sparse.csr_array(np.where(filled < NEGLIGIBLE, 0, filled)), is_given)

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        matrix = sparse.vstack([part.matrix for part in parts], format="csr")
        return cls(matrix, np.concatenate([part.is_given for part in parts]))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.matrix[rows], self.is_given[rows])

    def dense(self, rows: np.ndarray) -> np.ndarray:
        """Returns these reports by labels, with NaN for a report that has no answer."""
        return np.where(self.is_given[rows, None], self.matrix[rows].toarray(), np.nan)

    def save(self, path: Path) -> None:
        matrix = self.matrix
        arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "is_given": self.is_given}
        write_arrays(path, arrays | {"shape": np.array(matrix.shape), "format_version": np.array([FORMAT_VERSION])})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = read_arrays(path)
        with naming_damage(path):
            require_version(arrays["format_version"].item(), FORMAT_VERSION, path)
            matrix = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), tuple(arrays["shape"]))
            matrix.check_format()
            return cls(matrix, arrays["is_given"].reshape(matrix.shape[0]))


def _ask(model: BatchModel, reports: pa.Table, title: str) -> TeacherScores:
    keys = reports["idx"].to_pylist()
    texts = reports["text"].to_pylist()
    parts = []
    with progress(None, title, total=len(keys), unit="report") as bar:
        for start in range(0, len(keys), model.batch_size):
            batch = slice(start, start + model.batch_size)
            outputs = model.outputs(keys[batch], texts[batch])
            is_given = np.array([key not in outputs.failures for key in keys[batch]])
            parts.append(TeacherScores.of(outputs.score_matrix(), outputs.chosen(), is_given))
            bar.update(len(is_given))
    return TeacherScores.concatenate(parts)


class Teacher:
    """A finished run on the student's release, or a predictions file for its training reports.

    Attributes:
        settings: What the student's run records of it.
        workplace: Where its scores are kept. That is outside the student's run, so that students share it.
    """

    def __init__(self, options: DiscArguments, release: Release, output_dir: str) -> None:
        """Raises `InputError` for what cannot teach. It loads no model, and asks no server."""
        assert options.teacher
        self.options = options
        self.release = release
        self.path = Path(options.teacher)
        self.run = None if self.path.is_file() else Run(options.teacher)
        self.settings: dict[str, object] = {
            "teacher": self.path.resolve().name,
            "teacher_weight": options.teacher_weight,
        }
        if self.run:
            self._require_suitable(self.run, Path(output_dir))
            self.settings["teacher_folds"] = options.teacher_folds
        self.settings["teacher_identity"] = self.run.identity if self.run else sha256(self.path)
        allowed = LoadOptions(
            release.address, options.teacher_base_url, options.allow_remote, trust_code=options.trust_code
        )
        root = Path(options.teacher_dir or Path(output_dir).resolve().parent / "teachers")
        self.workplace = Workplace(release, root, allowed)

    def _require_suitable(self, run: Run, output_dir: Path) -> None:
        run.require_finished()
        run.require_outside(output_dir)
        if run.metadata.for_coding:
            raise InputError(
                f"{run.folder} is a model for coding. It learned from validation and test too, and would pass them on "
                "to its student. Train the teacher with: made baseline --for benchmark"
            )
        if run.metadata.release.digest != self.release.digest:
            raise InputError(
                f"{run.folder} was made on other data, release {run.metadata.release.name} as it was then, so it may "
                f"know reports that release {self.release.name} holds out. Make the teacher again on this release."
            )
        require_teachable(run, self.options.trust_code)

    def scores(self, reports: pa.Table) -> TeacherScores:
        """Returns the teacher's scores for some training reports, in their order."""
        scores = self._scores_of_run(self.run, reports) if self.run else self._scores_of_file(reports)
        if not scores.is_given.any():
            raise InputError(f"{self.path} has an answer for none of the training reports, so it has nothing to teach.")
        if missing := int((~scores.is_given).sum()):
            log.warning(
                f"The teacher has no answer for {missing:,} of {len(reports):,} training reports. The student learns "
                "those from their labels alone."
            )
        return scores

    def _scores_of_file(self, reports: pa.Table) -> TeacherScores:
        labels = self.release.labels
        predictions = read_predictions(self.path, labels)
        chosen = multi_hot((row.predictions for row in predictions.rows), labels).toarray()
        of_file = TeacherScores.of(predictions.scores.matrix, chosen, np.ones(len(chosen), dtype=bool))
        positions = {row.idx: position for position, row in enumerate(predictions.rows)}
        rows = np.array([positions.get(key, -1) for key in reports["idx"].to_pylist()])
        return TeacherScores(of_file.matrix[rows], rows >= 0)

    def _scores_of_run(self, run: Run, reports: pa.Table) -> TeacherScores:
        options = self.options
        models = OutOfFold(run, self.workplace)
        all_keys = self.release.table("train", ["idx"])["idx"].to_numpy()
        parts = []
        positions = []
        for number in range(1, options.teacher_folds + 1):
            fold = Fold(number, options.teacher_folds)
            rows = np.flatnonzero(np.isin(reports["idx"].to_numpy(), all_keys[fold.mask(len(all_keys))]))
            if len(rows):
                parts.append(self._scores_of_fold(models, fold, reports.take(rows)))
                positions.append(rows)
        return TeacherScores.concatenate(parts).take(np.argsort(np.concatenate(positions)))

    def _scores_of_fold(self, models: OutOfFold, fold: Fold, reports: pa.Table) -> TeacherScores:
        # The timings tell a teacher from one that was trained again under the same settings.
        digest = digest_of([models.run.metadata.timings, reports["idx"].to_pylist()])
        folder = self.workplace.folder_of(models.run)
        path = folder / f"{fold.name}-{digest[:16]}.npz"
        stored = TeacherScores.load(path) if path.is_file() else None
        has_other_ranks = Ranks.of_environment().world > 1
        # One process asks again for the answers that are missing. Those that were given are in the answer store.
        if stored and (has_other_ranks or stored.is_given.all()):
            return stored
        if has_other_ranks:
            raise InputError(
                "A teacher scores the training reports in one process, and this launch has several. First run the "
                "same command with python and --teacher_only, and then launch it again."
            )
        with one_writer(folder / ".lock", folder):
            scores = _ask(models.without(fold), reports, f"Asking the teacher, fold {fold.number} of {fold.count}")
            scores.save(path)
        return scores
