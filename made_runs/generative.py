"""Finishes the run of any model that writes its labels as text."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from made_dataset.release import Release

from .generations import Generation, generations_file, write_generation_file
from .gold import Gold
from .predictions import Predictions, write_predictions
from .run import Run
from .scoring import pair
from .signals import prediction_of

DEFAULT_SIGNAL = "entropy"  # the paper's best
MIN_REPORTS_TO_CHOOSE = 50


def _choose_signal(validation: Predictions, gold: Gold) -> str:
    if len(validation.rows) < MIN_REPORTS_TO_CHOOSE:
        return DEFAULT_SIGNAL
    scores = pair(validation, gold, skip_missing=True).scores_by_signal()
    merit = {name: found["prr_stable"] for name, found in scores.items() if found["prr_stable"] is not None}
    return max(merit, key=merit.__getitem__, default=DEFAULT_SIGNAL)


def write_generative_predictions(
    run: Run, release: Release, labels: Sequence[str], generations: Mapping[str, Sequence[Generation]], signal: str
) -> None:
    """With `signal="auto"`, the test rows get the one with the best `prr_stable` on validation.

    Validation rows keep the default signal, so that they hold nothing that was fitted on them.
    """
    for split, written in generations.items():
        write_generation_file(generations_file(run.folder, split), written)
    gold = Gold.of_release(release, "validation")
    validation = [
        msgspec.structs.replace(prediction_of(generation), labels=gold.references[generation.idx])
        for generation in generations["validation"]
    ]
    write_predictions(run.predictions_file("validation"), validation)
    if signal == "auto":
        signal = _choose_signal(Predictions.of(validation, gold.labels), gold)
    write_predictions(run.predictions_file("test"), (prediction_of(g, signal) for g in generations["test"]))

    known, answers = set(labels), Counter[str]()
    for generation in generations["test"]:
        answers["empty"] += not generation.predictions
        answers["cut_off"] += generation.finish == "length"
        answers["outside_vocabulary"] += not known.issuperset(generation.predictions)
    run.update(signal=signal, answers=run.info.get("answers", {}) | dict(answers))
