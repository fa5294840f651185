"""CPU models of each format predict as they did when they were stored. tests/test_stored.py has the first format."""

import json
import shutil

import numpy as np
import pytest

from made_dataset import InputError
from made_training.cpu.stack.storage import load_stack
from tests.helpers import DATA, read_lines, write_json

STORED = DATA / "stored"


def test_a_model_of_the_third_format_codes_as_it_did():
    model = load_stack(STORED / "stack-v3")
    rows = read_lines(STORED / "stack-v3" / "coded.jsonl")
    sets = model.label_sets(model.scorer([f"Description of Event: {row['Text'].lower()}" for row in rows]))
    labels = np.array(model.whole_task.labels)
    for row, scores, chosen in zip(rows, sets.scores, sets.chosen, strict=True):
        assert set(row["annex_e_codes"]) <= set(labels[chosen])
        suggested = [round(scores[labels == code].item(), 2) for code in row["annex_e_codes"]]
        assert suggested == row["annex_e_confidences"]
        for other in row["annex_e_runners_up"]:
            assert scores[labels == other["code"]].item() == pytest.approx(other["confidence"], abs=1e-4)
    assert sets.errors == pytest.approx([row["uncertainty"] for row in rows], abs=1e-3)
    assert rows[0]["annex_e_codes"][0] in model.unseen_codes


@pytest.mark.parametrize(("version", "advice"), [(2, "Train the model again"), (99, "Upgrade MADE")])
def test_a_format_that_cannot_be_read_is_named(tmp_path, version, advice):
    path = shutil.copytree(STORED / "stack-v3", tmp_path / "model") / "stack.json"
    write_json(path, json.loads(path.read_text()) | {"format_version": version})
    with pytest.raises(InputError, match=advice):
        load_stack(path.parent)
