"""The stored answers of a model in this process, and the prompt of a fine-tuned one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file
from tokenizers.processors import TemplateProcessing

from made_runs import Run, read_generations
from made_runs.task import Task
from made_training import few_shot
from made_training.neural.models.label_format import LabelText
from made_training.neural.models.pretrained import load_tokenizer
from made_training.prompting.local import LocalModel
from made_training.prompting.model import ask_again
from made_training.prompting.prompt_job import read_options
from made_training.prompting.questions import fine_tuned_questions
from made_training.prompting.server import Server
from made_training.prompting.tokens import prompt_ids
from made_training.prompting.weights import fingerprint
from tests.helpers import DATA, write_json
from tests.openai_stand_in import serve_openai


@pytest.fixture
def model(models, tmp_path):
    return shutil.copytree(models["llama"], tmp_path / "model")


@pytest.fixture
def ask_local(ask, model, tmp_path, monkeypatch):
    """Runs the script, and returns how often it asked the model."""
    (tmp_path / "user.txt").write_text("{CLASSIFICATION_TEXT}")
    usual = {"base_url": None, "model": model, "shots": 0, "user_template": tmp_path / "user.txt"}
    calls = []
    real_ask = LocalModel.ask

    def counted_ask(*args, **kwargs):
        calls.append(args)
        return real_ask(*args, **kwargs)

    monkeypatch.setattr(LocalModel, "ask", counted_ask)

    def run(**settings):
        calls.clear()
        ask(**usual | {"max_new_tokens": 6, "max_eval_samples": 3} | settings)
        return len(calls)

    return run


def query(folder, statement):
    with closing(sqlite3.connect(folder / few_shot.ANSWERS)) as db, db:
        return db.execute(statement).fetchall()


def scale_head(model, factor):
    weights = load_file(model / "model.safetensors")
    weights["lm_head.weight"] *= factor
    save_file(weights, model / "new.tmp", {"format": "pt"})
    (model / "new.tmp").replace(model / "model.safetensors")


def test_more_samples_are_new_ones_and_the_same_as_if_asked_at_once(ask_local, tmp_path):
    ask_local(num_samples=2, max_eval_samples=1)
    ask_local(num_samples=4, max_eval_samples=1, overwrite=True)
    ask_local(num_samples=4, max_eval_samples=1, output_dir=tmp_path / "at-once")
    samples = "SELECT reply FROM replies WHERE request LIKE '%sampled%' ORDER BY rowid"
    assert len(set(query(tmp_path / "run", samples))) == 4
    assert query(tmp_path / "run", samples) == query(tmp_path / "at-once", samples)


def test_changed_weights_are_asked_again_and_restored_ones_are_not(ask_local, model):
    assert ask_local() == 3
    (model / "model.safetensors").touch()
    (model / "README.md").write_text("Notes.")
    assert ask_local() == 0
    scale_head(model, 2)
    assert (ask_local(), ask_local()) == (3, 0)
    scale_head(model, 0.5)
    assert ask_local() == 0


@pytest.mark.parametrize(("factor", "asked"), [(1, 1), (2, 1 + 3)])
def test_answers_stored_without_a_fingerprint_are_kept_if_the_model_reproduces_one(
    ask_local, model, tmp_path, factor, asked
):
    ask_local()
    query(tmp_path / "run", "DROP TABLE weights")
    scale_head(model, factor)
    assert (ask_local(), ask_local()) == (asked, 0)


def test_the_answers_that_version_0_1_0_stored_for_a_local_model_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("made", "generative"):
        shutil.copytree(DATA / "stored" / "v1" / name, name)
    Path("run").mkdir()
    shutil.copy(DATA / "stored" / "answers" / "local-0.1.0.sqlite", Path("run", few_shot.ANSWERS))
    before = query(Path("run"), "SELECT * FROM replies")
    few_shot.main(["--trained_run=generative", "--num_samples=2", "--max_validation_samples=0", "--output_dir=run"])
    assert len(before) == 12
    assert query(Path("run"), "SELECT * FROM replies") == before
    assert next(iter(read_generations("run"))).predictions == ["A04", "A0402"]


def test_an_adapters_fingerprint_covers_its_base(model, tmp_path):
    (tmp_path / "adapter").mkdir()
    write_json(tmp_path / "adapter" / "adapter_config.json", {"base_model_name_or_path": str(model)})
    before = fingerprint(str(tmp_path / "adapter"))
    scale_head(model, 2)
    assert fingerprint(str(tmp_path / "adapter")) != before


def test_a_tokenizer_like_ettins_does_not_end_the_prompt(models, argv):
    tokenizer = load_tokenizer(models["llama"])
    tokenizer.add_special_tokens({"cls_token": "[CLS]", "sep_token": "[SEP]", "eos_token": "[SEP]"})
    specials = [("[CLS]", tokenizer.cls_token_id), ("[SEP]", tokenizer.sep_token_id)]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing("[CLS] $A [SEP]", special_tokens=specials)
    [trained] = LabelText(tokenizer, ["A01"], 64).prompts(["It broke. "])
    prompt = fine_tuned_questions([1], ["It broke. "], tokenizer, 64).items[0].prompt()
    assert prompt_ids(tokenizer, prompt) == trained
    assert tokenizer.decode(prompt_ids(tokenizer, "It broke.")) == "[CLS]It broke."
    with serve_openai(answer=lambda _: {"text": "A04"}) as server:
        Server(read_options(argv(server)), tokenizer).ask(1, prompt, 0)
    assert server.requests[0]["prompt"] == trained


def test_a_run_of_a_fine_tuned_model_works_from_another_folder(ask, generative_run, release, tmp_path, monkeypatch):
    monkeypatch.chdir(generative_run.folder.parent)
    ask(base_url=None, model=None, shots=None, max_eval_samples=1, trained_run=Path(generative_run.folder.name))
    monkeypatch.chdir(tmp_path)
    run = Run("run")
    [expected] = read_generations(run.folder)
    texts = dict(zip(*release.table("test", ["idx", "text"]).to_pydict().values(), strict=True))
    task = Task.load(run.model_folder)
    [found], _ = ask_again(run, task, [expected.idx], [texts[expected.idx]], None, None, tmp_path / "answers")
    assert found.predictions == expected.predictions != []
