from pathlib import Path

from tests.helpers import contents
from tests.hub_stand_in import Repo


def test_what_the_new_version_leaves_out_is_removed(made, new, online):
    assert made("publish", "me/model", "--run", "stack", "--with-text").status == 0
    files = online.repos["models/me/model"].files
    files["paper.pdf"] = b"added on the Hub"
    assert "training_reports.parquet" in files
    assert "earlier commits" in made("publish", "me/model", "--run", "stack").err
    assert "training_reports.parquet" not in files
    made("publish", "me/model", "--run", "linear")
    made("publish", "me/model", "--run", "linear", "--dry-run", "--out", "up")
    assert files == contents("up") | {"paper.pdf": b"added on the Hub"}

    made("publish", "me/made", "--with-definitions")
    made("publish", "me/made")
    assert b"Synthetic definition" not in b"".join(online.repos["datasets/me/made"].files.values())


def test_an_adapter_published_without_an_inventory_is_removed(made, old, online):
    adapter = {name: Path("generative-lora/model", name).read_bytes() for name in ("adapter_config.json",)}
    online.repos["models/me/model"] = Repo(contents("published") | adapter, private=True)
    assert made("publish", "me/model", "--run", "generative").status == 0
    assert not {"adapter_config.json", "validation_scores.npy"} & set(online.repos["models/me/model"].files)


def test_someone_elses_model_is_not_replaced(made, old, online):
    online.repos["models/me/model"] = Repo({"config.json": b"{}"}, private=True)
    made("publish", "me/model", "--run", "generative").refused("config.json", "did not put there")
    assert online.repos["models/me/model"].files == {"config.json": b"{}"}
