"""Brings a stored CPU model to today's form as it is loaded, so that it predicts as it did when it was trained.

Format 1 has no unseen codes, device families or rule for new devices. Format 3 has those, and its ridge weights in a
file of their own. Both have features that are no longer trained, which `retired_features` computes. Format 4
lacks the codes' usage.
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.stored import as_typed
from made_training.text.encoders import saved_encoder

from .features import FeatureSet, KnownReports, Matcher
from .retired_features import StrictTerms, TermDetails, TextEmbeddings

Groups = dict[str, dict[str, np.ndarray]]  # the arrays of `stack.npz`

_FIRST_BOUNDS = {
    "ridge.score": 0.015,
    "terms.term_share": 0.45,
    "terms.phrase": 0.4,
    "definitions.cosine": 0.15,
    "neighbours.wide": 0.02,
    "device.votes": 0.03,
    "keywords.f1": 0.15,
    "hierarchy.named_below": 0.05,
}
_THIRD_BOUNDS = _FIRST_BOUNDS | {"priors.event_rate": 0.08, "strict.rarity": 2, "strict.below": 4}


class _EarlierInfo(msgspec.Struct):
    """What is still read of `stack.json` in formats 1 and 3."""

    decider: dict[str, object]
    has_embedder: bool
    unseen_codes: list[str] = []


def upgraded_info(stored: Mapping[str, object], path: Path) -> Mapping[str, object]:
    """Returns the content of `stack.json` at `path` in today's form. Its `format_version` stays."""
    version = stored["format_version"]
    if version == 2 or (version == 4 and stored.get("matchers") == ["phrases", "retriever"]):
        raise InputError(f"{path} is from a MADE that was never released. Train the model again.")
    if version not in (1, 3):
        return stored
    earlier = as_typed(stored, _EarlierInfo, path)
    matchers = ["term_details", "strict"] if version == 3 else ["term_details"]
    bounds = _THIRD_BOUNDS if version == 3 else _FIRST_BOUNDS
    if earlier.has_embedder:
        matchers.append("embeddings")
        bounds = bounds | {"embeddings.unusual": 2.5}
    return {
        "format_version": version,
        "selector": earlier.decider | {"new_devices": earlier.decider.get("far")},
        "unseen_codes": earlier.unseen_codes,
        "matchers": matchers,
        "candidate_bounds": bounds,
        "unseen_ignore_negated": version == 3,
    }


def upgrade_arrays(groups: Groups, version: int) -> None:
    """Adds the arrays that an earlier format lacks."""
    if version < 4:
        groups["network"]["leaf_weight"] = np.array(0.0)  # it has no output for leaves
    if version == 4:
        groups["phrases"]["usage"] = np.zeros_like(groups["phrases"]["usual"])  # its network does not take it
    if version == 1:
        # Its network takes no feature that comes from these.
        unknown = np.full(groups["gold"]["shape"][0], -1)
        groups["groups"] = {"families": unknown, "event_types": unknown}


def retired_matcher(name: str, groups: Groups, feature_set: FeatureSet, known: KnownReports, embedder: Path) -> Matcher:
    """Returns a group of features that only the earlier formats have."""
    task = feature_set.task
    if name == "term_details":
        return TermDetails(task, feature_set.vectorizer.terms, feature_set.ignoring_negated(known.gold))
    if name == "strict":
        return StrictTerms(task, groups["strict"])
    if name == "embeddings":
        return TextEmbeddings(task, saved_encoder(embedder), groups["dense"]["embeddings"], known.gold)
    raise ValueError(f"there are no features {name!r}")
