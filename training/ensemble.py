"""An ensemble: a run that fuses runs of any kind, and holds a copy of each one's model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, as_list, copy_file, digest_of, write_json
from made_core.progress import log
from made_core.stored import as_typed, damaged_file, naming_damage, read_versioned
from made_runs.decisions.fusion import Fusion
from made_runs.decisions.label_sets import BALANCED, LabelSetRule
from made_runs.decisions.steps import require_validation, stored_outputs
from made_runs.metadata import EXTERNAL, AskedReports, AskedSplits, RunMetadata, library_versions
from made_runs.model import BatchModel, Outputs
from made_runs.predictions import Prediction, Signal
from made_runs.run import Run
from made_runs.run_files import INFO, member_folder
from made_runs.screening import familiarity
from made_runs.signals import DISAGREEMENT
from made_runs.task import Task
from made_runs.thresholds import cross_fitted
from made_runs.writer import RunOutputs, RunWriter, gold_matrix
from made_uq_metric.signals import mutual_information

from .models import LoadOptions, load_with

FORMAT_VERSION = 1
KIND = "ensemble"
NAME = "ensemble.json"


def disagreement(label_sets: Sequence[Sequence[str]]) -> float:
    """Returns 1 - the mean Jaccard between each two of the sets."""
    pairs = combinations(map(set, label_sets), 2)
    return 1 - fmean(len(first & second) / len(first | second) if first | second else 1 for first, second in pairs)


def _undecided(members: Sequence[Outputs], probabilities: np.ndarray) -> Outputs:
    """Returns the fused scores, with what the members tell of each report's error, and as yet no label sets."""
    rows = []
    for member_rows in zip(*(outputs.rows for outputs in members), strict=True):
        # Beside dense scores, an uncertainty is an expected error.
        stated = [
            row.uncertainty for row, outputs in zip(member_rows, members, strict=True) if outputs.dense is not None
        ]
        errors = [error for error in stated if error is not None]
        signals = {DISAGREEMENT: Signal(disagreement([row.predictions for row in member_rows]))}
        rows.append(Prediction(member_rows[0].idx, [], uncertainty=fmean(errors) if errors else None, signals=signals))
    # Evidence for a coded sheet comes from the first member that has it.
    return Outputs(
        members[0].labels,
        rows,
        probabilities,
        nearest=next((outputs.nearest for outputs in members if outputs.nearest), None),
        unseen=next((outputs.unseen for outputs in members if outputs.unseen), None),
        failures={key: cause for outputs in members for key, cause in outputs.failures.items()},
    )


@dataclass
class Ensemble:
    """What is fitted on validation: the fusion of the members' scores, and the label sets that follow from it."""

    fusion: Fusion
    decision: LabelSetRule  # under the name that `ensemble.json` has

    @classmethod
    def fit(cls, members: Sequence[Outputs], gold: np.ndarray, task: Task) -> "Ensemble":
        fusion = Fusion.fit(members, gold, task)
        fused = _undecided(members, fusion(members, task))
        return cls(fusion, LabelSetRule.fit(BALANCED, fused, gold, task, is_calibrated=True))

    def __call__(self, members: Sequence[Outputs], task: Task) -> Outputs:
        outputs = self.decision.apply(_undecided(members, self.fusion(members, task)), task)
        scores = [member.dense for member in members if member.dense is not None]
        if len(scores) < 2:
            return outputs
        information = np.empty(scores[0].shape, np.float32)
        for number, of_report in enumerate(zip(*scores, strict=True)):
            information[number] = mutual_information(np.array(of_report))
        return outputs.with_mutual_information(information)


def load_ensemble(run: Run) -> Ensemble:
    """Reads what an ensemble's run fitted, without loading its members."""
    path = run.model_file(NAME)
    return as_typed(read_versioned(path, FORMAT_VERSION), Ensemble, path)


class EnsembleModel(BatchModel):
    """Asks every member about each report. A report that one of them fails on has no answer."""

    gives_probabilities = True

    def __init__(self, run: Run, options: LoadOptions) -> None:
        super().__init__(run.task())
        self.path = run.model_file(NAME)
        self.ensemble = load_ensemble(run)
        members = run.members()
        if len(members) != len(self.ensemble.fusion.scores_all):
            raise damaged_file(self.path, f"it is not for the {len(members)} members that {INFO} lists")
        for member in members:
            if member.metadata.kind == EXTERNAL:
                raise InputError(
                    f"{run.folder} cannot code new reports: its member {member.metadata.model} holds predictions, and "
                    "no model that MADE can load. Add that model as a kind, or make the ensemble without it."
                )
        self.members = []
        for number, member in enumerate(members):
            answers = options.answers and options.answers.with_name(f"{options.answers.name}-{number}")
            base_url = options.base_url if member.is_served else None
            self.members.append(load_with(member, replace(options, base_url=base_url, answers=answers)))
        self.batch_size = min(BatchModel.batch_size, *(model.batch_size for model in self.members))
        descriptions = "; ".join(model.description.rstrip(",") for model in self.members)
        self.description = f"fusion of {len(self.members)} models ({descriptions})"

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        members = [model.outputs(keys, texts) for model in self.members]
        with naming_damage(self.path):
            return self.ensemble(members, self.task)


