import pytest

from made_training.cpu.baseline import train_baseline


@pytest.fixture(scope="package")
def run(release, tmp_path_factory):
    return train_baseline(release, tmp_path_factory.mktemp("run") / "baseline", model="linear")
