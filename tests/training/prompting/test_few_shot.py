import json
import re
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from transformers import AutoModelForCausalLM

from made_dataset import InputError
from made_runs import read_generations, score
from made_training import few_shot
from made_training.neural.models.pretrained import load_tokenizer
from made_training.options.parser import shipped
from made_training.prompting import server as server_module
from made_training.prompting.answer_store import AnswerStore
from made_training.prompting.asking import Request
from made_training.prompting.prompt_job import plan_job, read_options
from made_training.prompting.tokens import as_text, count_tokens, prompt_ids
from made_training.text.neighbours import Index
from tests.helpers import ROOT, contents, read_lines
from tests.openai_stand_in import choice, serve_openai


def prompts(argv, **settings):
    return [question.prompt() for question in plan_job(argv(**settings)).questions.items]


def test_a_served_model_writes_the_same_run_as_fine_tuning(ask, release):
    with serve_openai(delay=0.01) as server:
        run = ask(server, num_samples=5, max_validation_samples=None, concurrency=3)
    scores = score(run.folder)
    assert scores["jaccard"] > 0.3
    assert len(scores["signals"]) == 11
    assert scores["n_evaluated"] == 12
    assert len(run.validation(release.labels)[1]) == 12
    assert run.info["answers"]["plain"] == 12
    assert len(server.requests) == 48
    assert server.most_in_flight == 3


def test_examples_are_the_nearest_training_reports_and_the_fixed_part_comes_first(argv, release):
    train, test = (release.table(split)["text"].to_pylist() for split in ("train", "test"))
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(train)
    exact = (tfidf.transform(test) @ tfidf.transform(train).T).toarray()
    assert Index(train).nearest(test, 3).similarities == pytest.approx(-np.sort(-exact)[:, :3], abs=0.01)
    texts = list(map(as_text, prompts(argv)))
    assert len({text.partition("Example report")[0] for text in texts}) == 1
    for text in texts:
        examples = re.findall(r"Example report:\n(.*?)\nIts codes", text, re.DOTALL)
        assert len(examples) == 2
        assert set(examples) <= set(train)
        assert "A0401: Break - Synthetic" in text
    assert "Example" not in as_text(prompts(argv, shots=0)[0])


def test_a_shortlist_holds_most_true_labels(argv, release):
    gold = dict(zip(*release.table("test", ["idx", "labels"]).to_pydict().values(), strict=True))
    held = total = 0
    for question in plan_job(argv(shortlist=12, shots=0, max_eval_samples=None)).questions.items:
        listed = set(re.findall(r"^([AE]\d+): ", as_text(question.prompt()), re.MULTILINE))
        held, total = held + len(listed & set(gold[question.idx])), total + len(gold[question.idx])
        assert len(listed) == 12
    assert held / total > 0.9


def test_a_users_templates_keep_their_other_braces(argv, tmp_path):
    (tmp_path / "system.txt").write_bytes('Reply as {"a": 1}\r\n{LABELS}'.encode("utf-16"))
    (tmp_path / "user.txt").write_text("Q: {CLASSIFICATION_TEXT}")
    files = {"system_prompt": tmp_path / "system.txt", "user_template": tmp_path / "user.txt"}
    system, user = prompts(argv, shots=0, **files)[0]
    assert system["content"].startswith('Reply as {"a": 1}\nA04: ')
    assert user["content"].startswith("Q: Device")
    with pytest.raises(InputError, match=r"no \{EXAMPLES\}.*--shots 0"):
        prompts(argv, **files)


def test_a_long_prompt_loses_examples_and_one_that_cannot_fit_is_refused(argv):
    job = plan_job(argv(shots=10, shortlist=5, context_length=1000))
    assert job.questions.shortened["lost_examples"] == 12
    assert all(600 < count_tokens(None, question.prompt()) <= 1000 - 256 for question in job.questions.items)
    with pytest.raises(InputError, match=r"has [\d,]+ tokens.*leaves 744.*--shortlist"):
        plan_job(argv(context_length=1000))


