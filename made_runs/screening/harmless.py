"""Which of a release's reports are known to be harmless, and the wording that is learned from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from made_dataset.building.coding_release import CodingRelease
from made_dataset.report import OWN_KEYS, description_of
from made_dataset.storage.release import Release
from made_dataset.taxonomy import PATIENT

from .harm import harm_in
from .passage import Passage
from .wording import HarmlessWording, keys_of

MAX_REPORTS = 20_000  # to learn from
NO_SIGNS = "E2403"
_NO_SIGN_NAMED = frozenset({"E24", "E2401", NO_SIGNS})
_SAMPLE = 200  # reports of an event type


class _Report(NamedTuple):
    key: int
    event_type: str
    description: str


def clinical_signs(codes: Iterable[str]) -> list[str]:
    """Returns the codes that say that something happened to a person."""
    return [code for code in codes if code.startswith(PATIENT) and code not in _NO_SIGN_NAMED]


def gives_all_clear(event_type: str, codes: Iterable[str]) -> bool:
    """Tells whether the type is Malfunction or a code is No Clinical Signs. "Not known" is no all-clear."""
    return "malfunction" in event_type.casefold() or NO_SIGNS in codes


def is_accounted_for(description: str, wording: HarmlessWording) -> bool:
    """Tells whether a text describes no harm, and says only what harmless reports say."""
    passage = Passage(description)
    return not wording.unaccounted(passage) and not harm_in(passage)


def _harmful_types(reports: Sequence[_Report]) -> set[str]:
    """Returns the event types that mean harm: by their name or, as for "Fatal", by most of their texts."""
    descriptions = defaultdict(list)
    for report in reports:
        descriptions[report.event_type].append(report.description)
    harmful = {kind for kind in descriptions if "death" in kind or "injur" in kind}
    for kind in descriptions.keys() - harmful - {"", "malfunction"}:
        sample = descriptions[kind][:_SAMPLE]
        if 2 * sum(bool(harm_in(Passage(description))) for description in sample) >= len(sample):
            harmful.add(kind)
    return harmful


def _coded_as_harmless(release: Release) -> list[_Report]:
    """Returns the training reports whose type and codes say that nobody was harmed. The user's newest come first."""
    table = release.table("train", ["idx", "event_type", "labels", "assigned", "unmapped_terms", "text"])
    reports = []
    for batch in table.to_batches(10_000):
        for row in batch.to_pylist():
            kind = (row["event_type"] or "").casefold()
            codes = [*row["labels"], *(row["assigned"] or ())]
            if clinical_signs(codes) or not gives_all_clear(kind, codes):
                continue
            # Older terminologies have terms such as Death, which have no code now.
            if not (row["unmapped_terms"] and harm_in(Passage(". ".join(row["unmapped_terms"])))):
                reports.append(_Report(row["idx"], kind, description_of(row["text"])))
    harmful = _harmful_types(reports)
    reports = [report for report in reversed(reports) if report.event_type not in harmful]
    return sorted(reports, key=lambda report: report.key < OWN_KEYS)


def _count(reports: Iterable[_Report]) -> Counter[int]:
    return Counter(key for report in reports for key in keys_of(Passage(report.description)))


def learn_wording(release: Release) -> tuple[HarmlessWording, np.ndarray]:
    """Learns the wording of a release's harmless training reports.

    Returns:
        The wording, and a mask of the validation reports that it accounts for. Where those are training reports too,
        each is judged without its own fold.
    """
    candidates = (report for report in _coded_as_harmless(release) if not harm_in(Passage(report.description)))
    reports = list(islice(candidates, MAX_REPORTS))
    counts = _count(reports)
    validation = release.table("validation", ["idx", "text"]).to_pydict()
    is_accounted = np.zeros(len(validation["idx"]), bool)
    for fold in release.folds if isinstance(release, CodingRelease) else [~is_accounted]:
        rows = np.flatnonzero(fold).tolist()
        keys = {validation["idx"][row] for row in rows}
        of_fold = [report for report in reports if report.key in keys]
        if wording := HarmlessWording.of_counts(counts - _count(of_fold), len(reports)):
            is_accounted[rows] = [is_accounted_for(description_of(validation["text"][row]), wording) for row in rows]
    return HarmlessWording.of_counts(counts, len(reports)), is_accounted
