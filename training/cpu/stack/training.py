"""Trains the CPU model."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from made_core.progress import log
from made_dataset.building.coding_release import CodingRelease
from made_dataset.phrases.book import Phrases, entry_of
from made_dataset.storage.release import Release
from made_runs.metadata import AskedSplits
from made_runs.task import Task
from made_training.text.encoders import Encoder
from made_training.text.label_match import LabelWords

from .features import FeatureSet, Matcher
from .folds import Corpus, held_out_reports, out_of_fold_features, training_examples
from .label_sets import HeldOut, LabelSelector, NewDeviceRule
from .model import RawScores, Scorer, StackModel
from .network import Network
from .phrase_matcher import PhraseMatcher
from .retriever import ClauseRetriever
from .training_set import TrainingSet, whole_gold
from .vectors import Vectorizer, Vocabulary, fitting_sample

# A label is a candidate where one of these features exceeds its bound.
CANDIDATE_BOUNDS = {
    "ridge.score": 0.015,
    "terms.term_share": 0.45,
    "terms.phrase": 0.4,
    "neighbours.wide": 0.02,
    "device.votes": 0.03,
    "keywords.f1": 0.15,
    "hierarchy.named_below": 0.05,
    "priors.event_rate": 0.08,
    "phrases.share": 0.3,
    "phrases.share_below": 0.4,
    "phrases.chance": 0.005,
}
RETRIEVER_BOUNDS = {"retriever.chance": 0.005, "retriever.chance_below": 0.02}


@dataclass
class StackSettings:
    """What shapes the model, beside its reports."""

    seed: int = 0
    encoder: Encoder | None = None
    own_phrases: Phrases | None = None
    work: Path | None = None  # a folder in which a large release keeps its progress


@dataclass
class TrainedStack:
    """The model, and what training leaves that a run stores or goes on from."""

    model: StackModel
    validation: HeldOut
    corpus: Corpus


def has_dates(release: Release) -> bool:
    """Tells whether the training reports have dates, and so are in order of time."""
    return release.metadata.splits["train"].last is not None


def corpus_of(release: Release, settings: StackSettings) -> Corpus:
    """Fits all that needs no labels on the release's training reports, and vectorizes them."""
    reports = TrainingSet.of_release(release)
    task = reports.task
    sample = fitting_sample(reports.texts)
    vectorizer = Vectorizer(Vocabulary.fit(reports.texts), LabelWords(task.labels, task.taxonomy, sample))
    entries = [entry_of(label, settings.own_phrases) for label in task.labels]
    matchers: dict[str, Matcher] = {"phrases": PhraseMatcher.fit(task, entries, sample)}
    bounds = CANDIDATE_BOUNDS
    if settings.encoder:
        matchers["retriever"] = ClauseRetriever.untrained(task, entries, settings.encoder)
        bounds = bounds | RETRIEVER_BOUNDS
    return Corpus(reports, FeatureSet(task, vectorizer, matchers, bounds), settings.work)


def _fit_network(corpus: Corpus, in_time: bool, seed: int) -> tuple[Network, NewDeviceRule | None, np.ndarray | None]:
    """Also returns the rule for new devices, and any ridge weights that the final ones can go on from."""
    order = corpus.rows
    if not in_time:
        log.info("This release has no dates, so the folds are random. Scores may be surer than later reports warrant.")
        order = np.random.default_rng(seed).permutation(order)
    features = out_of_fold_features(corpus, order, seed)
    network = Network.fit(training_examples(features.in_time + features.of_families, seed), seed)
    new_devices = NewDeviceRule.fit(held_out_reports(features.of_families, network), corpus.reports.task)
    return network, new_devices, features.weights


def _with_gold(raw: RawScores, release: Release, asked: AskedSplits, task: Task) -> HeldOut:
    reports = asked.table(release, "validation", ["idx", "labels", "assigned"])
    return HeldOut(raw.probabilities, raw.similarities[:, 0], whole_gold(reports, task).toarray() > 0)


def score_validation(scorer: Scorer, release: Release, asked: AskedSplits) -> HeldOut:
    """Returns what the network says about the validation reports that a run asks for."""
    raw = scorer(asked.table(release, "validation")["text"].to_pylist())
    return _with_gold(raw, release, asked, scorer.extractor.task)


def train_stack(release: Release, asked: AskedSplits, settings: StackSettings) -> TrainedStack:
    """Trains on the release's training split, and fits the label sets on the `asked` reports of its validation."""
    if isinstance(release, CodingRelease):
        # The network knows no label by name, and so serves any extractor. It never meets the held-out reports.
        without = release.without()
        network, new_devices, _ = _fit_network(corpus_of(without, settings), has_dates(without), settings.seed)
        corpus = corpus_of(release, replace(settings, work=settings.work and settings.work / "refit"))
        start = corpus.start_without(release.validation_rows)
        raw = corpus.out_of_fold_scores([release.validation_rows[held] for held in release.folds], network, start)
        validation = _with_gold(raw, release, asked, corpus.reports.task)
        scorer = Scorer(corpus.final_extractor(start), network)
    else:
        corpus = corpus_of(release, settings)
        network, new_devices, start = _fit_network(corpus, has_dates(release), settings.seed)
        scorer = Scorer(corpus.final_extractor(start), network)
        validation = score_validation(scorer, release, asked)
    selector = LabelSelector.fit(validation, corpus.reports.task, new_devices)
    return TrainedStack(StackModel(Task.of_release(release), scorer, selector), validation, corpus)
