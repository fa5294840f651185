"""The clause retriever learns from phrases and reports, and never from a report that it is to judge."""

import zlib

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax

from made_dataset.phrases.book import Entry
from made_dataset.taxonomy import Taxonomy, Term
from made_dataset.text.multi_hot import multi_hot
from made_runs.task import Task
from made_training.cpu.stack import retriever_training
from made_training.cpu.stack.retriever import ClauseRetriever
from made_training.cpu.stack.retriever_training import Batch, Lessons, Weights, telling_reports, unit
from made_training.cpu.stack.training import StackSettings, corpus_of

TERMS = {"A01": "Break", "A02": "Leak", "A03": "Noise", "A26": "Insufficient Information", "E01": "Pain", "E02": "Rash"}
TASK = Task(list(TERMS), {}, Taxonomy({code: Term(term) for code, term in TERMS.items()}), [0] * len(TERMS), 1)


def random_words(texts):
    """An encoder that knows no meanings: each word has a random vector."""

    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=256)

    return unit(np.array([sum(map(vector, text.split(" "))) for text in texts], np.float32))


def chance(retriever, text, code):
    return retriever.features([text], None)["retriever.chance"][0, TASK.labels.index(code)]


def test_the_gradients_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    is_patient = np.array([False, False, False, True, True])
    leaves = np.array([[1, 0, 1, 0, 1], [0, 1, 0, 0, 0]])
    clauses = [unit(rng.normal(size=(size, 4))).astype(np.float32) for size in (3, 2)]
    prior = np.arange(5.0)
    weights = Weights(rng.normal(size=(5, 4)), rng.normal(size=(4, 4)))

    def loss():
        best = [(unit(own @ weights.projection) @ unit(weights.queries).T).max(axis=0) for own in clauses]
        logits = 20 * np.array(best) + prior
        device, patient = log_softmax(logits[:, :3], axis=1), log_softmax(logits[:, 3:], axis=1)
        return -((device[0, 0] + device[0, 2]) / 2 + patient[0, 1] + device[1, 1]) / 3

    batch = Batch([(Lessons(clauses, sparse.csr_array(leaves), prior), np.arange(2))], is_patient)
    for values, gradient in zip(weights, batch.gradients(weights), strict=True):
        for cell in np.ndindex(values.shape):
            before = loss()
            values[cell] += 1e-7
            assert gradient[cell] == pytest.approx((loss() - before) / 1e-7, abs=1e-4)
            values[cell] -= 1e-7


def test_it_learns_which_clause_of_a_report_speaks_for_its_code_and_forgets_it_when_trained_again():
    untrained = ClauseRetriever.untrained(TASK, [Entry()] * len(TERMS), random_words)
    texts = ["the pump was returned. zorbital flux.", "the pump was returned. quibbled badly."] * 3
    trained = untrained.trained_on(texts, multi_hot([["A02"], ["A03"]] * 3, TASK.labels))
    assert chance(trained, "hello there. zorbital flux.", "A02") > 0.9
    assert chance(trained, "hello there. quibbled badly.", "A03") > 0.9
    assert chance(trained, "break", "A01") > 0.9

    nothing = ["we know nothing."], multi_hot([["A26"]], TASK.labels)
    again = trained.trained_on(*nothing)
    assert np.array_equal(again.arrays["queries"], untrained.trained_on(*nothing).arrays["queries"])
    assert chance(again, "zorbital flux", "A02") < 0.9


def test_many_reports_with_the_same_codes_count_for_few():
    leaves = multi_hot([["A01"]] * 100 + [["A01", "E01"]] * 3 + [[]], TASK.labels)
    rows = telling_reports(leaves, np.array([code[0] == "E" for code in TERMS]))
    assert set(rows) >= {100, 101, 102}
    assert 103 not in rows
    assert len(rows) <= retriever_training.REPORTS_A_CODE_SET + 3


def test_a_fold_s_retriever_is_the_same_whatever_codes_its_held_out_reports_have(small, one_epoch):
    corpus = corpus_of(small, StackSettings(encoder=random_words))

    def queries_without(rows):
        return corpus.extractor_without(rows).feature_set.matchers["retriever"].arrays["queries"]

    first, others = corpus.rows[:20], corpus.rows[20:]
    before = queries_without(first), queries_without(others)
    corpus.known.gold = corpus.known.gold[np.concatenate([first[::-1], others])]
    assert np.array_equal(queries_without(first), before[0])
    assert not np.array_equal(queries_without(others), before[1])
