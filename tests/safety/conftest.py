import shutil
from pathlib import Path

import pytest

from made_dataset import build
from made_dataset.sample import write_complaints, write_sample
from made_runs.decisions.calibrating import calibrate
from made_training.cpu.baseline import train_baseline
from tests.helpers import DATA
from tests.openai_stand_in import serve_openai


@pytest.fixture(scope="package")
def originals(tmp_path_factory):
    """A folder with a small synthetic dataset, newly written runs of it, and inputs."""
    from made_training import few_shot

    folder = tmp_path_factory.mktemp("originals")
    reports, terminology = write_sample(folder / "inputs", reports=200)
    release = build(reports, folder / "made", terminology=terminology)
    write_complaints(folder / "in.csv", 12)
    train_baseline(release, folder / "stack")
    train_baseline(release, folder / "linear", model="linear")
    with serve_openai() as server:
        flags = ["--model=m", f"--base_url={server.url}/v1", "--shots=1", "--num_samples=2"]
        few_shot.main([*flags, f"--dataset={release.dataset}", f"--output_dir={folder / 'prompted'}"])
    calibrate(folder / "linear", folder / "calibrated")
    return folder


@pytest.fixture
def new(made, originals):
    """A copy of `originals` in the working directory."""
    shutil.copytree(originals, Path(), dirs_exist_ok=True)


@pytest.fixture
def old(made):
    """A copy of what release 0.1.0 stored, in the working directory."""
    shutil.copytree(DATA / "stored" / "v1", Path(), dirs_exist_ok=True)
    shutil.copy("complaints.csv", "in.csv")
