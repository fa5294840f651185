import math

import msgspec
import pytest

from made_dataset import read_terminology
from made_runs.signals import prediction_of
from made_training.prompting.answers import AnswerReader, codes_in, confidences_in, probability_of_true
from made_training.prompting.served.responses import Completion
from tests.openai_stand_in import choice, logprobs_of


def reply_of(raw, **response):
    return msgspec.convert({"choices": [raw], **response}, Completion).replies([])[0]


@pytest.fixture(scope="module")
def read(terminology):
    taxonomy = read_terminology(terminology)

    def of(raw, samples=(), usage=None, **options):
        reader = AnswerReader(taxonomy, frozenset(taxonomy), **options)
        return reader.read(1, reply_of(raw, usage=usage), list(map(reply_of, samples)))

    return of


@pytest.mark.parametrize(
    ("raw", "codes", "kinds"),
    [
        (choice("A04\nA0401\nA04"), ["A04", "A0401"], ["plain"]),
        (choice("```text\nA04\n```"), ["A04"], ["fenced"]),
        (choice("- a04\n2. E23"), ["A04", "E23"], ["bulleted", "lower_case"]),
        (choice("**A0401**: Break – the tip (lot XA123)"), ["A0401"], ["with_terms"]),
        (choice('["A04", "E9999"]'), ["A04", "E9999"], ["plain"]),
        (choice("A04\nA0401", "length"), ["A04"], ["plain"]),
        (choice("I’m sorry, I can’t help."), [], ["refused"]),
        (choice("<think>E01? </think> no, E05</think>\nA04"), ["A04"], ["with_reasoning"]),
        (choice("A04", reasoning_content="Perhaps E01."), ["A04"], ["with_reasoning"]),
        (choice("<think>Perhaps E01 or", "length"), [], ["with_reasoning"]),
    ],
)
def test_answers_as_models_give_them(read, raw, codes, kinds):
    generation, found = read(raw)
    assert (generation.predictions, found) == (codes, kinds)
    for code, (start, stop) in generation.spans.items():
        assert "".join(generation.tokens[start:stop]).strip().upper() == code


def test_reasoning_that_the_prompt_opened_and_the_limit_cut_is_no_answer(read):
    assert read(choice("Perhaps E01 or ", "length"), thinking=True)[0].predictions == []


@pytest.mark.parametrize("inline", [True, False])
def test_only_the_answers_own_log_probabilities_count(read, inline):
    reasoning = "<think>A04\nE23 – yes.</think>"
    raw = choice(reasoning + "A04\nE23") if inline else choice("A04\nE23", reasoning="A04\nE23 – yes.")
    raw["logprobs"]["content"] = logprobs_of(reasoning, -3) + logprobs_of("A04\nE23", -0.5) + logprobs_of("<|end|>", -3)
    generation, _ = read(raw, [raw, choice("<think>Hm", "length"), choice("")])
    assert generation.logprobs == [-0.5] * 4
    assert generation.sample_logprobs == [[-0.5] * 4 + [-3] * len("<|end|>"), [], []]
    assert generation.reasoning == "A04\nE23 – yes."
    assert generation.reasoning_tokens == len(logprobs_of(reasoning))
    assert prediction_of(generation).scores == pytest.approx({"A04": math.exp(-0.5), "E23": math.exp(-0.5)})


@pytest.mark.parametrize(
    ("raw", "options", "reasoning", "tokens"),
    [
        (choice("A04"), {}, "", None),
        (choice("A04"), {"thinking": True}, "", 0),
        (choice("A04"), {"usage": {"completion_tokens_details": {"reasoning_tokens": 640}}}, "", 640),
        (choice("A04", reasoning="x" * 40), {}, "x" * 40, 10),
        (choice("a b c", "length"), {"thinking": True}, "a b c", 3),
        (choice("<|channel|>analysis<|message|>Hm<|channel|>final<|message|>A04") | {"logprobs": None}, {}, "Hm", 1),
    ],
)
def test_the_reasoning_and_its_length_as_servers_give_them(read, raw, options, reasoning, tokens):
    generation, _ = read(raw, **options)
    assert (generation.reasoning, generation.reasoning_tokens) == (reasoning, tokens)


