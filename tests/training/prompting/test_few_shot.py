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
from sklearn.feature_extraction.text import TfidfVectorizer

from made_dataset import InputError
from made_runs import score
from made_training import few_shot
from made_training.models import LoadOptions, load_with
from made_training.options.recipe_files import shipped
from made_training.prompting.arguments import read_options
from made_training.prompting.backend import Query
from made_training.prompting.served import server as server_module
from made_training.prompting.tokens import as_text, count_tokens
from made_training.text.neighbours import Index
from tests.helpers import ROOT, contents, read_lines
from tests.openai_stand_in import choice, serve_openai


def test_a_served_model_writes_the_same_run_as_fine_tuning(ask, short_release):
    with serve_openai(delay=0.01) as server:
        run = ask(server, shots=2, num_samples=5, max_validation_samples=None, concurrency=3)
    scores = score(run.folder)
    assert scores["jaccard"] > 0.3
    assert len(scores["signals"]) == 14
    assert scores["n_evaluated"] == 12
    assert len(run.validation(short_release.labels)[1]) == 12
    assert run.metadata.answers["plain"] == 12
    assert len(server.requests) == 48
    assert server.most_in_flight == 3


def test_examples_are_the_nearest_training_reports_and_the_fixed_part_comes_first(prompts, short_release):
    train, test = (short_release.table(split)["text"].to_pylist() for split in ("train", "test"))
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(train)
    exact = (tfidf.transform(test) @ tfidf.transform(train).T).toarray()
    assert Index(train).nearest(test, 3).similarities == pytest.approx(-np.sort(-exact)[:, :3], abs=0.01)
    texts = list(map(as_text, prompts(shots=2)))
    assert len({text.partition("Example report")[0] for text in texts}) == 1
    for text in texts:
        examples = re.findall(r"Example report:\n(.*?)\nIts codes", text, re.DOTALL)
        assert len(examples) == 2
        assert set(examples) <= set(train)
        assert "A0401: Break - Synthetic" in text
    assert "Example" not in as_text(prompts()[0])


def test_a_shortlist_holds_most_true_labels(plan, short_release):
    gold = dict(zip(*short_release.table("test", ["idx", "labels"]).to_pydict().values(), strict=True))
    held = total = 0
    for question in plan(shortlist=12, max_eval_samples=None).questions:
        listed = set(re.findall(r"^([AE]\d+): ", as_text(question.prompt()), re.MULTILINE))
        held, total = held + len(listed & set(gold[question.idx])), total + len(gold[question.idx])
        assert len(listed) == 12
    assert held / total > 0.9


def test_a_users_templates_keep_their_other_braces(prompts, tmp_path):
    (tmp_path / "system.txt").write_bytes('Reply as {"a": 1}\r\n{LABELS}'.encode("utf-16"))
    (tmp_path / "user.txt").write_text("Q: {CLASSIFICATION_TEXT}")
    files = {"system_prompt": tmp_path / "system.txt", "user_template": tmp_path / "user.txt"}
    system, user = prompts(shots=0, **files)[0]
    assert system["content"].startswith('Reply as {"a": 1}\nA04: ')
    assert user["content"].startswith("Q: Device")
    with pytest.raises(InputError, match=r"no \{EXAMPLES\}.*--shots 0"):
        prompts(shots=1, **files)


