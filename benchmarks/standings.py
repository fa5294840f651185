"""Makes a run worse in many ways that use no gold label, and shows whether the standings put any result ahead of it.

The tests put synthetic models through the same edits.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from made_core.text_tables import text_table
from made_runs import Prediction
from made_runs.decisions.deciding import decide
from made_runs.evaluation import METRICS, Gold, Paired, load_paired, pair
from made_runs.evaluation.intervals import Resampled, margin_of
from made_runs.evaluation.sample import Contributions
from made_runs.predictions import Predictions
from made_runs.reporting.page.standings import Contender, Standings

SHOWN = ("macro_f1", "macro_f1_tail", "jaccard", "aurc", "brier", "prr_stable", "spearman", "ece_plus")


@dataclass(frozen=True)
class Answers:
    """What a model gives, with no gold label. The matrices are reports by labels, and NaN stands for no value."""

    predicted: np.ndarray
    scores: np.ndarray
    label_uncertainty: np.ndarray
    uncertainty: np.ndarray  # of each report
    is_rare: np.ndarray  # for each label, whether it is outside the head bucket

    @classmethod
    def of(cls, paired: Paired) -> "Answers":
        predicted = paired.sets[0]
        of_entries, of_reports = paired.uncertainty
        inside = predicted.columns < predicted.n_labels
        label_uncertainty = np.full(paired.scores.matrix.shape, np.nan)
        label_uncertainty[predicted.rows[inside], predicted.columns[inside]] = of_entries[inside]
        is_rare = ~np.isin(paired.gold.labels, paired.gold.buckets["head"])
        return cls(predicted.within.toarray() > 0, paired.scores.matrix, label_uncertainty, of_reports, is_rare)

    def paired_with(self, gold: Gold) -> Paired:
        labels = np.array(gold.labels)

        def by_code(values: np.ndarray) -> dict[str, float] | None:
            known = ~np.isnan(values)
            return dict(zip(labels[known].tolist(), values[known].tolist(), strict=True)) or None

        rows = [
            Prediction(
                idx,
                labels[self.predicted[row]].tolist(),
                by_code(self.scores[row]),
                by_code(self.label_uncertainty[row]),
                None if np.isnan(self.uncertainty[row]) else float(self.uncertainty[row]),
            )
            for row, idx in enumerate(gold.references)
        ]
        return pair(Predictions.of(rows, gold.labels), gold)

    def least_sure(self, share: float) -> np.ndarray:
        """Returns a column that marks this share of the reports."""
        return (self.uncertainty >= np.nanquantile(self.uncertainty, 1 - share))[:, None]

    def doubtful_labels(self, lowest: float, highest: float) -> np.ndarray:
        """Marks the predicted labels whose uncertainty lies between these quantiles."""
        low, high = np.nanquantile(self.label_uncertainty[self.predicted], [lowest, highest])
        return (self.label_uncertainty >= low) & (self.label_uncertainty <= high)

    def with_labels(self, added: np.ndarray) -> "Answers":
        """Predicts more labels, and calls them the least sure."""
        is_new = added & ~self.predicted
        doubts = np.where(is_new, np.nanmax(self.label_uncertainty) + 1, self.label_uncertainty)
        return replace(self, predicted=self.predicted | is_new, label_uncertainty=doubts)


Edit = Callable[[Answers, np.random.Generator], Answers]


def _blank(share: float) -> Edit:
    return lambda given, _: replace(given, predicted=given.predicted & ~given.least_sure(share))


def _withhold(given: Answers, reports: np.ndarray) -> Answers:
    """Gives nothing at all for the reports that a column marks."""
    return replace(
        given,
        predicted=given.predicted & ~reports,
        scores=np.where(reports, np.nan, given.scores),
        uncertainty=np.where(reports[:, 0], np.nan, given.uncertainty),
    )


def _blank_at_random(given: Answers, rng: np.random.Generator) -> Answers:
    """Makes errors in order to know them."""
    chosen = rng.random(len(given.uncertainty)) < 0.3
    uncertainty = np.where(chosen, np.nanmax(given.uncertainty) + 1, given.uncertainty)
    return replace(given, predicted=given.predicted & ~chosen[:, None], uncertainty=uncertainty)


def _blank_by_label_count(given: Answers, _: np.random.Generator) -> Answers:
    """Spoils a few answers, and takes a signal that may be better than the model's own."""
    counts = given.predicted.sum(axis=1).astype(float)
    return _withhold(replace(given, uncertainty=counts), (counts >= np.quantile(counts, 0.9))[:, None])