def _require_compatible(runs: Sequence[Run]) -> None:
    if len(runs) < 2:
        raise InputError("An ensemble needs two or more runs. To change one run's label sets, use made decide.")
    first = runs[0]
    folders = set()
    for run in runs:
        run.require_finished()
        run.require_benchmark()
        if run.folder.resolve() in folders:
            raise InputError(f"{run.folder} is named twice. Name each run once.")
        folders.add(run.folder.resolve())
        releases = [one.metadata.release for one in (first, run)]
        if releases[0].digest != releases[1].digest:
            names = [f"{release.name} ({release.digest[:12]})" for release in releases]
            raise InputError(
                f"{first.folder} was made on release {names[0]}, and {run.folder} on {names[1]}. The members of an "
                "ensemble must predict the same release: make one of them again on the other's."
            )
        if run.task().labels != first.task().labels:
            raise InputError(f"{first.folder} and {run.folder} know different labels. Train them on one release.")
        if run.metadata.kind == EXTERNAL:
            log.warning(f"{run.folder} holds no model, so the ensemble can be scored but cannot code new reports.")


def _common_reports(runs: Sequence[Run], split: str) -> AskedReports:
    """Returns the reports that every run asked for."""
    asked = [run.metadata.reports[split] for run in runs]
    samples = [reports.idx for reports in asked if reports.idx is not None]
    if not samples:
        return asked[0]
    common = set.intersection(*map(set, samples))
    most = max(reports.asked for reports in asked)
    if len(common) < most:
        log.warning(f"The ensemble has the {len(common):,} {split} reports that all runs predict, of up to {most:,}.")
    return AskedReports(len(common), asked[0].of, [key for key in samples[0] if key in common])


def _metadata(runs: Sequence[Run]) -> RunMetadata:
    reports = AskedSplits(_common_reports(runs, "validation"), _common_reports(runs, "test"))
    failed = {}
    for failure in (failure for run in runs for failure in run.metadata.failed):
        asked = reports[failure.split].idx
        if asked is None or failure.idx in asked:
            failed[failure.split, failure.idx] = failure
    names = [Path(run.metadata.model).name for run in runs]
    cutoffs = [run.metadata.training_cutoff for run in runs]
    return RunMetadata(
        finished=False,
        kind=KIND,
        paradigm=KIND,
        model=" + ".join(names),
        seed=0,
        settings={"members": digest_of([run.identity for run in runs])},
        release=runs[0].metadata.release,
        training_cutoff=max(filter(None, cutoffs), default=None),
        reports=reports,
        versions=library_versions(),
        timings={},
        columns=runs[0].metadata.columns,
        members=names,
        failed=list(failed.values()),
    )


def _answered(runs: Sequence[Run], task: Task, split: str) -> tuple[list[Outputs], dict[int, list[str]]]:
    """Returns each run's outputs for the reports that all of them answered, in one order, and any gold labels."""
    stored = [stored_outputs(run, task.labels, split) for run in runs]
    positions = [{row.idx: number for number, row in enumerate(outputs.rows)} for outputs, _ in stored]
    keys = [key for key in positions[0] if all(key in position for position in positions)]
    members = [
        outputs.take(np.array([position[key] for key in keys], dtype=int))
        for (outputs, _), position in zip(stored, positions, strict=True)
    ]
    gold = stored[0][1]
    return members, {key: gold[key] for key in keys if key in gold}


def _save_model(members: Sequence[Run], task: Task, ensemble: Ensemble, draft: Path) -> None:
    for number, member in enumerate(members):
        folder = draft / member_folder(number)
        for name, path in member.model_files().items():
            copy_file(path, folder / name)
        write_json(folder / INFO, member.metadata.to_dict())
    summaries = [member.model_file(familiarity.NAME) for member in members if member.has_model_file(familiarity.NAME)]
    if summaries:
        copy_file(summaries[0], draft / familiarity.NAME)
    write_json(draft / NAME, {"format_version": FORMAT_VERSION, **msgspec.to_builtins(ensemble)})
    task.save(draft)


def write_ensemble(sources: Sequence[StrPath], out: StrPath, *, overwrite: bool = False) -> Run:
    """Fuses finished runs from what they stored. No model is loaded, and no server is asked.

    Args:
        sources: Two or more runs of any kind, on one release, with 20 or more validation reports in common.
        out: The new run's folder. It gets a copy of each member's model, and needs their folders no more.
        overwrite: Replace another run there.

    Returns:
        The new run, which predicts the reports that all members answered.

    Examples:
        >>> write_ensemble(["runs/baseline", "runs/mine"], "runs/ensemble")
    """
    runs = [Run(source) for source in as_list(sources)]
    _require_compatible(runs)
    for member in runs:
        member.require_outside(Path(out))
        member.model_files()  # so that damage is found before the output is touched
    task = replace(runs[0].task(), thresholds=None)

    with RunWriter(out, _metadata(runs), overwrite=overwrite) as writer:
        validation, references = _answered(runs, task, "validation")
        require_validation("What the runs have in common", len(references), "an ensemble")
        test, _ = _answered(runs, task, "test")
        if not test[0].rows:
            raise InputError("The runs have no test report in common. Predict again, with the same --max_eval_samples.")
        gold = gold_matrix(references, task.labels)
        ensemble = Ensemble.fit(validation, gold, task)

        def out_of_fold(held: np.ndarray) -> Outputs:
            fitted = Ensemble.fit([outputs.take(~held) for outputs in validation], gold[~held], task)
            return fitted([outputs.take(held) for outputs in validation], task)

        held_out = cross_fitted(out_of_fold, Outputs.concatenate, len(gold))
        outputs = RunOutputs(held_out, references, ensemble(test, task))
        return writer.write(outputs, partial(_save_model, runs, task, ensemble), timed_as=KIND)