@pytest.mark.parametrize("verbalized", [False, True])
def test_three_files_give_exactly_someones_prompt(prompts, short_release, tmp_path, verbalized):
    """The expected prompt is put together here, with scikit-learn's neighbours."""
    texts = {
        "system_prompt": "Label it.\n",
        "user_template": 'As {"A04": 1}:\n{LABELS}\n<a>\n{EXAMPLES}\n</a>\n{CLASSIFICATION_TEXT}\n',
        "example_template": "Case {NUMBER}\n{TEXT}\n\nTags\n{CODES}\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    files = {name: tmp_path / name for name in texts}
    [system, user], *_ = prompts(
        shots=2, nearest_example="first", verbalized=verbalized, max_characters=90, max_eval_samples=None, **files
    )

    train = short_release.table("train").to_pylist()
    report = short_release.table("test")["text"][0].as_py()
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    cosines = (tfidf.fit_transform(row["text"] for row in train) @ tfidf.transform([report]).T).toarray().ravel()
    examples = "\n\n".join(
        f"Case {number}\n{train[row]['text'][:90]}\n\nTags\n" + "\n".join(train[row]["labels"])
        for number, row in enumerate(np.argsort(-cosines)[:2], start=1)
    )
    terms = short_release.taxonomy
    labels = "\n".join(f"{code}: {terms[code].term} - {terms[code].definition}" for code in short_release.labels)
    assert system["content"] == "Label it.\n"
    assert user["content"] == f'As {{"A04": 1}}:\n{labels}\n<a>\n{examples}\n</a>\n{report[:90]}\n'


def test_an_example_template_that_would_be_ignored_is_refused(prompts, tmp_path):
    (tmp_path / "example.txt").write_text("{TEXT}")
    with pytest.raises(InputError, match=r"example\.txt has no \{CODES\}"):
        prompts(example_template=tmp_path / "example.txt")
    with pytest.raises(InputError, match="Leave out --example_template"):
        prompts(example_template=tmp_path / "example.txt", examples_as_turns=True)


def test_held_out_training_reports_are_no_examples_and_their_answers_are_stored(ask, short_release, tmp_path):
    train = short_release.table("train").slice(0, 3).to_pydict()
    with serve_openai() as server:
        run = ask(server, shots=2, shortlist=5, max_eval_samples=1)
        for held_out, times_shown in (((), 2), (train["idx"], 1), (train["idx"], 1)):
            options = LoadOptions(allow_remote=True, answers=tmp_path / "teacher", held_out=held_out)
            load_with(run, options).predict(train["text"])
            sent = [as_text(body["messages"]) for body in server.requests[-3:]]
            assert [max(prompt.count(text) for prompt in sent) for text in train["text"]] == [times_shown] * 3
    assert len(server.requests) == 1 + 3 + 3


def test_a_long_prompt_loses_examples_and_one_that_cannot_fit_is_refused(plan):
    job = plan(shots=10, shortlist=5, context_length=1000)
    assert job.prompter.shortened["lost_examples"] == 12
    assert all(600 < count_tokens(None, question.prompt()) <= 1000 - 256 for question in job.questions)
    with pytest.raises(InputError, match=r"has [\d,]+ tokens.*leaves 744.*--shortlist"):
        plan(context_length=1000)


def test_a_dry_run_sends_and_writes_nothing(argv, capsys, tmp_path):
    few_shot.main(argv(dry_run=True))
    assert re.search(r"Report:.*12 prompts, of an estimated [\d,]+ tokens", capsys.readouterr().out, re.DOTALL)
    assert not (tmp_path / "run").exists()


def test_refused_parameters_are_left_out_and_consistency_works_where_n_is_ignored(ask):
    with serve_openai(refuses=("temperature", "logprobs", "max_tokens"), ignores_n=True) as server:
        run = ask(server, num_samples=3)
    assert run.metadata.left_out == ["logprobs", "max_tokens", "temperature"]
    assert len(server.answered) == 12 * 4
    assert server.requests[-1]["max_completion_tokens"] == 256
    assert run.metadata.signal == "consistency"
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
        assert client.ask(Query([{"role": "user", "content": "?"}], 16))[0].text == "A24"
        assert waits == [7]


def test_a_report_that_keeps_failing_is_listed_and_is_no_empty_prediction(
    plan, ask, tmp_path, monkeypatch, capsys, caplog
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    doomed = plan().questions[3]
    with serve_openai(fault=lambda _, body: 500 if body["messages"] == doomed.prompt() else None) as server:
        with pytest.raises(SystemExit, match=f"(?s)1 report.*{doomed.idx}") as ending:
            ask(server)
        assert doomed.idx not in [row["idx"] for row in read_lines(tmp_path / "run" / "test.jsonl")]
        assert (score(tmp_path / "run")["n_evaluated"], score(tmp_path / "run")["n_missing"]) == (11, 0)
        assert "very-secret" not in repr((contents(tmp_path), capsys.readouterr(), caplog.text, ending.value))
        server.fault = lambda *_: None
        assert ask(server).metadata.failed == []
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


def test_the_kinds_of_answer_are_counted(ask):
    answers = iter([choice("```\n- a04\n```"), choice("A04\nE2", "length"), choice("I cannot."), *[choice("A04")] * 9])
    with serve_openai(answer=lambda _: next(answers)) as server:
        counts = ask(server, concurrency=1).metadata.answers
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
