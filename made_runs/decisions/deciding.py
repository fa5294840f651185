"""`made decide`: writes a copy of a run with the same scores and other label sets."""

from functools import partial

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log

from ..run import Run
from ..thresholds import FOLDS
from .label_sets import BALANCED, MACRO_F1, LabelSetRule, recall_of, reports_for_recall
from .steps import require_validation, write_with_step

FEW_FOR_A_BATCH = 500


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
    recall = recall_of(aim)
    # Each fold of the stored validation rows is decided from the other folds.
    needed = recall and -(-reports_for_recall(recall) * FOLDS // (FOLDS - 1))
    if needed and n_reports < needed:
        raise InputError(
            f"{run.folder} has {n_reports:,} validation predictions, and a promise of {aim} needs {needed:,} or more. "
            "Ask for a lower recall, or predict more validation reports."
        )
    if aim == MACRO_F1:
        run.require_benchmark()  # its thresholds come from the test reports
    if aim == MACRO_F1 and metadata.n_rows("test") < FEW_FOR_A_BATCH:
        log.warning(
            f"The thresholds for macro-F1 come from only {metadata.n_rows('test'):,} reports. Those of rare labels "
            "will be low, and give new reports many wrong codes."
        )


def decide(source: StrPath, out: StrPath, aim: str = BALANCED, *, overwrite: bool = False) -> Run:
    """Writes a run with the same scores and other label sets. A report's uncertainty is its new set's expected error.

    Args:
        source: A run that scores every label, with 20 or more validation reports. Calibrate any other first.
        out: The new run's folder.
        aim: `balanced` for Jaccard and macro-F1 together; `macro-f1`, which decides the test reports as one batch; or
            `recall=0.9` for sets that hold that share of a report's labels on average.
        overwrite: Replace another run there.

    Returns:
        The new run.

    Examples:
        >>> decide("runs/baseline", "runs/baseline-recall", "recall=0.9")
    """
    recall_of(aim)
    run = Run(source)
    run.require_finished()
    _require_decidable(run, aim)
    return write_with_step(
        run,
        out,
        "decision",
        partial(LabelSetRule.fit, aim),
        {"decided_for": aim},
        n_folds=FOLDS,
        overwrite=overwrite,
        for_test=LabelSetRule.for_batch,
    )
