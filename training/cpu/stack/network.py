"""Turns a candidate's features into probabilities. It is one network for all labels, so a rare one borrows from all.

It has two outputs: that the report has the label, and that the label is a leaf: one of its most specific codes.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from made_core.parallel import in_threads
from made_core.progress import progress

MEMBERS = 2
HIDDEN = (64, 32)
EPOCHS = 8
PENALTY = 0.2  # on the squared weights. With less, it learns the training devices' ways, and does worse on new ones.
AVERAGED = 4  # the weights after the last few epochs are averaged, which steadies them
MIN_EXAMPLES = 10  # of each kind
_CHUNK = 512  # rows at a time, which then stay in the processor's cache
LEAF_WEIGHT = 0.75  # in a label's probability, of what the leaves at and below it imply


@dataclass
class Examples:
    """What the network is trained on: a row for each (report, candidate label) pair."""

    names: list[str]
    values: np.ndarray
    targets: np.ndarray  # a column for each of the two outputs
    weights: np.ndarray
    withheld_from: np.ndarray  # the member of the ensemble that must not learn from each, or -1 for none


def _signed_root(values: np.ndarray) -> np.ndarray:
    """Most features lie near 0, where small differences matter most."""
    return np.sign(values) * np.sqrt(np.abs(values))


class Network:
    """An ensemble of MLPs. Its `arrays` are the inputs' names, mean and scale, and all the weights and biases."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)
        self.leaf_weight = float(arrays["leaf_weight"])

    @classmethod
    def fit(cls, examples: Examples, seed: int = 0, without: Collection[str] = ()) -> "Network":
        """Trains on `examples`. `without` names groups of features to ignore, such as "device"."""
        from sklearn.neural_network import MLPClassifier

        if min(examples.targets[:, 1].sum(), (~examples.targets[:, 0]).sum()) < MIN_EXAMPLES:
            return cls({"names": np.array(["ridge.score"]), "leaf_weight": np.array(0.0)})
        names = [name for name in examples.names if name.partition(".")[0] not in without]
        inputs = _signed_root(examples.values[:, [examples.names.index(name) for name in names]])
        mean = inputs.mean(axis=0)
        scale = np.maximum(inputs.std(axis=0), 0.01)
        inputs = (inputs - mean) / scale
        # The other members make up for an example that one lacks.
        weights = examples.weights * np.where(examples.withheld_from < 0, 1, MEMBERS / (MEMBERS - 1)).astype(np.float32)

        def train(member: int) -> list[np.ndarray]:
            rows = np.flatnonzero(examples.withheld_from != member)
            own_inputs = inputs[rows]
            model = MLPClassifier(
                HIDDEN,
                batch_size=min(int(np.clip(len(rows) // 100, 32, 512)), len(rows)),
                alpha=PENALTY,
                learning_rate_init=0.002,
                random_state=np.random.RandomState([seed, member]),
            )
            snapshots = []
            for _ in range(EPOCHS):
                model.partial_fit(own_inputs, examples.targets[rows], sample_weight=weights[rows], classes=[0, 1])
                snapshots.append([array.copy() for array in (*model.coefs_, *model.intercepts_)])
                bar.update()
            return [np.mean(layer, axis=0) for layer in zip(*snapshots[-AVERAGED:], strict=True)]

        with progress(None, "Training the network", total=MEMBERS * EPOCHS, unit="epoch") as bar:
            members = list(in_threads(train, range(MEMBERS)))
        keys = [f"{kind}{layer}" for kind in ("weights", "biases") for layer in range(len(HIDDEN) + 1)]
        layers = dict(zip(keys, map(np.stack, zip(*members, strict=True)), strict=True))
        leaf_weight = np.array(LEAF_WEIGHT)
        return cls({"names": np.array(names), "mean": mean, "scale": scale, "leaf_weight": leaf_weight, **layers})

    def __call__(self, names: list[str], values: np.ndarray) -> np.ndarray:
        """Returns members by rows of `values` by outputs. The columns of `values` have these `names`."""
        arrays = self.arrays
        inputs = values[:, [names.index(name) for name in arrays["names"].tolist()]]
        if "mean" not in arrays:  # there was too little to learn from
            return np.tile(inputs.clip(0, 1), (MEMBERS, 1, 1))
        chunks = np.array_split(inputs, len(inputs) // _CHUNK + 1)
        return np.concatenate(list(map(self._forward, chunks)), axis=1)

    def _forward(self, inputs: np.ndarray) -> np.ndarray:
        arrays = self.arrays
        # In double precision, so that a report's scores do not depend on the batch that it is in.
        hidden = ((_signed_root(inputs) - arrays["mean"]) / arrays["scale"]).astype(float)
        for layer in range(len(HIDDEN) + 1):
            hidden = (np.maximum(hidden, 0, out=hidden) if layer else hidden) @ arrays[f"weights{layer}"]
            hidden += arrays[f"biases{layer}"][:, None]
        return expit(hidden)
