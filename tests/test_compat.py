"""Old import paths, and the adapters for what was replaced."""

from importlib import import_module
from unittest import mock

import numpy as np
import pytest

import made_runs
from made_runs import Run, score
from made_runs.evaluation import scoring
from made_runs.run import describe, reports_asked
from made_runs.task import Task
from tests.helpers import python, read_lines


def test_an_old_path_gives_and_sets_the_names_of_the_new_module():
    old = import_module("made_runs.scoring")
    assert old.score is scoring.score and made_runs.scoring is old and "score_paired" in old.__all__
    assert vars(old)["score"] is score and vars(old)["__name__"] == "made_runs.scoring"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(old, "score", None)
        assert scoring.score is None
    assert scoring.score is score
    with mock.patch("made_runs.scoring.score") as stand_in:
        assert scoring.score is stand_in
    assert scoring.score is score
    with pytest.raises(ModuleNotFoundError):
        import_module("made_runs.page.none")


def test_a_moved_package_serves_its_modules_in_a_new_process():
    program = (
        "import made_runs.summary.tables as old, made_runs.reporting.summary as new;"
        "from made_runs.summary import writing;"
        "assert old.Table is new.tables.Table and new.tables.__name__.startswith('made_runs.reporting');"
        "assert writing.latex is new.writing.latex"
    )
    python("-c", program)


def test_a_run_written_the_released_way_is_that_of_write_run(release, tmp_path):
    from made_runs.classifier import write_classifier_predictions

    rng = np.random.default_rng(0)
    shapes = {split: (release.size(split), len(release.labels)) for split in ("validation", "test")}
    scores = {split: rng.random(shape, np.float32) for split, shape in shapes.items()}
    run = Run.start(tmp_path / "old", describe(release, "mine", "random", {}, 0, reports_asked(release)))
    write_classifier_predictions(run, release, Task.of_release(release), scores, "shared")
    run.update(finished=True)
    new = made_runs.write_run(tmp_path / "new", release, name="random", **scores)
    assert score(run.folder)["macro_f1"] == score(new.folder)["macro_f1"]
    first = read_lines(run.predictions_file("test"))[0]
    entropies = -(
        scores["test"][0] * np.log(scores["test"][0]) + (1 - scores["test"][0]) * np.log1p(-scores["test"][0])
    )
    assert first["uncertainty"] == pytest.approx(entropies.sum(), rel=1e-4)
