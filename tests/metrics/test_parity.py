"""`expected.json` holds what the authors' scorer returned for each synthetic file beside it."""

import json
from pathlib import Path

import evaluate
import numpy as np
import pytest

from made_runs.evaluation import flat
from tests.helpers import DATA, ROOT, read_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*(covers only|flatters)")

PARITY = DATA / "parity"
EXPECTED = json.loads((PARITY / "expected.json").read_text())
LABELS, BUCKETS = (json.loads((PARITY / name).read_text()) for name in ("labels.json", "buckets.json"))
GOLD = read_lines(PARITY / "test.jsonl")
# The file has codes outside the vocabulary, which count in Jaccard and which a matrix cannot hold.
NOT_FROM_MATRICES = ("n_evaluated", "n_missing", "jaccard")


def assert_matches(found, case, without=()):
    expected = {key: value for key, value in flat(EXPECTED[case]).items() if key not in without}
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-9, rel=0)


@pytest.fixture(scope="module")
def modules():
    return [evaluate.load(str(ROOT / name)) for name in ("made_metric", "made_uq")]


def inputs(case):
    name, _, skip = case.partition(" --")
    rows = {row["idx"]: row for row in read_lines(PARITY / f"{name}.jsonl")}
    pairs = [(rows.get(gold["idx"], {"predictions": []}), gold) for gold in GOLD if gold["idx"] in rows or not skip]
    given = {
        key: [row.get(key) for row, _ in pairs] for key in ("predictions", "scores", "uncertainties", "uncertainty")
    }
    return given | {"references": [gold["labels"] for _, gold in pairs]}


@pytest.mark.parametrize("case", EXPECTED)
def test_the_command(made, case):
    name, _, skip = case.partition(" --")
    options = ["--data-dir", PARITY, "--output", "out.json", *["--skip-missing"] * bool(skip)]
    assert made("score", "--predictions", PARITY / f"{name}.jsonl", *options).status == 0
    assert_matches(flat(json.loads(Path("out.json").read_text())), case)


@pytest.mark.parametrize("case", [case for case in EXPECTED if not case.startswith("raw")])
def test_the_modules(modules, case):
    found = evaluate.combine(modules).compute(**inputs(case), labels=LABELS, buckets=BUCKETS)
    assert_matches(found, case, without=("n_evaluated", "n_missing"))


def as_matrices(given):
    hot = {
        key: np.array([[code in row for code in LABELS] for row in given[key]]) for key in ("predictions", "references")
    }
    dense = {key: np.array([[row[code] for code in LABELS] for row in given[key]]) for key in ("scores",)}
    return hot | dense | {"uncertainties": given["uncertainties"], "uncertainty": np.array(given["uncertainty"])}


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda matrix: matrix * 1])
def test_the_modules_on_matrices(modules, form):
    given = {k: form(v) if isinstance(v, np.ndarray) else v for k, v in as_matrices(inputs("dense")).items()}
    found = evaluate.combine(modules).compute(**given, labels=LABELS, buckets=BUCKETS)
    assert_matches(found, "dense", without=NOT_FROM_MATRICES)


def test_batches_of_mixed_forms_add_up(modules):
    lists = inputs("dense")
    matrices, found = as_matrices(lists), {}
    for module in modules:
        module.add_batch(**{key: value[:100] for key, value in matrices.items()})
        module.add(
            **{{"predictions": "prediction", "references": "reference"}.get(k, k): v[100] for k, v in lists.items()}
        )
        module.add_batch(**{key: value[101:] for key, value in lists.items()})
        found |= module.compute(labels=LABELS, buckets=BUCKETS)
    assert_matches(found, "dense", without=NOT_FROM_MATRICES)


def test_a_misspelt_input_is_not_ignored(modules):
    with pytest.raises(ValueError, match="Unknown input `score`"):
        modules[1].compute(predictions=[["a"]], references=[["a"]], score=[{"a": 1}])