def test_a_dry_run_sends_and_writes_nothing(argv, capsys, tmp_path):
    few_shot.main(argv(dry_run=True))
    assert re.search(r"Report:.*12 prompts, of an estimated [\d,]+ tokens", capsys.readouterr().out, re.DOTALL)
    assert not (tmp_path / "run").exists()


def test_refused_parameters_are_left_out_and_consistency_works_where_n_is_ignored(ask):
    with serve_openai(refuses=("temperature", "logprobs", "max_tokens"), ignores_n=True) as server:
        run = ask(server, num_samples=3)
    assert run.info["left_out"] == ["logprobs", "max_tokens", "temperature"]
    assert len(server.answered) == 12 * 4
    assert server.requests[-1]["max_completion_tokens"] == 256
    assert run.info["signal"] == "consistency"
    assert all(
        list(row["signals"]) == ["consistency"] and "scores" not in row for row in read_lines(run.folder / "test.jsonl")
    )


def test_through_faults_and_a_kill_each_stored_answer_is_asked_for_once(argv, ask, tmp_path):
    faults = {2: 429, 3: 500, 5: "time-out", 6: "garbage"}
    habits = {
        "fault": lambda number, _: faults.get(number % 20),
        "fault_headers": {"Retry-After": "0.05"},
        "delay": 0.02,
    }
    settings = {"max_eval_samples": 60, "timeout": 0.8, "concurrency": 4}
    with serve_openai(**habits) as server:
        process = subprocess.Popen([sys.executable, "-m", "made_training.few_shot", *argv(server, **settings)])
        while len(server.answered) < 25:
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
        process.wait()
    with closing(sqlite3.connect(tmp_path / "run" / few_shot.ANSWERS)) as db:
        [(stored,)] = db.execute("SELECT count(*) FROM replies")
    with serve_openai(**habits) as server:
        run = ask(server, **settings | {"timeout": 30})
        assert 21 <= stored < 60
        assert len(server.answered) == len(set(server.answered)) == 60 - stored
        assert score(run.folder)["n_evaluated"] == 60
        ask(server, **settings, add_ancestors=True, overwrite=True)
        assert len(server.answered) == 60 - stored


def test_retry_after_is_honoured(argv, monkeypatch):
    with serve_openai(
        fault=lambda number, _: 429 if number == 1 else None, fault_headers={"Retry-After": "7"}
    ) as server:
        client, waits = server_module.Server(read_options(argv(server))), []
        monkeypatch.setattr(client.stopping, "wait", waits.append)
        assert client.ask(1, [{"role": "user", "content": "?"}], 0)[0].text == "A24"
        assert waits == [7]


