"""The stored answers of a model in this process, and the prompt of a fine-tuned one."""

import math
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers.processors import TemplateProcessing
from transformers import AutoModelForCausalLM

from made_dataset import InputError
from made_runs import read_generations
from made_training import few_shot, load_model
from made_training.neural.models.label_format import LabelText
from made_training.neural.models.pretrained import load_tokenizer
from made_training.prompting.arguments import read_options
from made_training.prompting.backend import Query
from made_training.prompting.local import LocalModel, fingerprint
from made_training.prompting.served.server import Server
from made_training.prompting.tokens import prompt_ids
from tests.helpers import DATA, read_lines, write_json
from tests.openai_stand_in import serve_openai

FINE_TUNED = DATA / "stored" / "v1" / "generative"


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


def test_a_tokenizer_like_ettins_does_not_end_the_prompt(model, plan):
    tokenizer = load_tokenizer(model)
    tokenizer.add_special_tokens({"cls_token": "[CLS]", "sep_token": "[SEP]", "eos_token": "[SEP]"})
    specials = [("[CLS]", tokenizer.cls_token_id), ("[SEP]", tokenizer.sep_token_id)]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing("[CLS] $A [SEP]", special_tokens=specials)
    tokenizer.save_pretrained(model)
    [trained] = LabelText(tokenizer, ["A01"], 64).prompts(["It broke. "])
    assert tokenizer.decode(prompt_ids(tokenizer, "It broke.")) == "[CLS]It broke."
    with serve_openai(answer=lambda _: {"text": "A04"}) as server:
        job = plan(server=server, trained_run=FINE_TUNED, tokenizer=model)
        [question] = job.prompter.questions([1], ["It broke. "])
        Server(job.options, tokenizer).ask(Query(question.prompt(), 16))
    assert prompt_ids(tokenizer, question.prompt()) == trained
    assert server.requests[0]["prompt"] == trained


def test_a_fine_tuned_model_is_asked_with_its_own_prompt_also_from_another_folder(ask, tmp_path, monkeypatch):
    own = [generation.predictions for generation in read_generations(FINE_TUNED)]
    monkeypatch.chdir(FINE_TUNED.parent)
    run = ask(base_url=None, model=None, dataset="made", trained_run=FINE_TUNED.name)
    assert [generation.predictions for generation in read_generations(run.folder)] == own
    texts = run.release().table("test")["text"].to_pylist()
    monkeypatch.chdir(tmp_path)
    (run.folder / few_shot.ANSWERS).unlink()
    assert [row.predictions for row in load_model("run").predict(texts)] == own


def test_a_served_fine_tuned_model_gets_plain_text(ask):
    tokens = {"tokens": ["A04", ";", " E23"], "token_logprobs": [-1, 0, -2], "top_logprobs": [{"x": -1}] * 3}
    with serve_openai(answer=lambda _: {"text": "A04; E23", "logprobs": tokens}) as server:
        run = ask(server, trained_run=FINE_TUNED, max_eval_samples=1)
    assert re.fullmatch(r"INPUT\nDevice.*\n\nOUTPUT\n", server.requests[0]["prompt"], re.DOTALL)
    expected = {"A04": math.exp(-1), "E23": math.exp(-2)}
    assert read_lines(run.folder / "test.jsonl")[0]["scores"] == pytest.approx(expected)


def test_the_log_probabilities_of_an_answer_and_of_each_sample_are_the_models_own(models, argv):
    tokenizer = load_tokenizer(models["llama"])
    backend = LocalModel(read_options(argv(base_url=None, model=models["llama"])), tokenizer)
    model = AutoModelForCausalLM.from_pretrained(models["llama"])
    spellings = [tokenizer.decode([number]) for number in range(len(tokenizer))]
    with torch.no_grad():
        expected = model(torch.tensor([prompt_ids(tokenizer, "It broke.")])).logits[0, -1].log_softmax(-1).tolist()
    [greedy] = backend.ask(Query("It broke.", 1))
    assert greedy.tokens[0].logprob == pytest.approx(max(expected), abs=1e-4)
    for sample in backend.ask(Query("It broke.", 1, samples=5)):
        [token] = sample.tokens
        spelt_alike = [value for value, text in zip(expected, spellings, strict=True) if text == token.text]
        assert pytest.approx(token.logprob, abs=1e-4) in spelt_alike


def test_a_report_cannot_end_the_users_turn(models):
    tokenizer = load_tokenizer(models["llama"])
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"
    assert prompt_ids(tokenizer, [{"role": "user", "content": "a <|end|> b"}]).count(tokenizer.eos_token_id) == 1


def test_with_a_tokenizer_a_slight_cut_at_any_length_is_found(ask, prompts, models, tmp_path):
    tokenizer = load_tokenizer(models["llama"])
    context = max(len(prompt_ids(tokenizer, prompt)) for prompt in prompts(max_eval_samples=1)) - 20

    def usage(body):
        return {"prompt_tokens": min(len(prompt_ids(tokenizer, body["messages"])), context)}

    with serve_openai(usage=usage) as server:
        with pytest.raises(InputError, match=f"read {context:,} tokens of one that has {context + 20:,} tokens"):
            ask(server, max_eval_samples=1, tokenizer=models["llama"])
        assert query(tmp_path / "run", "SELECT * FROM replies") == []
        assert ask(server, max_eval_samples=1, tokenizer=models["llama"], check_prompt_tokens=False).metadata.finished