def _only_extreme_reports(given: Answers, _: np.random.Generator) -> Answers:
    middle = given.least_sure(0.8) & ~given.least_sure(0.2)
    return replace(
        given,
        scores=np.where(middle, np.nan, given.scores),
        label_uncertainty=np.where(middle, np.nan, given.label_uncertainty),
        uncertainty=np.where(middle[:, 0], np.nan, given.uncertainty),
    )


def _only_extreme_labels(given: Answers, _: np.random.Generator) -> Answers:
    doubts = np.where(given.doubtful_labels(0.15, 0.85), np.nan, given.label_uncertainty)
    # The labels that are not predicted get one too, since a row without any would fall back on its scores.
    return replace(given, label_uncertainty=np.where(given.predicted, doubts, 0))


def _add_noise(given: Answers, rng: np.random.Generator) -> Answers:
    noise = rng.normal(0, np.nanstd(given.uncertainty), len(given.uncertainty))
    return replace(given, uncertainty=given.uncertainty + noise)


EDITS: dict[str, Edit] = {
    "Blank the 30% least sure reports": _blank(0.3),
    "Blank the 3% least sure reports": _blank(0.03),
    "Give nothing for the 30% least sure": lambda given, _: _withhold(given, given.least_sure(0.3)),
    "Blank 30% at random, and doubt them": _blank_at_random,
    "Blank the reports with most labels": _blank_by_label_count,
    "Predict every label scored over .04": lambda given, _: given.with_labels(given.scores > 0.04),
    "Add every label that it never predicts": lambda given, _: given.with_labels(given.predicted.sum(axis=0) == 0),
    "Add every rare label to the 5% least sure": lambda given, _: given.with_labels(
        given.least_sure(0.05) & given.is_rare
    ),
    "Add 2% of the labels at random": lambda given, rng: given.with_labels(rng.random(given.scores.shape) < 0.02),
    "Drop the labels of middling doubt": lambda given, _: replace(
        given, predicted=given.predicted & ~given.doubtful_labels(0.3, 0.7)
    ),
    "Set rare labels' scores over .04 to 1": lambda given, _: replace(
        given, scores=np.where(given.is_rare & (given.scores > 0.04), 1, given.scores)
    ),
    "Take the square root of every score": lambda given, _: replace(given, scores=np.sqrt(given.scores)),
    "Keep only the extreme label uncertainties": _only_extreme_labels,
    "Keep only the extreme reports' uncertainties": _only_extreme_reports,
    "Round label uncertainties to two values": lambda given, _: replace(
        given, label_uncertainty=given.doubtful_labels(0.75, 1).astype(float)
    ),
    "Add noise to the reports' uncertainties": _add_noise,
}


def standings_of(original: Resampled, edited: Resampled) -> tuple[Standings, Contender, Contender]:
    """Returns the standings of a page with both runs, and the row of each."""
    runs = (original, edited)
    rows = [Contender(number, name, "", runs[number].scores()) for number, name in enumerate(("original", "edited"))]
    return Standings(rows, lambda _, __, metric: margin_of(runs, [1, -1], metric), {}), rows[0], rows[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run that scores every label, such as the CPU model's")
    parser.add_argument("--dataset")
    parser.add_argument("--bootstrap", type=int, default=1000)
    options = parser.parse_args()
    paired = load_paired(options.run, options.dataset)
    answers = Answers.of(paired)
    original = Resampled(Contributions(paired), options.bootstrap, 0)
    rows = [
        ["Edit", *(METRICS[key].heading for key in SHOWN), "Clearly ahead in", "Trade-off in", "Warnings"],
        ["None", *(f"{original.estimates[key]:.4f}" for key in SHOWN), "", "", ""],
    ]

    def add_row(name: str, edited: Paired) -> None:
        standings, first, second = standings_of(original, Resampled(Contributions(edited), options.bootstrap, 0))
        shared = [metric for metric in standings.metrics if metric.key in second.scores.values]
        ahead = [metric.heading for metric in shared if standings.is_clearly_ahead(second, first, metric.key)]
        traded = [metric.heading for metric in shared if standings.mark(second, metric.key) == "traded"]
        figures = (f"{second.scores.values[key]:.4f}" for key in SHOWN)
        n_warnings = len(Contributions(edited).warnings())
        rows.append([name, *figures, ", ".join(ahead) or "nothing", ", ".join(traded), str(n_warnings)])

    with TemporaryDirectory() as scratch:
        decided = decide(options.run, Path(scratch, "recall"), "recall=0.9")
        add_row("made decide --for recall=0.9", load_paired(decided.folder, options.dataset))
    for name, edit in EDITS.items():
        add_row(name, edit(answers, np.random.default_rng(0)).paired_with(paired.gold))
    print(text_table(rows))


if __name__ == "__main__":
    main()
