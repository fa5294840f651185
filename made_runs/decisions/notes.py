"""What a reader must know about a run's label sets. The console, the About sheet and the model card all say this."""

_BALANCED = "The label sets are chosen for Jaccard and macro-F1 together. Each report is decided by itself."
_MACRO_F1 = (
    "The label sets are chosen for macro-F1, so they hold more rare codes, and more wrong ones. The test reports were "
    "decided as one batch: each one's set depends on the scores of the others, though on no gold label. A new report, "
    "alone or in a sheet, is decided by itself, with the thresholds of that batch. Expect a somewhat lower "
    "macro-F1 there."
)
_RECALL = (
    "The label sets are wide, so as to hold on average a share of {recall} of a report's labels, ancestors included. "
    "That holds over reports like those of validation, and not for each one. Each report is decided by itself."
)


def label_sets_note(decided_for: str | None) -> str | None:
    """Returns a few sentences on what the run's label sets were decided for, or None if they are its model's own."""
    if not decided_for:
        return None
    aim, _, recall = decided_for.partition("=")
    return {"balanced": _BALANCED, "macro-f1": _MACRO_F1}.get(aim) or _RECALL.format(recall=recall)
