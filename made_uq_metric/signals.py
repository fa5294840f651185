"""Uncertainty signals, as pure functions. Logarithms are natural, and a larger value means less sure.

The exceptions are `expected_jaccard`, `margin` and `label_score`, which are confidences.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import entr, softmax

Logprobs = Sequence[float]


def binary_entropy(scores: np.ndarray) -> np.ndarray:
    """A classifier's uncertainty about each label. Its uncertainty about a report is the sum over all labels."""
    scores = np.asarray(scores, dtype=float)
    both = np.stack([scores, 1 - scores])
    return np.abs((both * np.log(np.maximum(both, np.finfo(float).tiny))).sum(axis=0))


def mutual_information(samples: np.ndarray) -> np.ndarray:
    """For each label, the entropy of its mean score minus the mean of its entropies: how far the samples disagree.

    The first axis of `samples` runs over passes with dropout, or over an ensemble's members. The result lacks it.
    """
    information = binary_entropy(np.mean(samples, axis=0, dtype=float)) - binary_entropy(samples).mean(axis=0)
    return np.maximum(information, 0)  # which it is, but for rounding


def mean_doubt(scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each report, the mean of 1 - score over its predicted labels, or 1 where it has none.

    Both arguments are reports by labels, here and in the next two functions.
    """
    return 1 - (scores * predicted).sum(axis=1) / np.maximum(predicted.sum(axis=1), 1)


def expected_jaccard(probabilities: np.ndarray, predicted: np.ndarray, floor: float = 0) -> np.ndarray:
    """For each report, the ratio of expected intersection to expected union, which is close to the expected Jaccard.

    A label that is not predicted, and less likely than `floor`, is taken to be absent.
    """
    if floor:
        probabilities = np.where((probabilities < floor) & (predicted == 0), 0, probabilities)
    hits = (probabilities * predicted).sum(axis=1)
    return hits / np.maximum(predicted.sum(axis=1) + probabilities.sum(axis=1) - hits, 1e-6)


def margin(scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each report, its lowest score of a predicted label minus its highest of any other. A lacking one is 0."""
    lowest = np.where(predicted, scores, 1).min(axis=1) * predicted.any(axis=1)
    return lowest - np.where(predicted, 0, scores).max(axis=1)


def token_entropy(alternatives: Logprobs) -> float:
    """Entropy of a token's top alternatives, plus one outcome for the remaining mass."""
    probabilities = [math.exp(logprob) for logprob in alternatives]
    probabilities.append(1 - sum(probabilities))
    return -sum(p * math.log(p) for p in probabilities if p > 0)


def entropy(alternatives: Sequence[Logprobs]) -> float:
    """Of a generated label, from the top alternatives of each of its tokens."""
    return sum(token_entropy(token) for token in alternatives)


def mean_logprob(logprobs: Logprobs) -> float:
    return -sum(logprobs) / len(logprobs)


def max_logprob(logprobs: Logprobs) -> float:
    return -min(logprobs)


def perplexity(logprobs: Logprobs) -> float:
    # Servers write -9999 for "impossible", and JSON has no infinity.
    return math.exp(min(mean_logprob(logprobs), 100))


def improbability(logprobs: Logprobs) -> float:
    return -math.expm1(sum(logprobs))


def label_score(logprobs: Logprobs) -> float:
    """The confidence in a generated label: the geometric mean of its tokens' probabilities."""
    return min(math.exp(-mean_logprob(logprobs)), 1.0)


def consistency(samples: Sequence[Collection[str]]) -> float:
    """How many different answers the sampled label sets amount to: 1 if all agree, their number if none overlap."""
    sets = [set(sample) for sample in samples]
    similarity = np.array([[len(a & b) / len(a | b) if a | b else 1.0 for b in sets] for a in sets])
    scale = similarity.sum(axis=1) ** -0.5
    laplacian = np.eye(len(sets)) - scale[:, None] * similarity * scale
    # Rounded, so that equal samples tie exactly whatever the eigenvalue routine does.
    return round(float(np.maximum(0, 1 - np.linalg.eigvalsh(laplacian)).sum()), 12)


def sequence_entropy(sample_logprobs: Sequence[Logprobs]) -> float:
    """The Monte Carlo estimate of an answer's entropy: minus the mean log-probability of whole sampled answers."""
    return -float(np.mean([sum(logprobs) for logprobs in sample_logprobs]))


def normalized_sequence_entropy(sample_logprobs: Sequence[Logprobs]) -> float:
    """`sequence_entropy` with each answer's log-probability divided by its number of tokens."""
    return float(np.mean([mean_logprob(logprobs) for logprobs in sample_logprobs]))


def sample_weights(sample_logprobs: Sequence[Logprobs]) -> list[float]:
    """Each sampled answer's share of their total likelihood, which is the geometric mean over an answer's tokens."""
    return softmax([-mean_logprob(logprobs) for logprobs in sample_logprobs]).tolist()


def semantic_entropy(samples: Sequence[Collection[str]], weights: Sequence[float]) -> float:
    """The entropy over the distinct label sets, each with the weights of the samples that gave it in any order."""
    by_set: defaultdict[frozenset[str], float] = defaultdict(float)
    for sample, weight in zip(samples, weights, strict=True):
        by_set[frozenset(sample)] += weight
    # Rounded, so that all reports whose samples agree tie at 0.
    return abs(round(float(entr(list(by_set.values())).sum()), 12))
