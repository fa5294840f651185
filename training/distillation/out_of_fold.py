"""Each kind of run as it would be had it not learned from one fold of the training reports.

A model repeats the labels of the reports that it learned from, so its own scores for them would teach nothing new.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from made_core.errors import InputError
from made_runs.decisions.steps import require_trusted_signals, with_steps
from made_runs.metadata import FINE_TUNED_KINDS
from made_runs.model import BatchModel, Outputs
from made_runs.run import Run

from ..ensemble import KIND as ENSEMBLE
from ..ensemble import load_ensemble
from ..models import load_with
from ..options.recipe_files import CPU_MODELS
from ..options.user_code import require_trust
from .folds import Fold, Workplace, require_retrainable, trained_without

PROMPTED = "prompted"
ANSWERS = "answers.sqlite"  # in a prompted teacher's folder


def require_teachable(run: Run, trust_code: bool) -> None:
    """Raises `InputError` unless the run, and each of its members, can score the training reports out of fold."""
    for one in run.with_members():
        kind = one.metadata.kind
        require_trust(one, trust_code)
        require_trusted_signals(one, trust_code)
        if kind in FINE_TUNED_KINDS:
            require_retrainable(one, trust_code)
        elif kind == PROMPTED and one.metadata.settings.get("trained_run"):
            raise InputError(f"{one.folder} asks a model that learned from train. Give that model's own run.")
        elif kind not in (*CPU_MODELS, PROMPTED, ENSEMBLE):
            raise InputError(
                f"MADE cannot train {one.metadata.model} again without some reports. Predict the training reports out "
                "of fold yourself, and give that predictions file as --teacher."
            )


class _Function(BatchModel):
    def __init__(self, run: Run, outputs: Callable[[Sequence[int], Sequence[str]], Outputs]) -> None:
        super().__init__(run.task())
        self.function = outputs

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        return self.function(keys, texts)


class OutOfFold:
    """Gives a run's model without any one fold."""

    def __init__(self, run: Run, workplace: Workplace) -> None:
        self.run = run
        self.workplace = workplace
        self.options = workplace.options if run.is_served else replace(workplace.options, base_url=None)
        self.members = [OutOfFold(member, workplace) for member in run.members()]
        self._of_cpu_model: Outputs | None = None

    def without(self, fold: Fold) -> BatchModel:
        """Returns a model for the fold's reports, with the run's calibration and other steps on top."""
        kind = self.run.metadata.kind
        if kind == PROMPTED:
            return self._prompted(fold)
        if kind == ENSEMBLE:
            model = self._ensemble(fold)
        elif kind in FINE_TUNED_KINDS:
            retrained = load_with(trained_without(self.run, fold, self.workplace), self.options)
            model = _Function(self.run, retrained.outputs)  # which, unlike a run's own model, can take other steps
        else:
            model = _Function(self.run, self._cpu_outputs)
        return with_steps(model, self.run, self.options.trust_code)

    def _prompted(self, fold: Fold) -> BatchModel:
        """Its weights learned nothing from train, but its examples and its shortlist come from there."""
        keys = self.workplace.release.table("train", ["idx"])["idx"].to_numpy()
        held_out = frozenset(keys[fold.mask(len(keys))].tolist())
        folder = self.workplace.folder_of(self.run)
        folder.mkdir(parents=True, exist_ok=True)
        return load_with(self.run, replace(self.options, held_out=held_out, answers=folder / ANSWERS))

    def _ensemble(self, fold: Fold) -> BatchModel:
        ensemble = load_ensemble(self.run)
        task = self.run.task()
        members = [member.without(fold) for member in self.members]
        return _Function(self.run, lambda keys, texts: ensemble([one.outputs(keys, texts) for one in members], task))

    def _cpu_outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        """The CPU models have folds of their own, and score all the training reports at once."""
        from ..cpu.cross_fitting import out_of_fold_outputs  # other trainings need none of its libraries

        if self._of_cpu_model is None:
            self._of_cpu_model = out_of_fold_outputs(self.run, self.workplace.release)
        positions = {row.idx: position for position, row in enumerate(self._of_cpu_model.rows)}
        return self._of_cpu_model.take(np.array([positions[key] for key in keys]))
