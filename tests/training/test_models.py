"""`load_model`, for every kind of run."""

import re
from pathlib import Path

import msgspec
import pytest

from made_dataset import InputError
from made_dataset.sample import write_complaints
from made_runs import Run, score, write_run
from made_runs.decisions.calibrating import calibrate
from made_runs.evaluation.answer_notes import answer_notes
from made_training import few_shot, load_model, models
from made_training.cpu.baseline import train_baseline
from made_training.ensemble import write_ensemble
from made_training.neural.models import tiny
from made_training.neural.models.pretrained import load_tokenizer
from tests.helpers import ROOT, read_lines
from tests.manual import assert_prints, blocks, commands, examples
from tests.openai_stand_in import serve_openai


def leaves(value, path=()):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {place: leaf for key, inner in items for place, leaf in leaves(inner, (*path, key)).items()}
    return {path: value}


def assert_gives_the_stored_rows(run, release, **options):
    stored = read_lines(run.predictions_file("test"))
    rows = load_model(run.folder, **options).predict(run.asked(release, "test")["text"].to_pylist())
    found = [msgspec.to_builtins(row) | {"idx": expected["idx"]} for row, expected in zip(rows, stored, strict=True)]
    # Relative too, since a perplexity can be in the thousands.
    assert leaves(found) == {
        place: pytest.approx(leaf, rel=1e-5, abs=1e-4) if isinstance(leaf, float) else leaf
        for place, leaf in leaves(stored).items()
    }


@pytest.fixture
def server():
    with serve_openai() as stand_in:
        yield stand_in


@pytest.fixture
def run_of(release, cpu_run, train, server, tmp_path):
    def prompted():
        flags = ["--model=m", f"--base_url={server.url}/v1", "--num_samples=2", "--max_eval_samples=21"]
        few_shot.main([*flags, f"--dataset={release.dataset}", f"--output_dir={tmp_path / 'run'}"])
        return Run(tmp_path / "run")

    return {
        "stack": lambda: cpu_run,
        "linear": lambda: train_baseline(release, tmp_path / "run", model="linear"),
        "discriminative": lambda: train("disc", "modernbert", max_eval_samples=21),
        "generative": lambda: train("gen", "llama", max_eval_samples=21, constrained=True, signal="consistency"),
        "prompted": prompted,
        "ensemble": lambda: write_ensemble(
            [cpu_run.folder, train_baseline(release, tmp_path / "linear", model="linear").folder], tmp_path / "run"
        ),
    }


@pytest.mark.parametrize("kind", models.KINDS)
def test_a_loaded_model_gives_the_test_rows_that_its_run_stored(run_of, release, tmp_path, kind):
    run = run_of[kind]()
    assert run.metadata.kind == kind
    assert_gives_the_stored_rows(run, release)
    assert_gives_the_stored_rows(calibrate(run.folder, tmp_path / "calibrated"), release, allow_remote=True)
    if kind == "generative":
        for split in ("validation", "test"):
            cut_off = sum(generation.finish == "length" for generation in run.generations(split))
            assert answer_notes(run, split)[0].startswith(f"Of 21 {split} answers, {cut_off} (")
    if kind == "prompted":
        with pytest.raises(InputError, match="--allow-remote"):
            load_model(run).predict(["a new report"])


def test_scores_may_be_a_tensor(release, tmp_path):
    import torch

    scores = torch.rand(release.size("test"), len(release.labels))
    row = read_lines(write_run(tmp_path, release, name="m", test=scores).predictions_file("test"))[0]
    assert list(row["scores"].values()) == pytest.approx(scores[0].tolist(), abs=1e-6)


def test_a_text_outside_the_template_is_a_description(cpu_run):
    model = load_model(cpu_run.folder)
    bare, filled = model.predict(["The tip  BROKE off.", "Description of Event: the tip broke off."])
    assert bare == filled
    assert "A0401" in bare.predictions
    assert model.predict([]) == []
    with pytest.raises(InputError, match="list of strings"):
        model.predict("one text")


def test_a_new_kind_is_one_module_and_one_row(made, release, monkeypatch):
    _, module = blocks("python", [ROOT / "docs" / "development.md"])
    Path("prior.py").write_text(module)
    monkeypatch.syspath_prepend(".")
    monkeypatch.setitem(models.KINDS, "prior", models.Kind("prior:load"))
    run = __import__("prior").train(release, "run")
    assert_gives_the_stored_rows(run, release)
    write_complaints(Path("in.csv"), 3)
    assert made("calibrate", "run", "--out", "calibrated").status == 0
    assert made("publish", "me/prior", "--run", "calibrated", "--dry-run", "--out", "up").status == 0
    assert made("predict", "up", "in.csv", "--text-column", "Description", "--out", "coded.jsonl").status == 0
    assert "A24" in read_lines("coded.jsonl")[0]["annex_a_codes"]
    monkeypatch.delitem(models.KINDS, "prior")
    made("predict", "up", "in.csv", "--text-column", "Description", "--out", "coded.jsonl").refused("kind 'prior'")


@pytest.mark.slow
def test_the_page_on_ones_own_model(made, release, cpu_run, capsys):
    page = ROOT / "docs" / "models.md"
    Path("made").symlink_to(release.dataset)
    Path("runs").mkdir()
    Path("runs/baseline").symlink_to(cpu_run.folder)
    write_complaints(Path("sample-complaints.csv"), 5)
    folder = Path(re.search(r'name = "(.*)"', page.read_text(encoding="utf-8"))[1])
    load_tokenizer(tiny.write_model("modernbert", ["the tip broke off"], folder)).save_pretrained(folder)
    assert len(examples(page)[0].code.splitlines()) <= 15
    names = {}
    for example in examples(page):
        if example.language == "python":
            exec(example.code, names)
            assert_prints(example, capsys.readouterr().out)
    assert score("runs/knn")["jaccard"] > 0.6
    assert Path("knn.xlsx").exists()
    assert "eval_prr_stable" in names["trainer"].state.log_history[0]
    for run in ("knn", "stock"):
        for words in commands(blocks("sh", [page])[0].replace("knn", run)):
            outcome = made(*words[1:], *["--bootstrap", 20] * (words[1] in ("compare", "report")))
            assert outcome.status == 0, outcome.err
