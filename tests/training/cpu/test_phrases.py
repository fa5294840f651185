"""The CPU model reads clauses against the phrase book. All reports are synthetic."""

import shutil
from datetime import date, timedelta

import numpy as np
import pytest

import made_dataset
from made_dataset import Columns
from made_dataset.phrases.book import Entry, entry_of
from made_dataset.taxonomy import Taxonomy, Term
from made_runs.task import Task
from made_training import code_reports
from made_training.cpu.baseline import train_baseline
from made_training.cpu.stack.phrase_matcher import PhraseMatcher
from made_training.cpu.stack.storage import load_stack
from made_training.text.encoders import named_encoder
from tests.helpers import as_csv, read_lines, record, write_json

TERMS = {"A0719": "Unexpected Shutdown", "A0504": "Leak/Splash", "E0717": "Dyspnea", "E9999": "Zorbital Flux"}
SIGNS = {
    "Pain": "it hurt",
    "Dyspnea": "he was short of breath",
    "Headache": "she had a migraine",
    "Nausea": "she felt queasy",
    "Hyperglycemia": "high blood sugar",
    "Cardiac Arrest": "his heart stopped",
    "Impaired Healing": "slow healing",
    "Arrhythmia": "abnormal heart rhythm",
}


def clause_scores(*texts):
    taxonomy = Taxonomy({code: Term(term) for code, term in TERMS.items()})
    task = Task(list(TERMS), {}, taxonomy, [0] * len(TERMS), 1)
    matcher = PhraseMatcher.fit(task, list(map(entry_of, task.labels)), ["the pump was returned"])
    return [dict(zip(TERMS, row, strict=True)) for row in matcher.features(texts, None)["phrases.clause"]]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("the monitor turned itself off", "A0719"),
        ("he couldn't catch his breath", "E0717"),
        ("some zorbital flux", "E9999"),  # it has no phrases, only its term
    ],
)
def test_everyday_words_find_their_code(text, code):
    [scores] = clause_scores(f"the device was in use. {text}.")
    assert max(scores, key=scores.get) == code


def test_a_negated_word_does_not_match_an_affirmed_one():
    affirmed, negated, empty = clause_scores("zorbital flux", "no zorbital flux", "")
    assert affirmed["E9999"] > 0
    assert negated["E9999"] == 0
    assert not any(empty.values())


def test_of_two_codes_that_fit_alike_the_more_used_has_the_better_chance():
    codes = ["A01", "A02", "E01"]
    task = Task(codes, {}, Taxonomy(dict.fromkeys(codes, Term("Zorbital Flux"))), [0] * 3, 1)
    matcher = PhraseMatcher.fit(task, [Entry(usage=1), Entry(usage=3), Entry(usage=0)], ["the pump was returned"])
    [chances] = matcher.features(["zorbital flux"], None)["phrases.chance"]
    assert chances == pytest.approx([1 / (1 + np.e**2), 1 / (1 + np.e**-2), 1], abs=1e-6)


@pytest.fixture(scope="module")
def release(tmp_path_factory, terminology):
    """Each sign has a maker of its own, so only the phrases tell the code of a family that is held out."""
    reports = []
    for number in range(120):
        sign = list(SIGNS)[number % len(SIGNS)]
        maker = f"maker{'bcdfghjk'[number % len(SIGNS)] * 3}"
        day = date(2023, 1, 1) + timedelta(number) if number < 104 else date(2024 + number % 2, 1, 1)
        text = f"{' '.join(maker + letter for letter in 'bcdfghjklm')} {number}. {SIGNS[sign]}."
        reports.append(record(number + 1, f"{day:%Y%m%d}", text, patient=[sign]))
        reports[-1]["device"] = [{"brand_name": maker, "device_report_product_code": maker[-3:]}]
    folder = tmp_path_factory.mktemp("signs")
    return made_dataset.build(write_json(folder / "reports.json", reports), folder / "made", terminology=terminology)


def test_shipped_and_own_phrases_give_codes_that_training_lacks_with_their_clause(made, release, tmp_path):
    (tmp_path / "own.csv").write_text("Code,Phrase\nHypercalcemia,the chalk count soared\n")
    assert made("baseline", "--dataset", release.dataset, "--phrases", "own.csv", "--out", "run").status == 0
    (tmp_path / "own.csv").unlink()
    texts = [
        "We called. The lab stated that the chalk count soared.",
        "Hello. A piece was left inside the patient.",
    ]
    (tmp_path / "in.csv").write_text(as_csv([["Text"], *([text] for text in texts)]))
    own, shipped = (report.codes["E"][0] for report in code_reports("run", "in.csv", columns=Columns("Text")).reports)
    assert (own.term, own.unseen, own.words) == ("Hypercalcemia", True, ("the chalk count soared",))
    assert (shipped.term, shipped.words) == ("Foreign Body In Patient", ("a piece was left inside the patient",))


def test_the_linear_model_refuses_phrases(made, release):
    made("baseline", "--dataset", release.dataset, "--model", "linear", "--phrases", "own.csv").refused("no phrases")


def write_onnx_encoder(folder, words):
    """A model that looks up a random vector for each word. Returns those."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from tokenizers import Tokenizer, models, pre_tokenizers

    (folder / "onnx").mkdir(parents=True)
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(["?", *words])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.random.default_rng(0).normal(size=(len(words) + 1, 16)).astype(np.float32)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "lookup",
        [onnx.helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [None, None])],
        [onnx.helper.make_tensor_value_info("tokens", onnx.TensorProto.FLOAT, [None, None, 16])],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.save(model, folder / "onnx" / "model.onnx")
    return table[1:]


def test_an_onnx_encoder_gives_the_mean_of_the_tokens_without_the_padding(tmp_path):
    pump, broke = write_onnx_encoder(tmp_path, ["pump", "broke"])
    expected = [vector / np.linalg.norm(vector) for vector in (pump + broke, pump, pump + broke)]
    assert named_encoder(f"onnx:{tmp_path}")(["pump broke", "pump", "pump broke"]) == pytest.approx(
        np.array(expected), abs=1e-6
    )


def test_an_onnx_encoder_that_cannot_be_loaded_is_named(made, release, tmp_path):
    pytest.importorskip("onnxruntime")
    made("baseline", "--dataset", release.dataset, "--embedder", f"onnx:{tmp_path}").refused("onnx/model.onnx")


def test_the_retriever_is_saved_with_the_model(release, tmp_path, one_epoch):
    write_onnx_encoder(tmp_path / "encoder", sorted(set(" ".join(SIGNS.values()).split())))
    run = train_baseline(release, tmp_path / "run", embedder=f"onnx:{tmp_path / 'encoder'}")
    shutil.rmtree(tmp_path / "encoder")
    model = load_stack(run.model_folder)
    assert "retriever.clause" in model.scorer.network.arrays["names"]
    again = model.predict(release.table("test")["text"].to_pylist())
    for row, stored in zip(again, read_lines(run.predictions_file("test")), strict=True):
        assert row.scores == pytest.approx(stored["scores"], abs=1e-5)
