"""The records that scoring and comparing give. They become dicts only for `score`, `compare` and the JSON files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import msgspec

from ..signals import meaning_of
from .metrics import Metric, Shown, metrics_for, shown_in
from .pairing import OWN, SIGNAL_MEANINGS, Paired

GROUP_METRICS = ("macro_f1", "micro_f1", "jaccard", "prr_stable", "aurc", "augrc")
SIGNAL_METRICS = ("prr", "prr_stable", "aurc", "augrc", "spearman", "auroc", "label_auroc")
_OVERALL = "overall"  # the authors' scorer has macro-F1 under this name, and beside it each bucket's

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "trade-off"]


class Scores(msgspec.Struct, forbid_unknown_fields=True):
    """A model's metrics on some reports. One that is undefined is absent.

    Attributes:
        n_reports: How many reports were scored.
        values: Each metric's value, by its key, such as `macro_f1_tail`.
        intervals: The 95% intervals, by the same keys. A few reports give none.
    """

    n_reports: int
    values: dict[str, float]
    intervals: dict[str, Interval]

    def margin(self, key: str) -> float | None:
        """Returns the longer side of a metric's interval, since the other may be cut where its range ends."""
        if key not in self.values or key not in self.intervals:
            return None
        return max(abs(end - self.values[key]) for end in self.intervals[key])

    def listed_intervals(self) -> dict[str, list[float]]:
        return {key: list(interval) for key, interval in self.intervals.items()}


