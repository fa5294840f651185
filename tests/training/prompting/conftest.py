from datetime import date

import pytest

from made_dataset import BuildSettings, build
from made_runs import Run
from made_training import few_shot
from made_training.prompting.arguments import read_options
from made_training.prompting.job import plan_job
from made_training.prompting.served import server as server_module


@pytest.fixture(scope="session")
def short_release(sample, tmp_path_factory):
    """With few training reports, since every run sums them up."""
    out = tmp_path_factory.mktemp("dataset") / "made"
    settings = BuildSettings(train_from=date(2022, 1, 1), min_label_count=1)
    return build(sample[0], out, terminology=sample[1], settings=settings)


@pytest.fixture
def argv(short_release, tmp_path, monkeypatch, request):
    monkeypatch.setattr(server_module, "FIRST_WAIT", 0.001)
    if "capsys" not in request.fixturenames:  # nobody reads the scores that it would print
        monkeypatch.setattr(few_shot, "run_summary", lambda *_: "")

    def of(server=None, **settings):
        given = {"dataset": short_release.dataset, "model": "m", "output_dir": tmp_path / "run", "shots": 0}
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


@pytest.fixture
def plan(argv):
    return lambda **settings: plan_job(read_options(argv(**settings)))


@pytest.fixture
def prompts(plan):
    return lambda **settings: [question.prompt() for question in plan(**settings).questions]