def verdict(*tokens):
    """Each token is a dict of alternatives and their probabilities, of which the first is written."""
    tops = [[{"token": text, "logprob": math.log(p)} for text, p in token.items()] for token in tokens]
    text = "".join(top[0]["token"] for top in tops)
    return choice(text) | {"logprobs": {"content": [top[0] | {"top_logprobs": top} for top in tops]}}


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (verdict({"True": 0.5, " true": 0.1, "False": 0.2, "Yes": 0.1}), 0.6 / 0.8),
        (verdict({"**": 0.9, "True": 0.1}, {"False": 0.7, "True": 0.3}, {"**": 1}), 0.3),
        (verdict({"<think>True": 1}, {"</think>": 1}, {"False": 0.9, "True": 0.1}), 0.1),
        (verdict({"The": 0.5, "True": 0.3, "False": 0.1}, {" code": 1}), 0.75),
        (verdict({"False": 0.3, "No": 0.1}), 0.1 / 0.4),
        (verdict({"True": 0.9}), 0.9),
        (choice("false.") | {"logprobs": None}, 0),
        (verdict({"Maybe": 0.9, "Yes": 0.1}), None),
        (choice("<think>True or", "length"), None),
    ],
)
def test_p_true_is_read_where_the_model_gives_its_verdict(raw, expected):
    assert probability_of_true(reply_of(raw), thinking=False) == pytest.approx(expected)


def test_grouped_and_oddly_spelt_tokens_still_line_up(read):
    raw = choice("A04 é\nE23\nE01")
    pieces = ["A04", "Ġ", "\\xc3", "\\xa9", "ĊE23ĊE", "01"]
    raw["logprobs"]["content"] = [{"token": piece, "logprob": -n} for n, piece in enumerate(pieces, 1)]
    generation, _ = read(raw)
    assert [generation.label_logprobs(code) for code in generation.predictions] == [[-1], [-5], [-5, -6]]
    assert "entropy" not in prediction_of(generation).signals  # there are no alternatives


@pytest.mark.parametrize(
    ("logprobs", "kind"),
    [
        (None, "logprobs_missing"),
        ({"content": None}, "logprobs_missing"),
        ({"content": logprobs_of("A04", None)}, "logprobs_null"),
        ({"content": logprobs_of("A04")[1:]}, "logprobs_unaligned"),
        ({"content": logprobs_of("A04", 0.0, -9999)}, "logprobs_after_temperature"),
    ],
)
def test_unusable_log_probabilities_give_no_signal(read, logprobs, kind):
    generation, kinds = read(choice("A04") | {"logprobs": logprobs})
    row = prediction_of(generation)
    assert kind in kinds
    assert (row.predictions, row.scores, row.signals, row.uncertainty) == (["A04"], None, None, None)


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"A04": 0.9, "E23": "0.25"}\n```',
        "A04: 90%\nE23: 25%",
        '[{"code": "A04", "confidence": 90}, {"code": "E23", "confidence": 25}]',
        '{"A04": 0.9, "E23": .25, "E0',
    ],
)
def test_verbalized_confidence(read, text):
    row = prediction_of(read(choice(text) | {"logprobs": None}, verbalized=True)[0], "verbalized")
    assert row.scores == {"A04": 0.9, "E23": 0.25}
    assert row.uncertainty == pytest.approx(0.425)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A04: 0.9\nE2330: 85%", [0.9, 0.85]),
        ("A04: 0.9\nE2330: 85", [0.9, 0.85]),
        ("A04: 1\nE2330: 0.5%", [1, 0.005]),
        ("A04: 1\nE2330: 85%", [1, 0.85]),
        ("A04: 1\nE2330: 85", [0.01, 0.85]),
        ("A04: 0.9\nE2330: 2330", [0.9]),
    ],
)
def test_each_confidence_is_read_on_its_own_scale(text, expected):
    assert list(confidences_in(text, codes_in(text, False)).values()) == pytest.approx(expected)


def test_added_ancestors_follow_listed_paths_once_and_share_their_codes_score(read):
    generation, _ = read(choice("E1202\nE120203\nE1707"), add_ancestors=True)
    assert generation.predictions == ["E1202", "E120203", "E1707", "E12", "E23"]
    assert generation.spans["E23"] == generation.spans["E1707"]
