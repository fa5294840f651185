"""How many of a generative model's answers failed, and in what way. Scores alone do not show it."""

from ..run import Run
from ..signals import VERBALIZED


def answer_notes(run: Run, split: str = "test") -> list[str]:
    """Returns sentences on the answers that were cut off, had no code or had no confidence; none for a classifier."""
    metadata = run.metadata
    counts = metadata.answers if split == "test" else metadata.validation_answers
    total = metadata.n_rows(split)
    if "cut_off" not in counts or not total:
        return []

    def share(count: int) -> str:
        return f"{count:,} ({count / total:.1%})"

    parts = [f"{share(counts['cut_off'])} were cut off", f"{share(counts['no_code'])} had no code"]
    if "no_confidence" in counts:
        parts.append(f"{share(counts['no_confidence'])} had no confidence")
    notes = [f"Of {total:,} {split} answers, {', '.join(parts[:-1])} and {parts[-1]}."]
    if counts["cut_off"]:
        notes[0] += " A larger --max_new_tokens lets more answers end."
    unstated = total - counts.get("stated_confidence", total)
    if unstated and metadata.settings.get("verbalized") and metadata.signal != VERBALIZED:
        notes.append(f"{share(unstated)} stated no confidence, though the prompt asks for it.")
    return notes