def flat(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a result of `score` with flat keys, such as `macro_f1_tail`, in place of its nested `macro_f1`."""
    nested = scores.get("macro_f1", {})
    return {**scores, **{f"macro_f1_{name}".removesuffix(f"_{_OVERALL}"): value for name, value in nested.items()}}


def _figures(content: Mapping[str, Any]) -> tuple[dict[str, float], dict[str, Interval]]:
    """Returns the values and the intervals in a result of `score`, or in one of its groups or signals."""
    values = {key: value for key, value in flat(content).items() if isinstance(value, float)}
    return values, {key: (lowest, highest) for key, (lowest, highest) in content.get("intervals", {}).items()}


class GroupScores(Scores):
    """The `GROUP_METRICS` of a group of reports, with the most that its macro-F1 can be."""

    ceiling: float | None

    def to_dict(self) -> dict[str, object]:
        return {
            "n_evaluated": self.n_reports,
            **{key: self.values.get(key) for key in GROUP_METRICS},
            "macro_f1": {_OVERALL: self.values.get("macro_f1")},
            "ceilings": {"macro_f1": self.ceiling},
            "intervals": self.listed_intervals(),
        }

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "GroupScores":
        return cls(content["n_evaluated"], *_figures(content), content.get("ceilings", {}).get("macro_f1"))


class SignalScores(Scores):
    """The `SIGNAL_METRICS` of one signal. `n_reports` and `n_labels` count the reports and labels that have it."""

    n_labels: int

    def to_dict(self) -> dict[str, object]:
        content = {key: self.values.get(key) for key in SIGNAL_METRICS}
        counts = {"prr_n_samples": self.n_reports, "spearman_n_pairs": self.n_labels}
        return {**content, **counts, **({"intervals": self.listed_intervals()} if self.intervals else {})}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "SignalScores":
        return cls(content["prr_n_samples"], *_figures(content), content["spearman_n_pairs"])


@dataclass(frozen=True)
class SignalRow:
    """A row of a table of signals: one way to order reports by doubt, and how well it does."""

    name: str
    scores: Scores
    is_used: bool = False  # whether the result's own figures are this row's
    needs_model: bool = True

    @property
    def meaning(self) -> str:
        """A sentence for a reader who does not know the signal."""
        return SIGNAL_MEANINGS.get(self.name) or meaning_of(self.name)


def signal_rows(saved: Mapping[str, Scores], others: Mapping[str, Scores], used: str | None) -> list[SignalRow]:
    """Returns the run's own uncertainty, its saved signals, and those that need no model.

    A model with no uncertainty at all has no rows, unless one of the last is `used`.
    """
    rows = [SignalRow(name, scores, is_used=name == used) for name, scores in saved.items()]
    without_model = [SignalRow(name, scores, name == used, False) for name, scores in others.items() if name != OWN]
    own = others.get(OWN)
    # Where the run's own is the saved signal that is used, that row stands for it.
    if own and own.n_reports and own != saved.get(used or ""):
        rows.insert(0, SignalRow(OWN, own, is_used=not any(row.is_used for row in rows + without_model)))
    return rows + without_model if rows or used in others else []


@dataclass(frozen=True)
class Scope:
    """Which reports a result is for. Its fields are keys of the result of `score`."""

    n_evaluated: int
    n_missing: int  # reports without a row
    n_test: int  # in the whole split
    split: str
    selection: list[str]  # in words, the conditions that the reports were asked to meet
    release: str | None
    synthetic: bool

    @classmethod
    def of(cls, paired: Paired) -> "Scope":
        gold = paired.gold
        return cls(
            n_evaluated=len(paired.rows),
            n_missing=paired.n_missing,
            n_test=gold.size,
            split=gold.split,
            selection=list(gold.selection),
            release=gold.release.name if gold.release else None,
            synthetic=bool(gold.release and gold.release.synthetic),
        )

    @property
    def count(self) -> str:
        """The number of reports, as "500 of 10,288" where it is not the whole split, and how many have no row."""
        text = f"{self.n_evaluated:,}"
        if self.n_evaluated != self.n_test:
            text += f" of {self.n_test:,}"
        return f"{text} ({self.n_missing:,} missing)" if self.n_missing else text

    @property
    def description(self) -> str:
        """Such as "Validation reports, received after 2024-01-31"."""
        return ", ".join([f"{self.split.capitalize()} reports", *self.selection])

    @property
    def is_whole_test_split(self) -> bool:
        """Whether no other split, and no selection from it, was asked for."""
        return self.split == "test" and not self.selection


class Result(Scores, kw_only=True):
    """All that scoring one model gives."""

    scope: Scope
    buckets: list[str]
    ceilings: dict[str, float]  # the most that each macro-F1 can be
    coverage: dict[str, float | None] = {}  # see `Contributions.coverage`
    is_resampled: bool = False
    signal: str | None = None  # the one that is judged, if it has a name
    signals: dict[str, SignalScores] = {}  # those that the run saved
    other_signals: dict[str, SignalScores] = {}  # its own uncertainty, and those that need no model
    novelty: dict[str, GroupScores] = {}  # by likeness to the training texts
    product_codes: dict[str, GroupScores] = {}  # seen and unseen in training
    by: str | None = None
    groups: dict[str, GroupScores] = {}
    periods: dict[str, "Result"] = {}
    notes: list[str] = []  # on a generative model's failed answers
    warnings: list[str] = []

    @property
    def signal_rows(self) -> list[SignalRow]:
        return signal_rows(self.signals, self.other_signals, self.signal)

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys of the authors' scorer, and ours. What is undefined is None."""
        values = {metric.key: self.values.get(metric.key) for metric in metrics_for(self.buckets)}
        by_bucket = {name: values.pop(f"macro_f1_{name}") for name in self.buckets}
        content = {
            **asdict(self.scope),
            "macro_f1": {_OVERALL: values.pop("macro_f1"), **by_bucket},
            "ceilings": self.ceilings,
            **values,
            **self.coverage,
            "signal": self.signal,
            "signals": _as_dicts(self.signals),
            "notes": self.notes,
            "other_signals": _as_dicts(self.other_signals),
            "novelty": _as_dicts(self.novelty),
            "product_codes": _as_dicts(self.product_codes),
            "warnings": self.warnings,
        }
        if self.is_resampled:
            content["intervals"] = self.listed_intervals()
        if self.by:
            content |= {"by": self.by, "groups": _as_dicts(self.groups)}
        if self.periods:
            content["periods"] = _as_dicts(self.periods)
        return content

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Result":
        """Reads back what tables show of a result of `score`, which may be from a file of any release of MADE."""
        scope = msgspec.convert({"n_missing": 0, "split": "test", "selection": [], **content}, Scope)

        def signals(key: str) -> dict[str, SignalScores]:
            return {name: SignalScores.from_dict(signal) for name, signal in content.get(key, {}).items()}

        def groups(key: str) -> dict[str, GroupScores]:
            return {name: GroupScores.from_dict(group) for name, group in content.get(key, {}).items()}

        return cls(
            scope.n_evaluated,
            *_figures(content),
            scope=scope,
            buckets=[name for name in content["macro_f1"] if name != _OVERALL],
            ceilings=content.get("ceilings", {}),
            is_resampled="intervals" in content,
            signal=content.get("signal"),
            signals=signals("signals"),
            other_signals=signals("other_signals"),
            novelty=groups("novelty"),
            product_codes=groups("product_codes"),
            by=content.get("by"),
            groups=groups("groups") or groups("periods"),
            notes=content.get("notes", []),
            warnings=content["warnings"],
        )


def _as_dicts(records: Mapping[str, GroupScores | SignalScores | Result]) -> dict[str, dict[str, object]]:
    return {name: record.to_dict() for name, record in records.items()}


def card_values(scores: Mapping[str, object]) -> dict[Metric, float]:
    """Returns the figures of a result of `score` that a model's card lists."""
    values, _ = _figures(scores)
    return {metric: values[metric.key] for metric in shown_in(Shown.IN_CARDS) if metric.key in values}


@dataclass
class Difference:
    """Two scores on the same reports, and the paired 95% interval of the second minus the first."""

    first: float
    second: float
    interval: Interval | None
    verdict: Verdict | None = None  # on the second
    n_reports: int | None = None  # of a group

    @property
    def difference(self) -> float:
        return self.second - self.first

    def to_dict(self) -> dict[str, object]:
        return {
            **({"n_evaluated": self.n_reports} if self.n_reports else {}),
            "first": self.first,
            "second": self.second,
            "difference": self.difference,
            "interval": self.interval and list(self.interval),
            "verdict": self.verdict,
        }


@dataclass
class MovedLabel:
    """A label whose F1 differs between two models."""

    label: str
    term: str | None
    bucket: str | None
    test_reports: int
    first: float
    second: float


@dataclass
class Comparison:
    """Two models on the same reports, or two signals on the same answers."""

    names: list[str]
    scope: Scope
    differences: dict[str, Difference]  # by the metric's key
    run: str | None = None  # whose signals are compared, if it is signals
    ceilings: dict[str, float] = field(default_factory=dict)
    labels: list[MovedLabel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    by: str | None = None
    groups: dict[str, Difference] = field(default_factory=dict)  # in `group_metric`

    @property
    def group_metric(self) -> str:
        """The key of the metric by which groups are compared. Two signals have the same Jaccard."""
        return "aurc" if self.run else "jaccard"

    def to_dict(self) -> dict[str, Any]:
        """Returns the result of `compare` or `compare_signals`."""
        scope = asdict(self.scope)
        del scope["n_missing"]  # each model has its own
        content = {
            "names": self.names,
            **({"run": self.run} if self.run else {}),
            **scope,
            "ceilings": self.ceilings,
            "differences": {key: difference.to_dict() for key, difference in self.differences.items()},
            "labels": list(map(asdict, self.labels)),
            "notes": self.notes,
            "warnings": self.warnings,
        }
        if self.by:
            content |= {"by": self.by, "groups": {name: group.to_dict() for name, group in self.groups.items()}}
        return content
