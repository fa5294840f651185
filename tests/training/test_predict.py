"""Predicting again with a trained run."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from made_dataset import InputError
from made_runs import Run, read_generations
from made_training import few_shot, load_model, predict
from made_training.options.parser import Parser
from made_training.options.plain_parser import PlainParser
from made_training.prompting.answer_store import ANSWERS
from tests.helpers import DATA, read_lines

# The script, where the libraries of the extras cannot be imported.
CORE_INSTALL = """
import runpy, sys
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
absent = ("torch", "transformers", "accelerate", "peft", "trl")
PathFinder.find_spec = lambda name, *rest: None if name in absent else find_spec(name, *rest)
runpy.run_module("made_training.predict", run_name="__main__")
"""


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "stored" / "v1", tmp_path / "v1"))


def in_core_install(*flags):
    return subprocess.run([sys.executable, "-c", CORE_INSTALL, *flags], capture_output=True, text=True)


@pytest.mark.slow
def test_the_cpu_model_needs_neither_pytorch_nor_transformers(stored):
    done = in_core_install("--run", "stack", "--output_dir", "again")
    assert done.returncode == 0, done.stderr
    before, after = ([row["predictions"] for row in read_lines(f"{run}/test.jsonl")] for run in ("stack", "again"))
    assert before == after
    refused = in_core_install("--run", "generative", "--output_dir", "other")
    assert refused.returncode == 2
    assert "`train` extra" in refused.stderr
    assert not Path("other").exists()


def test_the_plain_parser_reads_flags_as_that_of_transformers_does():
    plain = PlainParser(predict.PredictArguments)
    full = Parser([predict.PredictArguments])
    for line in ("--run=r --output-dir o --use_cpu", "--constrained no --num_samples 0 --signal entropy --overwrite T"):
        assert plain.flags(line.split()) == full.flags(line.split()) != {}
    for line in ("--num_samples x", "--signal best", "--use_cpu perhaps", "--rum r"):
        with pytest.raises(InputError, match=line.split()[0]):
            plain.flags(line.split())


def test_what_cannot_be_predicted_again_gets_advice(stored):
    with pytest.raises(InputError, match=r"few_shot\.py again"):
        predict.main(["--run=prompted", "--output_dir=new"])
    with pytest.raises(InputError, match="--num_samples is for generative runs"):
        predict.main(["--run=baseline", "--output_dir=new", "--num_samples=1"])


def samples_of(model, keys, texts):
    return model.outputs(keys, texts).samples()


def test_a_stored_run_samples_by_key_as_it_did_and_a_new_one_by_text(stored):
    run = Run("generative")
    test = run.release().table("test").to_pydict()
    other_keys = range(len(test["idx"]))
    old = load_model(run)
    assert samples_of(old, test["idx"], test["text"]) == [one.samples for one in read_generations("generative")]
    assert samples_of(old, other_keys, test["text"]) != samples_of(old, test["idx"], test["text"])
    predict.main(["--run=generative", "--output_dir=new"])
    assert samples_of(load_model("new"), other_keys, test["text"]) == [one.samples for one in read_generations("new")]


def test_a_local_prompted_model_samples_by_text(stored):
    few_shot.main(["--trained_run=generative", "--output_dir=new", "--num_samples=3", "--max_validation_samples=0"])
    expected = [one.samples for one in read_generations("new")]
    Path("new", ANSWERS).unlink()
    texts = Run("new").release().table("test")["text"].to_pylist()
    assert any(map(any, expected))
    assert samples_of(load_model("new"), range(len(texts)), texts) == expected