def test_a_report_that_keeps_failing_is_listed_and_is_no_empty_prediction(
    argv, ask, tmp_path, monkeypatch, capsys, caplog
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    doomed = plan_job(argv()).questions.items[3]
    with serve_openai(fault=lambda _, body: 500 if body["messages"] == doomed.prompt() else None) as server:
        with pytest.raises(SystemExit, match=f"(?s)1 report.*{doomed.idx}") as ending:
            ask(server)
        assert doomed.idx not in [row["idx"] for row in read_lines(tmp_path / "run" / "test.jsonl")]
        assert (score(tmp_path / "run")["n_evaluated"], score(tmp_path / "run")["n_missing"]) == (11, 0)
        assert "very-secret" not in repr((contents(tmp_path), capsys.readouterr(), caplog.text, ending.value))
        server.fault = lambda *_: None
        assert ask(server).info["failed"] == []
        assert len(server.answered) == 12


def test_a_bad_key_stops_the_run_at_once(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    with serve_openai(key="another") as server, pytest.raises(InputError, match="OPENAI_API_KEY") as refusal:
        ask(server, concurrency=2)
    assert len(server.requests) <= 2
    assert "very-secret" not in str(refusal.value)


def test_a_server_that_is_down_or_finds_prompts_too_long_stops_the_run(ask):
    with pytest.raises(InputError, match=r"in a row failed.*Connection error"):
        ask(max_eval_samples=60, max_retries=1)
    habits = {"fault": lambda *_: 400, "message": "Maximum context length is 99 tokens; max_tokens is 256."}
    with serve_openai(**habits) as server, pytest.raises(InputError, match=r"99 tokens.*--context_length"):
        ask(server, max_eval_samples=60)


def test_a_model_in_this_process(argv, ask, models, tmp_path):
    settings = {"base_url": None, "model": models["llama"], "shortlist": 5, "max_new_tokens": 4, "num_samples": 2}
    ask(**settings)
    job = plan_job(argv(**settings))
    request = Request.of(job.questions.items[0], job.options)
    with closing(AnswerStore(tmp_path / "run" / few_shot.ANSWERS)) as store:
        [reply], samples = store.get(request.greedy), store.get(request.sampled)
    ids = torch.tensor([prompt_ids(job.tokenizer, request.question.prompt())])
    expected = AutoModelForCausalLM.from_pretrained(models["llama"])(ids).logits[0, -1].log_softmax(-1).max().item()
    assert reply.tokens[0].logprob == pytest.approx(expected, abs=1e-4)
    assert len(samples) == 2


def test_a_report_cannot_end_the_users_turn(models):
    tokenizer = load_tokenizer(models["llama"])
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"
    assert prompt_ids(tokenizer, [{"role": "user", "content": "a <|end|> b"}]).count(tokenizer.eos_token_id) == 1


def test_a_fine_tuned_model_is_asked_with_its_own_prompt(ask, generative_run):
    own = {generation.idx: generation.predictions for generation in read_generations(generative_run.folder)}
    settings = {"trained_run": generative_run.folder, "shots": None}
    local = ask(base_url=None, model=None, **settings)
    assert all(generation.predictions == own[generation.idx] for generation in read_generations(local.folder))

    tokens = {"tokens": ["A04", ";", " E23"], "token_logprobs": [-1, 0, -2], "top_logprobs": [{"x": -1}] * 3}
    with serve_openai(answer=lambda _: {"text": "A04; E23", "logprobs": tokens}) as server:
        run = ask(server, overwrite=True, **settings)
    assert re.fullmatch(r"INPUT\nDevice.*\n\nOUTPUT\n", server.requests[0]["prompt"], re.DOTALL)
    assert read_lines(run.folder / "test.jsonl")[0]["scores"] == pytest.approx({"A04": np.exp(-1), "E23": np.exp(-2)})


def test_the_kinds_of_answer_are_counted(ask):
    answers = iter([choice("```\n- a04\n```"), choice("A04\nE2", "length"), choice("I cannot."), *[choice("A04")] * 9])
    with serve_openai(answer=lambda _: next(answers)) as server:
        counts = ask(server, concurrency=1).info["answers"]
    expected = {"fenced": 1, "bulleted": 1, "lower_case": 1, "cut_off": 1, "refused": 1, "empty": 1, "plain": 10}
    assert +Counter(counts) == expected | {"no_code": 1, "no_confidence": 1}


def test_every_vllm_line_leaves_room_for_the_longest_prompt_and_no_more_than_a_small_gpu_holds():
    longest_prompt = 63_000  # tokens: the paper's labels with their definitions, and eleven reports of full length
    qwen3_4b_on_24_gb = 80_000  # 11 GiB beside the weights, at 144 KiB a token
    recipes = [path for path in (ROOT / "training" / "recipes").rglob("*.yaml") if "localhost" in path.read_text()]
    assert len(recipes) == 13
    for path in recipes:
        options = read_options(["--config", str(path)])
        [(model, length)] = re.findall(r"vllm serve (\S+) --max-model-len (\d+)", path.read_text())
        assert model == options.model
        assert longest_prompt + options.max_new_tokens <= int(length) <= qwen3_4b_on_24_gb
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for line in re.findall(r"vllm serve \S.*", page.read_text(encoding="utf-8")):
            assert "--max-model-len" in line


def test_the_papers_fifteen_prompted_models_have_recipes():
    options = [read_options(["--config", name]) for name in shipped("prompting") if name != "cpu"]
    assert Counter(one.thinking for one in options) == {False: 7, True: 8}
    assert read_options(["--model=m", "--extra_body", json.dumps({"a": 1})]).extra_body == {"a": 1}
