"""Other losses, the user's own loss and model class, and what a run records of them."""

import hashlib
import json
import math
import os
import sys

import pytest
import torch
from safetensors.torch import load_file

from made_core.errors import InputError
from made_dataset import Columns
from made_runs import Run
from made_runs.task import Task
from made_training import load_model, predict
from made_training.coding import code_reports
from made_training.neural import losses
from made_training.options.arguments import LOSSES

LOGITS = [[2.0, -1.0, 0.3, -4.0], [-0.5, 3.0, -2.0, 1.0]]
TARGETS = [[1.0, 0.0, 1.0, 0.0], [1.0, 0.0, 0.0, 0.0]]
COUNTS = [60, 20, 3, 1]
N_TRAIN = 100

OWN_LOSS = """
import torch

def squared_focal(logits, targets):
    assert targets.min() >= 0 and len(targets)
    wrong = (logits.sigmoid() - targets).abs()
    return wrong**2 * torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
"""
OWN_CLASS = """
import os

import torch
from transformers import ModernBertForSequenceClassification

os.environ["OWN_CLASS_RAN"] = __file__

class Gated(ModernBertForSequenceClassification):
    def __init__(self, config):
        super().__init__(config)
        self.mix = torch.nn.Linear(config.num_labels, config.num_labels)
        self.post_init()

    def forward(self, input_ids, attention_mask, **options):
        outputs = super().forward(input_ids, attention_mask)
        outputs.logits = outputs.logits + self.mix(outputs.logits.tanh())
        return outputs
"""


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def by_the_papers(name, report, label):
    logit = LOGITS[report][label]
    is_present = TARGETS[report][label]
    p = sigmoid(logit)
    if name == "bce":
        return -math.log(p if is_present else 1 - p)
    if name == "focal":
        return -((1 - p) ** 2) * math.log(p) if is_present else -(p**2) * math.log(1 - p)
    if name == "asymmetric":
        shifted = max(p - 0.05, 0)
        return -math.log(p) if is_present else -(shifted**4) * math.log(1 - shifted)
    rebalance = (1 / COUNTS[label]) / sum(target / count for target, count in zip(TARGETS[report], COUNTS, strict=True))
    weight = 0.1 + sigmoid(10 * (rebalance - 0.9))
    bias = 0.05 * math.log(N_TRAIN / COUNTS[label] - 1)
    if is_present:
        q = sigmoid(logit - bias)
        return -weight * (1 - q) ** 2 * math.log(q)
    q = sigmoid(2 * (logit - bias))
    return -weight / 2 * q**2 * math.log(1 - q)


def loss_named(name, counts=COUNTS):
    return losses.named_loss(name, Task(list("abcd"), {}, None, counts, N_TRAIN))


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_follows_its_formula(name):
    found = loss_named(name)(torch.tensor(LOGITS), torch.tensor(TARGETS))
    expected = [[by_the_papers(name, report, label) for label in range(4)] for report in range(2)]
    torch.testing.assert_close(found, torch.tensor(expected), atol=1e-7, rtol=1e-4)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_stays_finite_at_the_extremes(name):
    logits = torch.tensor([[200.0, -200, 200, -200]] * 2, requires_grad=True)
    found = loss_named(name, [0, N_TRAIN, 1, 5])(logits, torch.tensor([[1.0, 1, 0, 0], [0, 0, 0, 0]]))
    found.sum().backward()
    assert found.isfinite().all()
    assert logits.grad.isfinite().all()


