"""A reasoning model's run: what it keeps, the signals that follow, and what never leaves with it."""

import math
import shutil
from pathlib import Path

import pytest

from made_dataset import InputError
from made_runs import read_generations, score
from made_training import few_shot, load_model
from tests.helpers import DATA, contents, read_lines
from tests.openai_stand_in import choice, serve_openai, think_and_copy

STORED = DATA / "stored" / "generations-v2"
NEW_SIGNALS = {"sequence_entropy", "normalized_sequence_entropy", "semantic_entropy", "p_true", "reasoning_length"}


def test_the_signals_are_those_of_what_the_server_sent_and_nothing_is_paid_for_twice(ask):
    sent = []

    def answer(body):
        sent.append((body, think_and_copy(body)))
        return sent[-1][1]

    settings = {"shots": 1, "thinking": True, "num_samples": 3, "max_eval_samples": 1}
    with serve_openai(answer=answer) as server:
        ask(server, **settings)
        run = ask(server, **settings, p_true=True, overwrite=True)
        ask(server, **settings, p_true=True, overwrite=True)
    [row] = read_lines(run.predictions_file("test"))
    assert len(server.requests) == 2 + len(row["predictions"])

    greedy, *others = (one for _, one in sent)
    assert row["signals"]["reasoning_length"]["report"] == len(greedy["message"]["reasoning_content"].split()) + 2
    logprobs = [token["logprob"] for one in others[:3] for token in one["logprobs"]["content"]]
    of_answers = [logprob for logprob in logprobs if logprob > -1]  # each token of the reasoning has -1
    scored = sum(bool(one["message"]["content"]) for one in others[:3])
    assert row["signals"]["sequence_entropy"]["report"] == pytest.approx(-sum(of_answers) / scored)
    doubts = {}
    for body, one in sent[4:]:
        code = body["messages"][-1]["content"].partition("Proposed code:\n")[2].partition(":")[0]
        doubts[code] = 1 - math.exp(one["logprobs"]["content"][-1]["logprob"])
    assert row["signals"]["p_true"]["labels"] == pytest.approx(doubts)


def test_a_code_outside_the_vocabulary_is_false_and_a_missing_verdict_is_counted(ask, caplog):
    with serve_openai(answer=lambda _: choice("A04\nA9999")) as server:
        [generation] = read_generations(ask(server, p_true=True, max_eval_samples=1).folder)
    assert generation.p_true == {"A9999": 0}
    assert [body["max_tokens"] for body in server.requests] == [256, 16]
    assert "neither True nor False" in caplog.text
    with pytest.raises(InputError, match="Add --p_true"):
        ask(signal="p_true")


def test_a_report_whose_verdict_fails_is_finished_by_a_rerun(ask):
    with serve_openai(answer=think_and_copy, fault=lambda number, _: 400 if number == 3 else None) as server:
        with pytest.raises(SystemExit, match="1 report"):
            ask(server, p_true=True, max_eval_samples=2)
        run = ask(server, p_true=True, max_eval_samples=2)
    assert [list(generation.p_true) for generation in read_generations(run.folder)] == [["A24"], ["A24"]]
    assert len(server.answered) == 4


@pytest.mark.parametrize("message", ["logprobs are not supported with n > 1", "Invalid request."])
def test_a_server_that_gives_samples_no_log_probabilities_still_gives_the_answers_theirs(ask, message):
    def fault(_, body):
        return (400, {"error": {"message": message}}) if body.get("n") and body.get("logprobs") else None

    with serve_openai(fault=fault) as server:
        run = ask(server, num_samples=2, max_eval_samples=2, concurrency=1)
    for row in read_lines(run.predictions_file("test")):
        assert {"entropy", "consistency"} <= set(row["signals"])
        assert not NEW_SIGNALS & set(row["signals"])
    assert "logprobs of samples" in run.metadata.left_out


@pytest.fixture
def stored(made):
    """A synthetic run of the stand-in, and its calibration with a signal of one's own for a recall in each bucket."""
    shutil.copytree(DATA / "stored" / "v1" / "made", "made")
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def test_a_stored_run_with_reasoning_opens_and_its_answers_are_not_asked_for_again(stored):
    before = list(read_generations("thinker"))
    assert before[0].reasoning.startswith("The report is like")
    assert set(score("thinker")["signals"]) >= NEW_SIGNALS
    flags = ["--model=m", "--base_url=http://127.0.0.1:9/v1", "--max_retries=0", "--shots=1", "--num_samples=2"]
    few_shot.main([*flags, "--thinking", "--p_true", "--output_dir=thinker", "--overwrite"])
    assert list(read_generations("thinker")) == before


def test_stored_steps_with_ones_own_signal_and_a_recall_in_each_bucket_code_as_they_did(stored):
    shutil.copy("thinker/.answers.sqlite", "wide")
    model = load_model("wide", trust_code=True)
    rows = model.predict(model.run.release().table("test")["text"].to_pylist())
    expected = read_lines("wide/test.jsonl")
    assert [row.predictions for row in rows] == [row["predictions"] for row in expected]
    assert [row.uncertainty for row in rows] == pytest.approx([row["uncertainty"] for row in expected], abs=1e-4)


def test_reasoning_is_published_only_with_text_and_never_reaches_a_board(made, stored):
    def has_reasoning(folder):
        return any(b"like the example" in content for content in contents(Path(folder)).values())

    assert made("publish", "me/m", "--run", "thinker", "--dry-run", "--out", "up").status == 0
    assert made("publish", "me/m", "--run", "thinker", "--with-text", "--dry-run", "--out", "whole").status == 0
    assert made("leaderboard", "add", "thinker", "--board", "board").status == 0
    assert [has_reasoning(folder) for folder in ("up", "board", "whole")] == [False, False, True]
