"""Chooses a sweep's settings on validation. Nothing here scores a test report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec

from made_core.errors import InputError
from made_core.files import copy_file
from made_dataset.storage.release import Release
from made_runs.evaluation import METRICS, Gold, load_paired
from made_runs.evaluation.scoring import result_of
from made_runs.reporting.result_tables import SYNTHETIC, Model
from made_runs.reporting.table import Cell as TableCell
from made_runs.reporting.table import Figure, Table
from made_runs.run import Run
from made_runs.run_files import INFO
from made_runs.writer import RunWriter

from .plan import Cell, Sweep


@dataclass
class Candidate:
    """One combination of a sweep's values."""

    sweep: Sweep
    cells: list[Cell]  # one for each seed
    validation: Model | None  # None if a seed failed, since a mean over fewer seeds would not compare
    is_chosen: bool = False

    @property
    def settings(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.cells[0].swept.items())

    def mean(self, metric: str) -> Figure:
        return self.validation.over_seeds(metric) if self.validation else Figure(None)


def _merit(candidate: Candidate) -> float | None:
    """Returns the mean over seeds of the sweep's metric, signed so that more is better."""
    metric = candidate.sweep.metric
    results = list(candidate.validation.runs.values()) if candidate.validation else []
    if not results or any(metric not in result.values for result in results):
        return None
    values = [result.values[metric] for result in results]
    return -fmean(values) if METRICS[metric].lower_is_better else fmean(values)


def choose(cells: Sequence[Cell], failed: Sequence[Cell], release: Release) -> list[Candidate]:
    """Scores the candidates among `cells` on validation, and marks each sweep's best. A tie goes to the first."""
    by_candidate: dict[tuple[Sweep, str], list[Cell]] = {}
    for cell in cells:
        if cell.sweep:
            by_candidate.setdefault((cell.sweep, cell.name), []).append(cell)
    gold = Gold.of_release(release, "validation") if by_candidate else None
    candidates = []
    best: dict[Sweep, tuple[float, Candidate]] = {}
    for (sweep, name), seeds in by_candidate.items():
        candidate = Candidate(sweep, seeds, None)
        candidates.append(candidate)
        if any(cell in failed or not Run(cell.folder).metadata.n_rows("validation") for cell in seeds):
            continue
        results = {cell.folder.name: result_of(load_paired(cell.folder, gold=gold)) for cell in seeds}
        candidate.validation = Model(name, results)
        merit = _merit(candidate)
        if merit is not None and (sweep not in best or merit > best[sweep][0]):
            best[sweep] = (merit, candidate)
    for _, candidate in best.values():
        candidate.is_chosen = True
    return candidates


def copy_chosen(cell: Cell, folder: Path) -> None:
    """Gives a chosen run a name that does not depend on the choice."""
    source = Run(cell.folder)
    metadata = msgspec.structs.replace(source.metadata, chosen_from=cell.folder.name, finished=False)
    names = [name for name in source.inventory.names() if name != INFO]
    is_earlier_choice = False
    if (folder / INFO).exists():
        earlier = Run(folder)
        is_earlier_choice = earlier.metadata.chosen_from is not None
        if not is_earlier_choice:
            raise InputError(f"{folder} holds a run that no sweep chose. Move it away, or give the entry a `name`.")
        earlier.inventory.require_writable(earlier.inventory.layout)  # spares edits
    with RunWriter(folder, metadata, overwrite=is_earlier_choice) as writer:
        copy = writer.start()
        copy.inventory.claim(names)
        for name in names:
            copy_file(source.inventory.checked(name), folder / name)
        copy.update(finished=True)


def sweep_table(candidates: Sequence[Candidate], release: Release) -> Table:
    """Returns every candidate's validation scores."""
    criteria = list(dict.fromkeys(candidate.sweep.metric for candidate in candidates))
    metrics = list(dict.fromkeys([*criteria, "macro_f1", "jaccard"]))
    rows: list[list[TableCell]] = []
    for candidate in candidates:
        verdict = f"by {candidate.sweep.metric}" if candidate.is_chosen else ""
        reports = candidate.validation.first.scope.count if candidate.validation else "failed"
        described = [candidate.sweep.name, candidate.settings, verdict, reports, str(len(candidate.cells))]
        rows.append([*described, *map(candidate.mean, metrics)])
    titles = [METRICS[name].title for name in metrics]
    note = "Validation reports. Means over seeds, with their standard deviation. Only the chosen are scored on test."
    if release.synthetic:
        note += f" {SYNTHETIC}"
    return Table(
        ["Model", "Settings", "Chosen", "Reports", "Seeds", *titles], rows, "sweep", "Sweep", note, spread="sd"
    )
