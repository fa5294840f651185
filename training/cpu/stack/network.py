"""Turns a candidate's features into a probability. It is one network for all labels, so a rare one borrows from all."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from made_core.parallel import in_threads
from made_core.progress import progress

MEMBERS = 2
HIDDEN = (64, 32)
EPOCHS = 8
AVERAGED = 4  # the weights after the last few epochs are averaged, which steadies them
MIN_EXAMPLES = 10  # of each kind


@dataclass
class Examples:
    """What the network is trained on: a row for each (report, candidate label) pair."""

    names: list[str]
    values: np.ndarray
    is_right: np.ndarray
    weights: np.ndarray


def _signed_root(values: np.ndarray) -> np.ndarray:
    """Most features lie near 0, where small differences matter most."""
    return np.sign(values) * np.sqrt(np.abs(values))


class Network:
    """An ensemble of MLPs. Its `arrays` are the inputs' names, mean and scale, and all the weights and biases."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)

    @classmethod
    def fit(cls, examples: Examples, seed: int = 0, without: Collection[str] = ()) -> "Network":
        """Trains on `examples`. `without` names groups of features to ignore, such as "device"."""
        from sklearn.neural_network import MLPClassifier

        if min(examples.is_right.sum(), (~examples.is_right).sum()) < MIN_EXAMPLES:
            return cls({"names": np.array(["ridge.score"])})
        names = [name for name in examples.names if name.partition(".")[0] not in without]
        inputs = _signed_root(examples.values[:, [examples.names.index(name) for name in names]])
        mean = inputs.mean(axis=0)
        scale = np.maximum(inputs.std(axis=0), 0.01)
        inputs = np.ascontiguousarray((inputs - mean) / scale)
        batch = min(int(np.clip(len(inputs) // 100, 32, 512)), len(inputs))
        options = {"batch_size": batch, "alpha": 0.02, "learning_rate_init": 0.002}

        def train(member: int) -> list[np.ndarray]:
            model = MLPClassifier(HIDDEN, random_state=np.random.RandomState([seed, member]), **options)
            snapshots = []
            for _ in range(EPOCHS):
                model.partial_fit(inputs, examples.is_right, sample_weight=examples.weights, classes=[False, True])
                snapshots.append([array.copy() for array in (*model.coefs_, *model.intercepts_)])
                bar.update()
            return [np.mean(layer, axis=0) for layer in zip(*snapshots[-AVERAGED:], strict=True)]

        with progress(None, "Training the network", total=MEMBERS * EPOCHS, unit="epoch") as bar:
            members = list(in_threads(train, range(MEMBERS)))
        keys = [f"{kind}{layer}" for kind in ("weights", "biases") for layer in range(len(HIDDEN) + 1)]
        layers = dict(zip(keys, map(np.stack, zip(*members, strict=True)), strict=True))
        return cls({"names": np.array(names), "mean": mean, "scale": scale, **layers})

    def __call__(self, names: list[str], values: np.ndarray) -> np.ndarray:
        """Returns a probability for each row of `values`, whose columns have these `names`."""
        arrays = self.arrays
        inputs = values[:, [names.index(name) for name in arrays["names"].tolist()]]
        if "mean" not in arrays:  # there was too little to learn from
            return inputs[:, 0].clip(0, 1)
        # In double precision, so that a report's scores do not depend on the batch that it is in.
        hidden = ((_signed_root(inputs) - arrays["mean"]) / arrays["scale"]).astype(float)
        for layer in range(sum(name.startswith("weights") for name in arrays)):
            hidden = (np.maximum(hidden, 0) if layer else hidden) @ arrays[f"weights{layer}"]
            hidden += arrays[f"biases{layer}"][:, None]
        return expit(hidden[..., 0]).mean(axis=0).astype(np.float32)
