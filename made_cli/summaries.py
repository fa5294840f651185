"""What the data commands print."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from made_core.text_tables import text_table

# Importing it takes longer than inspecting a small file.
if TYPE_CHECKING:
    from made_dataset.inspection import Inspection
    from made_dataset.storage.release import Release

_SHOWN_TERMS = 10


def unmapped_summary(terms: Mapping[str, int], full_list: str) -> str:
    if not terms:
        return "Every term has a code."
    rows = [("Terms without a code", "Records"), *((t, f"{n:,}") for t, n in list(terms.items())[:_SHOWN_TERMS])]
    more = f"\n... and {len(terms) - _SHOWN_TERMS:,} more: see {full_list}" if len(terms) > _SHOWN_TERMS else ""
    return text_table(rows) + more


def inspection_summary(seen: "Inspection") -> str:
    rows = [("File", "Format", "Records"), *((f["path"], f["format"], f"{f['records']:,}") for f in seen["files"])]
    parts = [text_table(rows, left=2), f"{seen['reports']:,} distinct reports."]
    if seen["without_text"] or seen["without_labels"]:
        parts[-1] += f" {seen['without_text']:,} record(s) have no text, and {seen['without_labels']:,} no labels."
    if seen["unmapped_terms"] is not None:
        parts.append(unmapped_summary(seen["unmapped_terms"], "--json"))
    return "\n\n".join(parts)


def _conflicts_summary(conflicts: Sequence[str], manifest: str) -> str:
    lines = [
        f"{len(conflicts):,} report(s) have codes that were replaced, by a person's decision, or else by a later file "
        "or a lower row:",
        *(f"  {conflict}" for conflict in conflicts[:_SHOWN_TERMS]),
    ]
    if len(conflicts) > _SHOWN_TERMS:
        lines.append(f"  ... and {len(conflicts) - _SHOWN_TERMS:,} more: see {manifest}")
    return "\n".join(lines)


def release_summary(release: "Release") -> str:
    from made_dataset.storage.layout import SPLITS

    manifest = release.metadata
    rows = [("Split", "First", "Last", "Reports")]
    for name in SPLITS:
        split = manifest.splits[name]
        rows.append((name, split.first or "-", split.last or "-", f"{split.reports:,}"))
    buckets = ", ".join(f"{len(codes):,} {name.replace('_', ' ')}" for name, codes in release.buckets.items())
    dropped = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in manifest.dropped.items() if n)
    facts = [
        f"{len(release.labels):,} labels: {buckets}.",
        f"Read {manifest.records:,}; dropped {dropped or 'none'}.",
    ]
    if partly := sum(year.partly_mapped for year in (manifest.partly_mapped_by_year or {}).values()):
        facts.append(f"{partly:,} reports have a term without a code; --drop-partly-mapped leaves them out.")
    if decided := manifest.decided_keys:
        facts.append(f"{len(decided):,} report(s) were decided in a review. `made baseline` learns from every split.")
    elif manifest.dates_given is False:
        facts.append("These are your own reports, so `made baseline` learns from every split, for coding new ones.")
    if manifest.splits_share_days:
        facts.append("The reports are of fewer than three days, so the splits share days.")
    if skipped := manifest.skipped:
        facts.append(f"Skipped {len(skipped):,} damaged file(s): {', '.join(file.name for file in skipped)}.")
    if paper_splits := manifest.paper_splits:
        facts.append(f"The paper's own files, by their hashes: {', '.join(paper_splits)}.")
    title = f"Release {release.name} is in {release.dataset}{' (synthetic data)' if release.synthetic else ''}."
    parts = [title, text_table(rows, left=3), "\n".join(facts)]
    if conflicts := manifest.conflicts:
        parts.append(_conflicts_summary(conflicts, str(release.folder / "manifest.json")))
    if manifest.unmapped_terms is not None:
        parts.append(unmapped_summary(manifest.unmapped_terms, str(release.folder / "manifest.json")))
    return "\n\n".join(parts)


def changes_summary(release: "Release") -> str:
    changes = release.metadata.changes
    base = release.metadata.refreshed_from
    assert changes and base

    def some(codes: Sequence[str]) -> str:
        return f"{len(codes):,} ({', '.join(codes[:8])}{', ...' * (len(codes) > 8)})" if codes else "none"

    reports = changes.test_full_reports
    facts = [
        f"Since {base.name}: train, validation, vocabulary and buckets are the same.",
        f"Reports in the test period: {reports.before:,} before, {reports.after:,} now.",
        f"Codes new in the terminology: {some(changes.new_codes)}.",
        f"Codes retired in the terminology: {some(changes.retired_codes)}.",
        f"Codes renamed in the terminology: {some(changes.renamed_codes)}.",
        f"Codes moved in the terminology, which keep their old paths here: {some(changes.moved_codes)}.",
        f"Labels outside the vocabulary, and so not scored: {some(list(changes.outside_vocabulary))}.",
        f"Shift in label frequencies: {changes.label_shift:.1%} of label occurrences.",
    ]
    shifts = [
        (code, release.taxonomy[code].term[:50], f"{share.before:.1%}", f"{share.after:.1%}")
        for code, share in list(changes.largest_shifts.items())[:_SHOWN_TERMS]
    ]
    return "\n".join([*facts, "", text_table([("Label", "Term", "Before", "Now"), *shifts], left=2)])
