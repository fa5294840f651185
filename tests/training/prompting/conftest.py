import pytest

from made_runs import Run
from made_training import few_shot
from made_training.prompting import server as server_module


@pytest.fixture
def argv(release, tmp_path, monkeypatch):
    monkeypatch.setattr(server_module, "FIRST_WAIT", 0.001)

    def of(server=None, **settings):
        given = {"dataset": release.dataset, "model": "m", "output_dir": tmp_path / "run", "shots": 2}
        given |= {"base_url": f"{server.url}/v1" if server else "http://127.0.0.1:9/v1"}
        given |= {"max_eval_samples": 12, "max_validation_samples": 0} | settings
        return [f"--{key}={value}" for key, value in given.items() if value is not None]

    return of


@pytest.fixture
def ask(argv, tmp_path):
    def run(server=None, **settings):
        few_shot.main(argv(server, **settings))
        return Run(tmp_path / "run")

    return run
