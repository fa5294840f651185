"""The signal that is named is the one that is stored and scored, and answers that fail are counted aloud."""

import json
import math
import re
from itertools import cycle

import numpy as np
import pytest

from made_core.files import write_json
from made_dataset import InputError
from made_runs import Run, score
from made_runs.decisions.steps import stored_outputs
from made_runs.evaluation.answer_notes import answer_notes
from made_training import load_model
from made_training.prompting.tokens import as_text
from tests.helpers import read_lines
from tests.openai_stand_in import choice, serve_openai

STATED = '{"A04": 0.6, "E23": 0.3}'
TOKEN_PROBABILITY = math.exp(-0.25)  # of every token of the stand-in


def answering(*choices):
    turns = cycle(choices)
    return serve_openai(answer=lambda _: next(turns))


def test_under_verbalized_every_metric_takes_the_stated_confidences(ask, short_release):
    with answering(choice(STATED), choice("A04\nE23")) as server:
        run = ask(server, verbalized=True, signal="verbalized", concurrency=1, max_validation_samples=4)
    rows = read_lines(run.folder / "test.jsonl")
    stated = [row for row in rows if "scores" in row]
    assert [row["scores"] for row in stated] == [json.loads(STATED)] * 6

    gold = dict(zip(*short_release.table("test", ["idx", "labels"]).to_pydict().values(), strict=True))
    positives = {label for row in stated for label in gold[row["idx"]]}
    ece_plus = np.mean([1 - json.loads(STATED).get(label, 0) for label in positives])
    from_run = score(run.folder)
    from_file = score(run.folder / "test.jsonl", short_release.dataset, skip_missing=True)
    for scores in (from_run, from_file):
        assert scores["ece_plus"] == pytest.approx(ece_plus)
        assert scores["prr_n_samples"] == 6
        assert scores["prr_stable"] == from_run["signals"]["verbalized"]["prr_stable"]
    assert score(run.folder, split="validation")["prr_n_samples"] == 2


def test_a_stated_confidence_is_the_default_signal_and_does_not_stand_in_for_another(ask):
    with answering(choice(STATED), choice(STATED) | {"logprobs": None}) as server:
        assert ask(server, verbalized=True, concurrency=1).metadata.signal == "verbalized"
        run = ask(server, verbalized=True, signal="entropy", overwrite=True)
    scores = [row["scores"] for row in read_lines(run.folder / "test.jsonl") if "scores" in row]
    assert scores == [pytest.approx({"A04": TOKEN_PROBABILITY, "E23": TOKEN_PROBABILITY})] * 6
    assert score(run.folder)["prr_n_samples"] == 6


def test_calibration_gets_the_same_evidence_under_every_signal(ask, short_release):
    found = []
    with answering(choice(STATED), choice("A04\nE23"), choice(STATED) | {"logprobs": None}) as server:
        for signal in ("entropy", "verbalized"):
            run = ask(server, verbalized=True, signal=signal, concurrency=1, overwrite=True)
            found.append(stored_outputs(run, short_release.labels, "test")[0].score_matrix())
    np.testing.assert_allclose(*found)
    assert sorted(found[0][:, short_release.labels.index("A04")]) == pytest.approx([0.6] * 4 + [TOKEN_PROBABILITY] * 8)


@pytest.mark.parametrize(
    ("answer", "shares"),
    [
        (choice("A04\nE2", "length"), "12 (100.0%) were cut off, 0 (0.0%) had no code and 0 (0.0%) had no confidence"),
        (choice("No idea."), "0 (0.0%) were cut off, 12 (100.0%) had no code and 12 (100.0%) had no confidence"),
        (choice("A04") | {"logprobs": None}, "0 (0.0%) had no code and 12 (100.0%) had no confidence"),
    ],
)
def test_a_run_prints_its_shares_of_failed_answers(ask, capsys, answer, shares):
    with answering(answer) as server:
        ask(server)
    assert shares in capsys.readouterr().out


def test_a_run_says_so_where_few_answers_state_the_confidence_that_it_asked_for(ask):
    with answering(choice(STATED), *[choice("A04")] * 3) as server:
        run = ask(server, verbalized=True, concurrency=1)
    assert run.metadata.signal == "entropy"
    assert "9 (75.0%) stated no confidence" in answer_notes(run)[1]


def test_the_examples_of_a_verbalized_prompt_are_in_the_format_that_it_asks_for(plan):
    bare, verbalized = (as_text(plan(shots=2, verbalized=flag).questions[0].prompt()) for flag in (False, True))
    examples = [json.loads(line) for line in re.findall(r"Its codes:\n(.*)", verbalized)]
    codes = [lines.split() for lines in re.findall(r"Its codes:\n((?:[AE]\d+\n)+)", bare)]
    assert [list(example) for example in examples] == codes
    confidences = {value for example in examples for value in example.values()}
    assert len(confidences) > 1
    assert all(0.5 <= value < 1 for value in confidences)


def test_a_verbalized_run_with_bare_examples_goes_on_and_predicts_with_them(ask, plan, short_release, tmp_path):
    job = plan(shots=2, verbalized=True)
    (tmp_path / "run").mkdir()
    write_json(tmp_path / "run" / "run.json", job.metadata.to_dict() | {"prediction": {}})
    with serve_openai() as server:
        ask(server, shots=2, verbalized=True)
        run = Run(tmp_path / "run")
        load_model(run.folder, base_url=f"{server.url}/v1", allow_remote=True).predict(
            run.asked(short_release, "test")["text"].to_pylist()
        )
    assert len(server.requests) == 12
    assert all(re.search(r"Its codes:\n[AE]\d", as_text(body["messages"])) for body in server.requests)


def test_examples_can_be_earlier_turns_of_the_chat(plan, tmp_path):
    inline, turns = (plan(shots=2, examples_as_turns=flag).questions[0].prompt() for flag in (False, True))
    examples = re.findall(r"Example report:\n(.*?)\nIts codes:\n(.*?)\n\n", inline[1]["content"], re.DOTALL)
    assert [message["role"] for message in turns] == ["system", *["user", "assistant"] * 2, "user"]
    for (text, codes), question, answer in zip(examples, turns[1:5:2], turns[2::2], strict=True):
        assert f"Report:\n{text}\n\nAnswer with" in question["content"]
        assert answer["content"] == codes
    assert inline[1]["content"].endswith(turns[-1]["content"])
    assert as_text(turns).count("Choose only from") == 1

    (tmp_path / "user.txt").write_text("{CLASSIFICATION_TEXT} {EXAMPLES}")
    with pytest.raises(InputError, match=r"\{EXAMPLES\} and then \{CLASSIFICATION_TEXT\}"):
        plan(shots=2, examples_as_turns=True, user_template=tmp_path / "user.txt")
