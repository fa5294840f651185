import pytest

from made_dataset import build
from made_dataset.sample import write_sample
from made_training.cpu.stack import network, retriever_training


@pytest.fixture
def one_epoch(monkeypatch):
    """For tests that need a trained model, but not a good one."""
    monkeypatch.setattr(network, "EPOCHS", 1)
    monkeypatch.setattr(retriever_training, "STEPS", 5)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A release of 150 synthetic reports. Shared between tests: do not change it."""
    folder = tmp_path_factory.mktemp("small")
    reports, terminology = write_sample(folder, reports=150)
    return build(reports, folder / "made", terminology=terminology)
