"""Finishes the run of any model that writes its labels as text."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from made_dataset.release import Release

from .evaluation.gold import Gold
from .evaluation.pairing import pair
from .evaluation.scoring import scores_by_signal
from .generations import Generation, generations_file, write_generation_file
from .predictions import Predictions, write_predictions
from .run import Run
from .signals import NAMES, prediction_of, signals_of

MIN_REPORTS_TO_CHOOSE = 50


def _default_signal(generations: Sequence[Generation]) -> str:
    """Entropy, the paper's best, or where most answers lack it the next that they have."""
    counts = Counter(name for generation in generations[:200] for name in signals_of(generation))
    return next((name for name in NAMES if 2 * counts[name] > max(counts.values(), default=0)), NAMES[0])


def _choose_signal(validation: Predictions, gold: Gold, default: str) -> str:
    if len(validation.rows) < MIN_REPORTS_TO_CHOOSE:
        return default
    scores = scores_by_signal(pair(validation, gold, skip_missing=True))
    merit = {name: found["prr_stable"] for name, found in scores.items() if found["prr_stable"] is not None}
    return max(merit, key=merit.__getitem__, default=default)


def write_generative_predictions(
    run: Run, release: Release, labels: Sequence[str], generations: Mapping[str, Sequence[Generation]], signal: str
) -> None:
    """With `signal="auto"`, the test rows get the one with the best `prr_stable` on validation.

    Validation rows keep the default signal, so that they hold nothing that was fitted on them.
    """
    for split, written in generations.items():
        write_generation_file(generations_file(run.folder, split), written)
    gold = Gold.of_release(release, "validation")
    default = _default_signal(generations["validation"] or generations["test"])
    validation = [
        msgspec.structs.replace(prediction_of(generation, default), labels=gold.references[generation.idx])
        for generation in generations["validation"]
    ]
    write_predictions(run.predictions_file("validation"), validation)
    if signal == "auto":
        signal = _choose_signal(Predictions.of(validation, gold.labels), gold, default)
    write_predictions(run.predictions_file("test"), (prediction_of(g, signal) for g in generations["test"]))

    known, answers = set(labels), Counter[str]()
    for generation in generations["test"]:
        answers["empty"] += not generation.predictions
        answers["cut_off"] += generation.finish == "length"
        answers["outside_vocabulary"] += not known.issuperset(generation.predictions)
    run.update(signal=signal, answers=run.info.get("answers", {}) | dict(answers))