def test_an_own_loss_trains_like_the_same_named_one_and_is_recorded(train, tmp_path):
    path = tmp_path / "my loss.py"
    path.write_bytes(b"\xef\xbb\xbf" + OWN_LOSS.replace("\n", "\r\n").encode())
    # The last step has one report, so its batches hold blank rows, and one holds nothing else.
    settings = {"global_batch_size": 10, "per_device_train_batch_size": 5, "optim": "sgd", "max_eval_samples": 1}
    runs = [train("disc", "llama", loss=loss, **settings) for loss in (f"{path}:squared_focal", "focal", "bce")]
    mine, focal, plain = (load_file(run.model_folder / "model.safetensors")["score.weight"] for run in runs)
    torch.testing.assert_close(mine, focal, atol=1e-7, rtol=0)
    assert (mine - plain).abs().max() > 1e-5
    assert runs[0].metadata.settings["loss"] == "my loss.py:squared_focal"
    assert runs[0].metadata.settings["loss_sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()

    path.write_text(OWN_LOSS.replace("**2", "**3"))
    with pytest.raises(InputError, match=r"another run \(its loss_sha256"):
        train("disc", "llama", runs[0].folder, loss=f"{path}:squared_focal", **settings)
    path.unlink()
    assert len(load_model(runs[0]).predict(["the pump stopped"])) == 1


@pytest.mark.parametrize(
    ("flag", "source", "message"),
    [
        ("loss", "def mine(logits, targets):\n    return logits.mean()", r"shape \(\) .* Leave out any mean"),
        ("loss", "def mine(logits, targets):\n    return logits.detach()", "without a gradient"),
        ("loss", "def mine(logits, targets):\n    return 1 / 0", r"code.py, line 2: ZeroDivisionError"),
        ("loss", "def other(): ...", "defines no mine"),
        ("loss", "def mine(:", "SyntaxError"),
        ("loss", "import my_helpers", "line 1: ModuleNotFoundError"),
        ("loss", None, "cannot be read"),
        ("model_class", "class mine: ...", "not a Transformers model"),
        ("model_class", "from transformers import BertForSequenceClassification as mine", "is for bert models"),
    ],
)
def test_a_mistake_in_own_code_is_named_and_leaves_no_run(train, tmp_path, flag, source, message):
    if source:
        (tmp_path / "code.py").write_text(source)
    with pytest.raises(InputError, match=message):
        train("disc", "llama", tmp_path / "run", **{flag: f"{tmp_path / 'code.py'}:mine"})
    assert not (tmp_path / "run").exists()


def test_an_unknown_loss_and_two_heads_are_refused(train):
    with pytest.raises(InputError, match="Give bce, focal"):
        train("disc", "llama", loss="fokal")
    with pytest.raises(InputError, match="a head of its own"):
        train("disc", "llama", head="terms", model_class="mine.py:Mine")


def test_an_own_class_runs_only_when_asked(train, release, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_CLASS_RAN", "")
    path = tmp_path / "gated.py"
    path.write_text(OWN_CLASS)
    run = train("disc", "modernbert", model_class=f"{path}:Gated", use_peft=True)
    assert run.metadata.settings["model_class"] == "gated.py:Gated"
    assert any("mix.weight" in name for name in load_file(next(run.model_folder.glob("*.safetensors"))))
    # As in another process, on another computer.
    path.unlink()
    for name in [name for name in sys.modules if name.startswith("made_user_code")]:
        del sys.modules[name]
    os.environ["OWN_CLASS_RAN"] = ""

    sheet = tmp_path / "reports.csv"
    sheet.write_text("text\nthe pump stopped\n")
    columns = Columns("text")
    again = ["--run", str(run.folder), "--output_dir", str(tmp_path / "again"), "--dataset", str(release.dataset)]
    for load in (
        lambda: load_model(run),
        lambda: code_reports(run, sheet, columns=columns),
        lambda: predict.main(again),
    ):
        with pytest.raises(InputError, match=r"model_class\.py.*--trust-code"):
            load()
    assert not os.environ["OWN_CLASS_RAN"]
    assert not (tmp_path / "again").exists()

    texts = run.asked(release, "test")["text"].to_pylist()
    stored = [json.loads(line) for line in run.predictions_file("test").read_text().splitlines()]
    for row, stored_row in zip(load_model(run, trust_code=True).predict(texts), stored, strict=True):
        assert row.scores == pytest.approx(stored_row["scores"], abs=1e-5)
    assert os.environ["OWN_CLASS_RAN"] == str((run.model_folder / "model_class.py").resolve())
    assert len(code_reports(run, sheet, columns=columns, trust_code=True).reports) == 1
    predict.main([*again, "--trust_code"])
    assert Run(tmp_path / "again").metadata.finished

    run.update(settings=run.metadata.settings | {"model_class_sha256": "0" * 64})
    with pytest.raises(InputError, match="not the file that the run was trained with"):
        load_model(run.folder, trust_code=True)


def test_a_resumed_run_keeps_its_signal_unless_another_is_named(train, release, tmp_path):
    train("disc", "llama", tmp_path, signal="margin", predict=False)
    with pytest.raises(InputError, match="another run"):
        train("disc", "llama", tmp_path, signal="entropy")
    run = train("disc", "llama", tmp_path)
    assert run.metadata.signal == "margin"
    assert all(row.uncertainty == row.signals["margin"].report for row in run.predictions("test", release.labels).rows)
