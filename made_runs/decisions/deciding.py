"""`made decide`: writes a copy of a run with the same scores and other label sets."""

import math
from functools import partial

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log

from ..model import Outputs
from ..run import Run
from ..task import Task
from ..thresholds import FOLDS
from .label_sets import BALANCED, BUCKET_RECALL, CONFIDENCE, MACRO_F1, RECALL, Aim, LabelSetRule, reports_for_recall
from .steps import LABEL_SETS, load_step, require_validation, write_with_step

FEW_FOR_A_BATCH = 500
_NOTES = {
    BALANCED: "The label sets are chosen for Jaccard and macro-F1 together. Each report is decided by itself.",
    MACRO_F1: (
        "The label sets are chosen for macro-F1, so they hold more rare codes, and more wrong ones. The test reports "
        "were decided as one batch: each one's set depends on the scores of the others, though on no gold label. A new "
        "report, alone or in a sheet, is decided by itself, with the thresholds of that batch. Expect a somewhat lower "
        "macro-F1 there."
    ),
    RECALL: (
        "The label sets are wide, so as to hold on average a share of {recall} of a report's labels, ancestors "
        "included. That holds over reports like those of validation, and not for each one. Each report is decided by "
        "itself."
    ),
    BUCKET_RECALL: (
        "The label sets are chosen to find a share of {recall} of the true labels in each frequency bucket, with a "
        "confidence of {confidence:.0%} for each. That holds over reports like those of validation, and not for each "
        "report or each label. Each report is decided by itself."
    ),
}


def _refusals(rule: LabelSetRule) -> str:
    return " ".join(
        f"There is no guarantee for the {bucket.replace('_', ' ')} bucket: {cause}."
        for bucket, cause in rule.refused_buckets.items()
    )


def label_sets_note(run: Run) -> str | None:
    """Returns what a reader must know about the run's label sets, or None if they are its model's own.

    The console, the About sheet and the model card all say this.
    """
    if not run.metadata.decided_for:
        return None
    aim = Aim.of(run.metadata.decided_for)
    note = _NOTES[aim.name].format(recall=aim.recall, confidence=CONFIDENCE)
    return f"{note} {_refusals(load_step(run, LABEL_SETS, LabelSetRule))}".strip()


def _require_decidable(run: Run, aim: str) -> None:
    metadata = run.metadata
    if metadata.decided_for:
        raise InputError(
            f"{run.folder} is decided already, for {metadata.decided_for}. Decide from the run that it was made from."
        )
    n_reports = metadata.n_rows("validation")
    require_validation(run.folder, n_reports, "a decision")
    labels = run.task().labels
    if run.validation_scores(len(labels)) is None and np.isnan(run.validation(labels)[0].scores.matrix).any():
        raise InputError(
            f"{run.folder} does not score every label. Calibration gives it those scores: type made calibrate "
            f"{run.folder} --out DIR, and decide from that run."
        )
    # Each fold of the stored validation rows is decided from the other folds.
    needed = math.ceil(reports_for_recall(Aim.of(aim).recall) * FOLDS / (FOLDS - 1))
    if n_reports < needed:
        raise InputError(
            f"{run.folder} has {n_reports:,} validation predictions, and a guarantee of {aim} needs {needed:,} or "
            "more. Ask for a lower recall, or predict more validation reports."
        )
    if aim == MACRO_F1:
        run.require_benchmark()  # its thresholds come from the test reports
    if aim == MACRO_F1 and metadata.n_rows("test") < FEW_FOR_A_BATCH:
        log.warning(
            f"The thresholds for macro-F1 come from only {metadata.n_rows('test'):,} reports. Those of rare labels "
            "will be low, and give new reports many wrong codes."
        )


def _for_test(rule: LabelSetRule, test: Outputs, task: Task) -> LabelSetRule:
    """Refuses a rule that would guarantee nothing, before any of the run is written."""
    if rule.refused_buckets and len(rule.refused_buckets) == sum(map(bool, task.buckets.values())):
        raise InputError(
            f"Validation supports {rule.aim} in no bucket. {_refusals(rule)} Ask for a lower recall, or predict more "
            "validation reports."
        )
    return rule.for_batch(test, task)


def decide(source: StrPath, out: StrPath, aim: str = BALANCED, *, overwrite: bool = False) -> Run:
    """Writes a run with the same scores and other label sets. A report's uncertainty is its new set's expected error.

    Args:
        source: A run that scores every label, with 20 or more validation reports. Calibrate any other first.
        out: The new run's folder.
        aim: `balanced` for Jaccard and macro-F1 together; `macro-f1`, which decides the test reports as one batch;
            `recall=0.9` for sets that hold that share of a report's labels on average; or `bucket-recall=0.8` for sets
            that find that share of the true labels in each frequency bucket that validation can support.
        overwrite: Replace another run there.

    Returns:
        The new run.

    Examples:
        >>> decide("runs/baseline", "runs/baseline-recall", "recall=0.9")
    """
    Aim.of(aim)
    run = Run(source)
    run.require_finished()
    _require_decidable(run, aim)
    return write_with_step(
        run,
        out,
        LABEL_SETS,
        partial(LabelSetRule.fit, aim),
        {"decided_for": aim},
        n_folds=FOLDS,
        overwrite=overwrite,
        for_test=_for_test,
    )
