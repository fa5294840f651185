"""A cut prompt, a broken-off answer or a refused input is never stored as an answer, and never paid for twice."""

import os
import re
import sqlite3
from contextlib import closing

import pytest

from made_core.hub import Destination
from made_dataset import InputError
from made_runs import Run, read_generations, score
from made_runs.publishing.runs import publish_run
from made_training import few_shot, load_model
from made_training.prompting.tokens import as_text
from tests.helpers import contents
from tests.openai_stand_in import choice, serve_openai


@pytest.fixture
def query(tmp_path):
    def run(statement):
        with closing(sqlite3.connect(tmp_path / "run" / few_shot.ANSWERS)) as db, db:
            return db.execute(statement).fetchall()

    return run


@pytest.fixture
def stored(query):
    return lambda: query("SELECT count(*) FROM replies")[0][0]


@pytest.fixture
def questions(plan):
    return plan().questions


def tokens_of(messages, characters_a_token=4):
    return int(len(as_text(messages)) / characters_a_token)


def probes(server):
    return [body for body in server.requests if body["max_tokens"] == 16]


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(("kept", "share"), [(lambda context: context, 0.9), (lambda context: context // 2 + 2, 0.2)])
def test_a_server_that_cuts_prompts_stops_the_run_and_nothing_is_stored(ask, questions, stored, kept, share):
    context = int(share * min(tokens_of(question.prompt()) for question in questions))
    with serve_openai(usage=lambda _: {"prompt_tokens": kept(context)}) as server:
        with pytest.raises(InputError, match=f"read {kept(context):,} tokens.*OLLAMA_CONTEXT_LENGTH.*--context_length"):
            ask(server, concurrency=2)
        assert stored() == 0
        assert len(server.requests) <= 2 + 2
        server.usage = lambda body: {"prompt_tokens": tokens_of(body["messages"])}
        assert score(ask(server).folder)["n_evaluated"] == 12


def test_a_slight_cut_of_only_the_longest_prompt_is_found_first(ask, questions, stored):
    longest = max(len(as_text(question.prompt())) for question in questions)

    def usage(body):
        return {"prompt_tokens": min(tokens_of(body["messages"], longest / 4100), 4096)}

    with serve_openai(usage=usage) as server, pytest.raises(InputError, match="read 4,096 tokens"):
        ask(server, concurrency=1)
    assert stored() == 0
    assert len(server.requests) == 1 + 2


@pytest.mark.parametrize("characters_a_token", [2.5, 7])
@pytest.mark.parametrize("cache", ["none", "included", "apart", "unreported"])
def test_an_honest_server_raises_no_alarm(ask, stored, characters_a_token, cache):
    seen = [""]

    def usage(body):
        text = as_text(body["messages"])
        total = tokens_of(text, characters_a_token)
        prefixes = [os.path.commonprefix([text, old]) for old in seen]  # noqa: RUF071
        cached = tokens_of(max(prefixes, key=len), characters_a_token)
        seen.append(text)
        return {
            "none": {"prompt_tokens": total, "prompt_tokens_details": None},
            "included": {"prompt_tokens": total, "prompt_tokens_details": {"cached_tokens": cached}},
            "apart": {"prompt_tokens": total - cached, "cache_read_input_tokens": cached},
            "unreported": {"prompt_tokens": total - cached},
        }[cache]

    with serve_openai(usage=usage) as server:
        assert ask(server, shots=2, concurrency=1).metadata.failed == []
    assert stored() == 12
    assert len(probes(server)) <= 4


@pytest.mark.parametrize("usage", [None, lambda _: {"prompt_tokens": 0}, lambda _: {"prompt_tokens": 10}])
def test_a_server_without_real_counts_gets_one_warning(ask, usage, caplog):
    with serve_openai(usage=usage) as server:
        assert ask(server, concurrency=1).metadata.failed == []
    assert caplog.text.count("whether it reads whole prompts") == 1
    assert len(probes(server)) <= 1


FLAGGED = error("m requires moderation.", code=403, metadata={"reasons": ["x"], "flagged_input": "secret, too long"})
REFUSALS = {
    "openrouter": (403, FLAGGED),
    "openrouter with status 200": (200, FLAGGED),
    "azure": (400, error("The response was filtered.", code="content_filter", param="prompt")),
    "deepseek": (400, error("Content Exists Risk", code="invalid_request_error")),
    "filtered answer": (200, {"choices": [choice("A04", "content_filter")]}),
    "refusal field": (200, {"choices": [choice(None, refusal="No.")]}),
}


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refused_input_is_listed_not_scored_and_sent_again_only_on_request(ask, questions, stored, tmp_path, refusal):
    refused = questions[3]
    with serve_openai(fault=lambda _, body: refusal if body["messages"] == refused.prompt() else None) as server:
        for settings in ({}, {"overwrite": True}):
            with pytest.raises(SystemExit, match=f"(?s)1 were refused.*--retry_refused.*{refused.idx}"):
                ask(server, **settings)
            assert len(server.requests) == 12
            assert stored() == 11
        [failure] = Run(tmp_path / "run").metadata.failed
        assert (failure.idx, failure.refused) == (refused.idx, True)
        assert score(tmp_path / "run")["n_evaluated"] == 11
        assert b"secret" not in b"".join(contents(tmp_path / "run").values())
        server.fault = lambda *_: None
        assert ask(server, retry_refused=True).metadata.failed == []
        assert len(server.requests) == 13


def test_a_refusal_that_an_older_version_stored_as_an_answer_is_neither_scored_nor_sent_again(ask, query, tmp_path):
    with serve_openai() as server:
        ask(server)
        query("DROP TABLE refusals")
        query("""UPDATE replies SET reply = '{"text":"","refused":true}' WHERE rowid = 1""")
        with pytest.raises(SystemExit, match="1 were refused"):
            ask(server)
    assert len(server.requests) == 12
    assert score(tmp_path / "run")["n_evaluated"] == 11


@pytest.mark.parametrize(
    ("fault", "sent", "advice"),
    [
        (
            (429, error("Request too large for m on tokens per min (TPM): Limit 9, Requested 10.")),
            1,
            "--context_length",
        ),
        ((200, error("Provider error", code=400, metadata={"raw": "maximum context length"})), 1, "--context_length"),
        ((200, error("Bad request.", code=400)), 1, "Bad request"),
        ((429, error("Too many tokens, please wait.")), 3, "please wait"),
        ((200, error("The model is down.", code=502)), 3, "is down"),
        ((200, {"choices": [choice("A04", "error") | error("Lost.", code=502)]}), 3, "Lost"),
        ((200, {"choices": [choice("A04", "insufficient_system_resource")]}), 3, "broke off"),
        ((200, {"choices": [choice("A04", "aborted")]}), 3, "broke off"),
    ],
)
def test_only_what_may_pass_is_retried_and_none_of_it_is_stored(ask, stored, fault, sent, advice):
    with serve_openai(fault=lambda *_: fault) as server:
        with pytest.raises(SystemExit, match=f"(?s)Run this again to retry them.*{advice}"):
            ask(server, max_eval_samples=1, max_retries=2)
        assert len(server.requests) == sent
        assert stored() == 0
        server.fault = lambda *_: None
        assert ask(server, max_eval_samples=1).metadata.finished


@pytest.mark.parametrize(
    ("fault", "advice"),
    [((200, error("No credit.", code=402)), "your credit"), ((403, error("Not in your region.")), "your region")],
)
def test_an_error_that_concerns_every_report_stops_the_run(ask, fault, advice):
    with serve_openai(fault=lambda *_: fault) as server, pytest.raises(InputError, match=advice):
        ask(server, concurrency=1)
    assert len(server.requests) == 1


def test_whole_samples_are_kept_when_others_of_the_same_response_break_off(ask):
    answers = iter([choice("A04"), choice("A01"), choice("E9", "aborted"), choice("A02"), choice("A03")])
    with serve_openai(answer=lambda _: next(answers)) as server:
        [generation] = read_generations(ask(server, max_eval_samples=1, num_samples=3).folder)
    assert generation.samples == [["A01"], ["A02"], ["A03"]]
    assert [body.get("n") for body in server.requests] == [None, 3, None]


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("Invalid value for 'top_logprobs': must be less than or equal to 20.", 20),
        ("Requested sample logprobs of 50, which is greater than max allowed: 20", 20),
        ("top_logprobs is out of range.", 12),
    ],
)
def test_top_logprobs_over_the_servers_cap_are_lowered_and_not_lost(ask, message, limit):
    with serve_openai(fault=lambda _, body: (400, error(message)) if body["top_logprobs"] > 20 else None) as server:
        run = ask(server, top_logprobs=50)
    assert run.metadata.left_out == [f"top_logprobs above {limit}"]
    assert len(server.answered) == 12
    assert all(generation.alternatives for generation in read_generations(run.folder))


@pytest.mark.parametrize(
    ("is_refused", "message", "expected"),
    [
        (lambda body: False, "", {"top_p": 1, "top_k": -1, "min_p": 0}),
        (lambda body: body.get("top_k") == -1, "top_k must be >= 0", {"top_p": 1, "top_k": 0, "min_p": 0}),
        (lambda body: "top_k" in body, "Unrecognized request argument supplied: top_k", {"top_p": 1, "min_p": 0}),
        (lambda body: "top_p" in body, "temperature and top_p cannot both be specified", {"top_k": -1, "min_p": 0}),
        (lambda body: "min_p" in body, "Invalid request.", {"top_p": 1}),
    ],
)
def test_samples_come_from_the_whole_distribution_as_far_as_the_server_allows(ask, is_refused, message, expected):
    with serve_openai(fault=lambda _, body: (400, error(message)) if is_refused(body) else None) as server:
        ask(server, max_eval_samples=1, num_samples=2)
    sampling = {name: value for name, value in server.requests[-1].items() if re.match("top_[kp]|min_|temp", name)}
    assert sampling == expected | {"temperature": 1}


def test_extra_body_overrides_the_sampling(ask):
    with serve_openai() as server:
        ask(server, max_eval_samples=1, num_samples=2, extra_body='{"top_p": 0.9}')
    assert server.requests[-1]["top_p"] == 0.9


@pytest.mark.parametrize("has_own_prompt", [False, True])
def test_a_run_published_without_its_prompt_never_gets_another_in_silence(ask, tmp_path, caplog, has_own_prompt):
    (tmp_path / "user.txt").write_text("Mine: {CLASSIFICATION_TEXT}")

    def sent_prompt(folder):
        load_model(folder, base_url=server.url, allow_remote=True).predict(["It broke."])
        return server.requests[-1]["messages"]

    with serve_openai() as server:
        run = ask(server, max_eval_samples=1, user_template=tmp_path / "user.txt" if has_own_prompt else None)
        published = tmp_path / "up"
        publish_run(run, run.release(), Destination("me/m", dry_run=published), with_definitions=True)
        if has_own_prompt:
            with pytest.raises(InputError, match="published again with --with-text"):
                sent_prompt(published)
        else:
            assert sent_prompt(published) == sent_prompt(run.folder)
        assert "default prompt" not in caplog.text
        Run(published).update(withheld_prompt=None)
        assert sent_prompt(published)[1]["content"].startswith("Choose only")
        assert "default prompt is used" in caplog.text
