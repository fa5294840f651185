import csv
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

from made_dataset import InputError
from made_runs import Run, score
from made_runs.evaluation.results import Result
from made_runs.reporting.paper import paper_results, published_row
from made_runs.reporting.result_tables import Model, published
from made_training.grid import read_grid
from tests.helpers import contents
from tests.openai_stand_in import serve_openai


def write_grid(release, *runs, **settings):
    Path("g.yaml").write_text(yaml.safe_dump({"dataset": str(release.dataset), "runs": list(runs), **settings}))


def table(name):
    with Path(f"runs/g/tables/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_killed_grid_finishes_without_repeating_and_a_failure_stops_nothing(made, release):
    with serve_openai(delay=0.5) as server:
        served = {"paradigm": "prompting", "models": "m", "seeds": [0]}
        served["settings"] = {
            "base_url": f"{server.url}/v1",
            "concurrency": 1,
            "max_eval_samples": 20,
            "max_validation_samples": 0,
        }
        linear = {"paradigm": "baseline", "models": "linear"}
        Path("runs/g/baseline-stack-seed0/notes").mkdir(parents=True)  # so its folder is taken
        write_grid(release, linear, served, {"paradigm": "baseline"}, linear | {"seeds": [1]})
        grid = psutil.Popen([sys.executable, "-m", "made_cli", "grid", "g.yaml"], stderr=subprocess.DEVNULL)
        while len(server.requests) < 3:
            assert grid.poll() is None
            time.sleep(0.05)
        children = grid.children(recursive=True)
        grid.kill()
        grid.wait()
        deadline = time.monotonic() + 60
        while any(own.is_running() and own.status() != psutil.STATUS_ZOMBIE for own in children):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert len(server.requests) < 20
        first, server.delay = contents("runs/g/baseline-linear-seed0"), 0
        outcome = made("grid", "g.yaml", "--bootstrap", 20)
    assert outcome.status == 1
    assert "2 run(s) made, 1 finished before, 1 failed" in outcome.out
    assert contents("runs/g/baseline-linear-seed0") == first
    assert len(server.requests) <= 21

    one, other = (score(f"runs/g/baseline-linear-seed{seed}")["jaccard"] for seed in (0, 1))
    seeds, prompted = table("results")
    assert float(seeds["Jaccard"]) == pytest.approx((one + other) / 2)
    assert prompted["Reports"].startswith("20 of")
    assert float(seeds["Jaccard sd"]) == pytest.approx(abs(one - other) / 2**0.5)
    assert {"entropy", "novelty"} <= {row["Signal"] for row in table("signals")}
    assert len(table("paradigms")) == 2
    assert len(table("runs")) == 3
    assert not Path("runs/g/tables/published.md").exists()
    assert "prompting-m-seed0" in Path("runs/g/report.html").read_text("utf-8")
    assert "failed: baseline-stack-seed0" in Path("runs/g/results.md").read_text("utf-8")


@pytest.mark.slow
def test_the_dry_runs_commands_make_runs_that_the_grid_accepts_until_their_settings_change(made, release):
    write_grid(release, {"paradigm": "baseline", "models": ["linear"]}, max_eval_samples=9)
    [line] = made("grid", "g.yaml", "--dry-run").out.splitlines()
    assert not Path("runs").exists()
    assert made(*shlex.split(line)[1:]).status == 0
    assert made("grid", "g.yaml", "--dry-run").out.startswith("# finished")
    assert "1 finished before" in made("grid", "g.yaml", "--bootstrap", 0).out
    write_grid(release, {"paradigm": "baseline", "models": ["linear"]})
    assert "1 failed" in made("grid", "g.yaml").out
    assert Run("runs/g/baseline-linear-seed0").metadata.reports.test.asked == 9


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"paradigm": "psychic"}, "The paradigms are"),
        ({"paradigm": "generative", "recipe": "cpu"}, "unknown field `recipe`"),
        ({"paradigm": "generative", "recipes": "gpt-9"}, "run 1: There is no recipe gpt-9"),
        ({"paradigm": "generative"}, "`recipes`, its `models`"),
        ({"paradigm": "baseline", "seeds": [1, 1]}, "2 runs"),
        ({"paradigm": "baseline", "settings": {"seed": 1}}, "the grid's to set"),
        ({"paradigm": "baseline", "settings": {"learning_rate": 1}}, "unknown field `learning_rate`"),
        ({"paradigm": "baseline", "models": "linear", "settings": {"embedder": "any"}}, "takes no embeddings"),
        ({"paradigm": "generative", "recipes": "cpu", "settings": {"learning_rat": 1}}, "Did you mean --learning_rate"),
        ({"paradigm": "generative", "recipes": "cpu", "settings": {"use_peft": True}}, "LoRA leaves frozen"),
        ({"paradigm": "discriminative", "recipes": "cpu", "settings": {"thresholds": "best"}}, "invalid choice"),
        ({"paradigm": "prompting", "models": "m", "settings": {"shots": -1}}, "shots is -1"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(made, release, entry, cause):
    if entry.get("recipes") == "cpu":  # its settings are checked by the trainers' own classes
        pytest.importorskip("trl")
    write_grid(release, entry)
    with pytest.raises(InputError, match=cause):
        read_grid("g.yaml")


def test_the_papers_grid_has_each_published_model():
    found = set()
    for cell in (cell for cell in read_grid("paper").cells if cell.recipe):
        own = cell.settings()
        paradigm = cell.paradigm if "model" not in own else "thinking" if own.get("thinking") else "instruct"
        found.add((paradigm, published_row(paradigm, own.get("model") or own["model_name_or_path"]).model))
    assert found == {(row.paradigm, row.model) for row in paper_results()}


def test_the_table_beside_the_paper():
    prrs = {"entropy": 0.5, "perplexity": 0.6, "consistency": 0.9}
    signals = {name: {"prr": prr, "prr_n_samples": 9, "spearman_n_pairs": 9} for name, prr in prrs.items()}
    scope = {"n_evaluated": 10_288, "n_test": 10_288, "release": None, "synthetic": False}
    result = Result.from_dict({**scope, "macro_f1": {"overall": 0.45}, "prr": 0.5, "signals": signals, "warnings": []})
    made = published([Model("a_b&c", {"run": result}, "generative", "jhu-clsp/ettin-decoder-1b")])
    theirs, ours, difference = csv.DictReader(made.csv().splitlines())
    assert (theirs["Macro-F1"], theirs["PRR, best signal"], ours["PRR, best signal"]) == ("0.47", "0.56", "0.6")
    assert [float(difference[key]) for key in ("Macro-F1", "PRR, best signal", "PRR, chosen signal")] == pytest.approx(
        [-0.02, 0.04, -0.06]
    )
    assert r"a\_b\&c & difference &  & $-$0.020" in made.latex()
    assert made.latex().isascii()
    assert "| a_b&c | difference |  | -0.020 |" in made.markdown()
