"""A fine-tuned run as a `Model`."""

from collections.abc import Sequence
from typing import Any

from made_runs.model import BatchModel, Outputs
from made_runs.run import Run

from .prediction import load_here


class _FineTunedModel(BatchModel):
    batch_size = 64

    def __init__(self, run: Run, trust_code: bool = False) -> None:
        super().__init__(run.task())
        self.signal = run.metadata.signal
        self.predictor = load_here(run, trust_code=trust_code)


class _ClassifierModel(_FineTunedModel):
    description = "fine-tuned classifier"

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        return Outputs.of_classifier(self.task, keys, self.predictor(keys, texts))


class _GenerativeModel(_FineTunedModel):
    description = "fine-tuned generative model"

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        return Outputs.of_generations(self.task.labels, self.predictor(keys, texts), self.signal or "entropy")


def load_classifier(run: Run, options: Any) -> BatchModel:
    """Loads a run of `disc_ft.py`."""
    return _ClassifierModel(run, options.trust_code)


def load_generator(run: Run, options: Any) -> BatchModel:
    """Loads a run of `gen_ft.py`."""
    return _GenerativeModel(run)
