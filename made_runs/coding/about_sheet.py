"""What the reader of a coded sheet must know about how it was made."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from made_dataset.taxonomy import Taxonomy

from ..decisions.notes import label_sets_note
from ..run import Run
from .fileable import MIN_CONFIDENCE

_PROBABILITIES = (
    "A confidence is the chance that a code is right. A report's uncertainty is its expected error, from 0 to 1: one "
    "minus the expected Jaccard with a coder's codes. Both hold for reports like those of validation."
)
_RANKS = (
    "A higher confidence and a lower uncertainty are better, but this model's are not calibrated: they rank codes and "
    "reports, and are no chances. `made calibrate` makes them so."
)
_SUGGESTIONS = (
    'A code that the text denies, as in "no leak", is not suggested. An accepted row has only current codes, none of '
    f"them under {MIN_CONFIDENCE:.0%}, and none that another contradicts. The words shown with a code are those of the "
    "report that match its term or definition; the model may have gone by others too."
)


def _always_reviewed(always_review: Sequence[str], checks_harm: bool) -> str:
    text = (
        "A text that is empty, has nothing to code, is not in English or is unlike anything in training; codes that "
        "cannot be filed as they are; and an unknown event type."
    )
    if always_review:
        text += f" Also the event types {' and '.join(always_review)}."
    if not checks_harm:
        return f"{text} The texts were not checked for a death or serious harm."
    return (
        f"{text} Also a text that describes a death or serious harm. That check goes by the wording and misses some, "
        "so it does not replace a decision on whether to report."
    )


def about_entries(
    run: Run,
    taxonomy: Taxonomy,
    n_labels: int,
    always_review: Sequence[str],
    description: str,
    gives_probabilities: bool,
    privacy: str,
    checks_harm: bool = False,
) -> dict[str, str]:
    """Returns each entry of the About sheet, by its heading. `privacy` says where the text went."""
    metadata = run.metadata
    release = metadata.release
    name = Path(metadata.model).name if Path(metadata.model).is_absolute() else metadata.model
    until = f", with reports received until {metadata.training_cutoff}" if metadata.training_cutoff else ""
    note = label_sets_note(metadata.decided_for)
    return {
        "Purpose": "The codes are suggestions. The model assists a person's coding and does not replace it.",
        "Model": f"{name}, a {description} that knows {n_labels:,} codes. Its run "
        f"is {run.folder.resolve().name}, made on release {release.name} ({release.digest[:12]}){until}.",
        "Terminology": f"IMDRF adverse event terminology, release {taxonomy.release or 'not stated in its file'}. "
        "A code marked as retired was in use in the training reports, and should no longer be filed.",
        "Coded": "Annex A (device problems) and Annex E (clinical signs). Annexes B to D, F and G are not coded.",
        **({"Label sets": note} if note else {}),
        "Suggestions": _SUGGESTIONS,
        "Always reviewed": _always_reviewed(always_review, checks_harm),
        "The numbers": _PROBABILITIES if gives_probabilities else _RANKS,
        "Made": f"{date.today()}. {privacy}",
    }
