"""What the reader of a coded sheet must know about how it was made."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from made_dataset.taxonomy import Taxonomy

from ..decisions.notes import label_sets_note
from ..run import Run

_PROBABILITIES = (
    "A confidence is the chance that a code is right. A report's uncertainty is its expected error, from 0 to 1: one "
    "minus the expected Jaccard with a coder's codes. Both hold for reports like those of validation."
)
_RANKS = (
    "A higher confidence and a lower uncertainty are better, but this model's are not calibrated: they rank codes and "
    "reports, and are no chances. `made calibrate` makes them so."
)


def about_entries(
    run: Run,
    taxonomy: Taxonomy,
    n_labels: int,
    always_review: Sequence[str],
    description: str,
    gives_probabilities: bool,
    privacy: str,
) -> dict[str, str]:
    """Returns each entry of the About sheet, by its heading. `privacy` says where the text went."""
    metadata = run.metadata
    release = metadata.release
    name = Path(metadata.model).name if Path(metadata.model).is_absolute() else metadata.model
    until = f", with reports received until {metadata.training_cutoff}" if metadata.training_cutoff else ""
    kinds = f", and the event types {' and '.join(always_review)}" if always_review else ""
    note = label_sets_note(metadata.decided_for)
    return {
        "Purpose": "The codes are suggestions. The model assists a person's coding and does not replace it.",
        "Model": f"{name}, a {description} that knows {n_labels:,} codes. Its run "
        f"is {run.folder.resolve().name}, made on release {release.name} ({release.digest[:12]}){until}.",
        "Terminology": f"IMDRF adverse event terminology, release {taxonomy.release or 'not stated in its file'}. "
        "A code marked as retired was in use in the training reports, and should no longer be filed.",
        "Coded": "Annex A (device problems) and Annex E (clinical signs). Annexes B to D, F and G are not coded.",
        **({"Label sets": note} if note else {}),
        "Always reviewed": f"An empty text, one unlike anything in training, one that lacks a code to file{kinds}.",
        "The numbers": _PROBABILITIES if gives_probabilities else _RANKS,
        "Made": f"{date.today()}. {privacy}",
    }
