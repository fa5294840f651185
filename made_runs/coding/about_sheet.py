"""What the reader of a coded sheet must know about how it was made."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from ..decisions.deciding import label_sets_note
from ..model import BatchModel
from ..run import Run
from .rules.fileable import MIN_CONFIDENCE

_PROBABILITIES = (
    "A confidence is the chance that a code is right. A report's uncertainty is its expected error, from 0 to 1: one "
    "minus the expected Jaccard with a coder's codes. Both hold for reports like those of validation."
)
_RANKS = (
    "A higher confidence and a lower uncertainty are better, but this model's are not calibrated: they rank codes and "
    "reports, and are no chances. `made calibrate` makes them so."
)
_SUGGESTIONS = (
    'A code that the text denies, as in "no leak", is not suggested. An accepted row has a current code in each annex, '
    f"none under {MIN_CONFIDENCE:.0%}, none that another contradicts, and none that differs from the row's own codes. "
    "The words shown with a code are those of the report that match its term or definition; the model may have gone "
    "by others too."
)


def _always_reviewed(always_review: Sequence[str]) -> str:
    text = (
        "A row always needs review if its text is empty, has nothing to code or is unlike anything in training, if its "
        "codes cannot be filed as they are, or if its event type is unknown."
    )
    if not always_review:
        return f"{text} The texts were not checked for a death or serious harm."
    return (
        f"{text} So does one of the type {' or '.join(always_review)}, and one whose text says anything that the "
        "model's harmless training reports do not say. That check goes by the wording and can miss harm, so it does "
        "not replace a decision on whether to report."
    )


def about_entries(run: Run, model: BatchModel, always_review: Sequence[str], privacy: str) -> dict[str, str]:
    """Returns each entry of the About sheet, by its heading. `privacy` says where the text went."""
    metadata = run.metadata
    release = metadata.release
    name = Path(metadata.model).name if Path(metadata.model).is_absolute() else metadata.model
    until = f", with reports received until {metadata.training_cutoff}" if metadata.training_cutoff else ""
    edition = model.task.taxonomy.release or "not stated in its file"
    note = label_sets_note(run)
    return {
        "Purpose": "The codes are suggestions. The model assists a person's coding and does not replace it.",
        "Model": f"{name}, a {model.description} that knows {len(model.task.labels):,} codes. Its run "
        f"is {run.folder.resolve().name}, made on release {release.name} ({release.digest[:12]}){until}.",
        "Terminology": f"IMDRF adverse event terminology, release {edition}. "
        "A code marked as retired was in use in the training reports, and should no longer be filed.",
        "Coded": "Annex A (device problems) and Annex E (clinical signs). Annexes B to D, F and G are not coded.",
        **({"Label sets": note} if note else {}),
        "Suggestions": _SUGGESTIONS,
        "Always reviewed": _always_reviewed(always_review),
        "The numbers": _PROBABILITIES if model.gives_probabilities else _RANKS,
        "Made": f"{date.today()}. {privacy}",
    }
