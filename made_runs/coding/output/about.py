"""What the reader of a coded sheet must know about how it was made."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from made_dataset.reviews.columns import RECORD
from made_dataset.taxonomy import LABEL_ANNEXES, Taxonomy
from made_runs.decisions.deciding import label_sets_note
from made_runs.model import BatchModel
from made_runs.run import Run

from ..rules.fileable import MIN_CONFIDENCE
from ..sheet import CodedSheet

_WHERE_TO_WORK = (
    "Work down the review queue, which has the most urgent rows first. In its texts, blue words speak for a suggested "
    "code. Red ones tell of harm, or are not known to be harmless. To look a code up, use the filters on the list of "
    "codes."
)
_PICKING = (
    "Choose ok under final_codes to agree with the suggested codes. To change them without typing, use the lists under "
    '"pick device problem" and "pick clinical sign". A pick replaces the suggestions of its annex, or with "also" is '
    "added to them. The other annex stays as suggested."
)
_DECIDING = (
    'Under final_codes, type ok to agree with the suggested codes, or type all the right ones, as in "A0401; E2330". '
    '"ok; not A0401; A0404" replaces one code, and "ok; F26" adds one. Type duplicate or not a complaint to leave a '
    'report out, and withdraw to take back a decision that was logged. To end a conflict, type "settle: " before your '
    "answer. Excel's AutoComplete may extend what you type to an earlier entry, unless you end with a full stop."
)
_AFTERWARDS = (
    "A row in which you have neither typed nor picked anything is undecided. Add your name under reviewer, save, and "
    "run: made review FILE --log decisions.csv --out final.xlsx"
)
_SUGGESTED_ANNEXES = (
    "The model suggests codes of Annex A (device problems) and Annex E (clinical signs), and learns only those. You "
    "can type codes of Annexes B, C, D, F and G as well. They are checked, logged and counted, but never suggested."
)
_NOT_LISTED = (
    " This file does not list them, since the model's terminology has only A and E. To have them listed or checked, "
    "give FDA's terminology to `made predict` or `made review` with --terminology."
)
_PROBABILITIES = (
    "A confidence is the chance that a code is right. A report's uncertainty runs from 0, where the model expects all "
    "its codes to be right, to 1, where it expects none to be. Both hold for reports like those that it was tested on."
)
_RANKS = (
    "A higher confidence and a lower uncertainty are better, but this model's are not calibrated: they rank codes and "
    "reports, and are no chances. `made calibrate` makes them so."
)
_SUGGESTIONS = (
    'A code that the text denies, as in "no leak", is not suggested. An accepted row has a current code in each annex, '
    f"none under {MIN_CONFIDENCE:.0%}, none that another contradicts, and none that differs from the row's own codes. "
    "The words shown with a code are the part of the report that speaks most for it. The model may have gone by other "
    "words too."
)
_COLUMN_NOTES = {
    "needs_review": "Whether a person should check the codes; review_reason says why. The review queue lists these "
    "reports, and then those of the audit.",
    "audit": "An accepted report that was drawn at random. Decide all of them, and `made review` tells you how good "
    "the accepted reports are.",
    "trained_on": "The model was trained on this report, so its codes say nothing about how good the model is.",
    "no-information codes": "Those that only say that no problem was found, too little is known, or no code fits.",
    "annex_a_..., annex_e_...": "Device problems and clinical signs: the most specific codes that can be filed, the "
    "likeliest first, a line each. Runners-up are the next likeliest. Words are those of the report that speak for a "
    "code.",
    "agreement": "Jaccard: the codes that the input and the model share, as a share of those that either has, counting "
    "the broader codes above them. 1 is full agreement.",
    RECORD: "What `made review` needs to know about the row. Leave it as it is, and sort whole rows.",
}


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


def about_entries(
    run: Run, model: BatchModel, codes: Taxonomy, always_review: Sequence[str], privacy: str
) -> dict[str, str]:
    """Returns each entry of the About sheet, by its heading. The sheet lists `codes`, and tells of `privacy`."""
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
        "Annexes": _SUGGESTED_ANNEXES + ("" if codes.annexes - set(LABEL_ANNEXES) else _NOT_LISTED),
        **({"Label sets": note} if note else {}),
        "Suggestions": _SUGGESTIONS,
        "Always reviewed": _always_reviewed(always_review),
        "The numbers": _PROBABILITIES if model.gives_probabilities else _RANKS,
        "Made": f"{date.today()}. {privacy}",
    }


def workbook_entries(sheet: CodedSheet, added: Sequence[str]) -> list[tuple[str, str]]:
    """Returns the About sheet of a workbook that has the columns `added`."""
    about = list(sheet.about.items())
    notes = [(name, text) for name, text in _COLUMN_NOTES.items() if name != "agreement" or name in added]
    return [
        *about[:1],
        *(("Warning", text) for text in sheet.warnings),
        ("Where to work", _WHERE_TO_WORK),
        ("Picking", _PICKING),
        ("Typing", _DECIDING),
        ("Afterwards", _AFTERWARDS),
        *sheet.findings().items(),
        *about[1:],
        *notes,
    ]


def text_entries(sheet: CodedSheet) -> list[tuple[str, str]]:
    """Returns the note that stands beside a coded sheet in another format."""
    *about, made = sheet.about.items()
    warnings = [("Warning", text) for text in sheet.warnings]
    return [*sheet.findings().items(), *warnings, *about, ("Deciding", f"{_DECIDING} {_AFTERWARDS}"), made]
