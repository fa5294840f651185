"""What a board holds: its releases, and for each the entries with their declarations and scores."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from made_metric.inputs import BUCKETS

from ..evaluation.results import Scores

FORMAT_VERSION = 1  # of the board and its releases
ENTRY_VERSION = 3  # migrations.py has the earlier ones
# These belong to an entry's format: all entries of a release must have the same metrics, on the same resamples.
RESAMPLES = 500
RANKED_METRICS = (
    "macro_f1",
    "macro_f1_head",
    "macro_f1_medium",
    "macro_f1_tail",
    "macro_f1_extreme_tail",
    "micro_f1",
    "jaccard",
    "prr",
    "prr_stable",
    "aurc",
    "spearman",
    "ece_plus",
    "brier",
)
# With intervals, but without stored resamples, since no lead in them is judged.
DETAILS = (
    "augrc",
    *(f"{metric}_{bucket}" for metric in ("recall", "precision", "ece_plus", "relative_brier") for bucket in BUCKETS),
)
SIGNAL_FIGURES = ("prr", "prr_stable", "aurc", "augrc", "spearman", "auroc")
MAX_TEXT = 100  # characters of a name, a paradigm or a size
MAX_LINK = 500

_JOINERS = "\u200c\u200d"  # invisible, but part of some scripts and emoji
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}

Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


def _is_printable(text: str) -> bool:
    """Unlike `str.isprintable`, it takes characters newer than this Python, so that every machine opens a board."""
    categories = {unicodedata.category(character) for character in text if character not in _JOINERS}
    return categories.isdisjoint(("Cc", "Cf", "Cs", "Zl", "Zp"))


def _require_one_line(field: str, text: str | None) -> None:
    if text is not None and not (text.strip() and len(text) <= MAX_TEXT and _is_printable(text)):
        raise ValueError(f"The {field} must be 1 to {MAX_TEXT} printable characters on one line")


class Declaration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What an entry's author says about the model. None of it can be checked, and all of it may hold markup.

    Attributes:
        name: The model's name. Entries of one name, in several releases, are one model.
        paradigm: Its method, such as "discriminative".
        size: Its number of parameters, such as "8B".
        cutoff: The last day from which it may have seen reports.
        link: A web page about it, by http or https.
    """

    name: str
    paradigm: str | None = None
    size: str | None = None
    cutoff: date | None = None
    link: str | None = None

    def __post_init__(self) -> None:
        for field in ("name", "paradigm", "size"):
            _require_one_line(field, getattr(self, field))
        link = self.link
        if link is not None and not (re.fullmatch(r"https?://\S+", link) and _is_printable(link)):
            raise ValueError("The link must start with https:// or http://, and hold no spaces")
        if link is not None and len(link) > MAX_LINK:
            raise ValueError(f"The link must have at most {MAX_LINK} characters")

    @staticmethod
    def key_of(name: str) -> str:
        """Returns a name without differences in case and spacing. Names with one key are the same name."""
        return " ".join(unicodedata.normalize("NFKC", name).casefold().split())

    @property
    def key(self) -> str:
        return self.key_of(self.name)

    @property
    def parameters(self) -> float | None:
        """The size as a number to sort by, if it is written like 8B, 150M or 1,200,000."""
        found = re.match(r"(\d+(?:\.\d+)?) ?([kmbt]?)\b", (self.size or "").replace(",", "").lower())
        return float(found[1]) * _MULTIPLES[found[2]] if found else None


class Results(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """All that follows from an entry's predictions, its release and its declared cut-off.

    Attributes:
        scores: The metrics on all test reports, in `values` and `intervals`.
        after_cutoff: The same on the reports received after the cut-off. It is None without a cut-off, dates or such
            reports.
        before_cutoff: The same on the rest.
        warnings: Where one of the paper's metrics gains from what the predictions leave out or inflate.
        resampled: Each metric of the standings on each resample. `Entry.resampled` unpacks them.
        novelty: Jaccard and AURC by the reports' likeness to the nearest training text.
        signals: How well the entry's own uncertainty orders the reports, and how well those that need no model do.
            Their `n_reports` counts the reports that have them.
    """

    scores: Scores
    after_cutoff: Scores | None
    before_cutoff: Scores | None
    warnings: list[str]
    resampled: dict[str, Annotated[bytes, msgspec.Meta(min_length=4 * RESAMPLES, max_length=4 * RESAMPLES)]]
    novelty: dict[str, Scores] = {}
    signals: dict[str, Scores] = {}


class Origin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The run behind an entry, by which its model is found again for a later release."""

    fingerprint: Sha256
    repository: Annotated[str, msgspec.Meta(pattern=r"^hf://\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?\Z")] | None = None


class Entry(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One model on one release.

    Attributes:
        format_version: The format that it was scored for.
        declared: What its author says about the model.
        release: The release's digest.
        run: The run behind it, or None for a bare predictions file.
        predictions: The SHA-256 of its stored predictions.
        results: Its scores.
        checksum: A digest of the results and of what they follow from.
    """

    format_version: Annotated[int, msgspec.Meta(ge=1)] = ENTRY_VERSION
    declared: Declaration
    release: Sha256
    run: Origin | None
    predictions: Sha256
    results: Results
    checksum: str = ""

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier version of MADE scored it. `rescore_board` brings it up to date."""
        return self.format_version < ENTRY_VERSION

    def resampled(self, metric: str) -> np.ndarray | None:
        """Returns a metric on each of the resamples that a release's entries of one format share, or NaN.

        Two entries differ by more than chance where their scores are further apart than 1.96 standard deviations of
        the difference of these arrays. Only the spread has a meaning, and not the mean.
        """
        packed = self.results.resampled.get(metric)
        return None if packed is None else np.frombuffer(packed, "<f4").astype(float)


class ReleaseFacts(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What a page says about a release. It follows from the release alone, so everyone writes the same file."""

    format_version: int = FORMAT_VERSION
    name: str
    digest: Sha256
    synthetic: bool
    is_paper_test_set: bool
    n_train: int
    n_test: int
    train_until: date | None  # the authors' layout has no dates
    test_from: date | None
    test_until: date | None
    n_labels: dict[str, int]  # that each macro-F1 averages over
    ceilings: dict[str, float]  # the most that each can be, since a label without a test report scores 0


@dataclass
class BoardRelease:
    """A release on a board, with its entries in the order of their names."""

    facts: ReleaseFacts
    entries: list[Entry]
    folder: Path
    title: str  # its name, with more where another release on the board has that name too


@dataclass
class Board:
    """A board's releases, from the earliest test window to the latest."""

    folder: Path
    releases: list[BoardRelease]

    def histories(self) -> dict[str, list[tuple[BoardRelease, Entry]]]:
        """Returns each model's entries from the earliest release to the latest, by the name of its latest."""
        by_key: dict[str, list[tuple[BoardRelease, Entry]]] = {}
        for release in self.releases:
            for entry in release.entries:
                by_key.setdefault(entry.declared.key, []).append((release, entry))
        return {history[-1][1].name: history for history in by_key.values()}
