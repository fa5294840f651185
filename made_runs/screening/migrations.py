"""Gives any run today's summary of its reports. What its own file lacks is taken from its dataset, if possible."""

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log
from made_dataset.building.coding_release import CodingRelease

from ..run import Run
from .familiarity import NAME, Familiarity


def _is_complete(known: Familiarity, run: Run) -> bool:
    """The model may have gone on to predict another release, whose validation reports the summary lacks."""
    has_validation = known.validation_positions([row.idx for row in run.validation_rows()]) is not None
    return has_validation and known.harmless_wording is not None


def familiarity_of(run: Run, dataset: StrPath | None = None) -> Familiarity | None:
    """Returns a run's summary of its reports, as far as it can be had. `dataset` is where its dataset has moved to."""
    known = Familiarity.load(run.model_file(NAME).parent) if run.has_model_file(NAME) else None
    if known and _is_complete(known, run):
        return known
    try:
        release = run.release(dataset)
        if run.metadata.for_coding:
            release = CodingRelease(release, run.metadata.reports.validation.of)
    except InputError:
        return known
    log.info("This run has no full summary of its reports, so that is taken from its dataset.")
    return known.completed(release) if known else Familiarity.of_release(release)
