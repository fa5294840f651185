"""Whatever people put into an output folder survives every command, and is never published."""

import os
import random
from pathlib import Path

import pytest

from tests.helpers import contents, record, write_json
from tests.openai_stand_in import serve_openai

SEEDS = range(int(os.environ.get("MADE_TEST_SEEDS", 1)))
SECRET = b"confidential complaint"
NAMES = [
    *("notes.md", "coded.jsonl", "coded.xlsx", "mine.npy", "mine.safetensors", "train.parquet", "scores.json"),
    *(".hidden", "published.txt", "sub/notes.txt", "checkpoints/runs/events.out", "parts/mine.jsonl", ".notes.1.tmp"),
]


def plant(folders, rng):
    """Puts files, and links to a file and to a folder, into each folder and all below it. Returns a check."""
    outside = Path("outside").resolve()
    outside.mkdir(exist_ok=True)
    (outside / "secret.jsonl").write_bytes(SECRET)
    files = [outside / "secret.jsonl"]
    links = []
    for folder in [path for top in folders for path in (Path(top), *Path(top).rglob("*")) if path.is_dir()]:
        for name in rng.sample(NAMES, 5):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(SECRET)
            files.append(folder / name)
        for name, target in (("linked.jsonl", files[0]), ("linked", outside), ("dangling.json", outside / "none")):
            (folder / name).symlink_to(target)
            links.append(folder / name)

    def all_survive():
        assert [path for path in files if not path.is_file() or path.read_bytes() != SECRET] == []
        assert all(link.is_symlink() for link in links)
        assert os.listdir(outside) == ["secret.jsonl"]  # noqa: PTH208

    return all_survive


def assert_nothing_planted_in(folder):
    published = contents(folder)
    assert "README.md" in published
    assert not [name for name, data in published.items() if SECRET in data]
    assert not [path for path in Path(folder).rglob("*") if path.is_symlink()]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_in_newly_written_folders(made, new, seed):
    few_shot = pytest.importorskip("made_training.few_shot")
    Path("grid.yaml").write_text("runs: [{paradigm: baseline, models: linear}]")
    build = "build inputs/synthetic-reports.json --terminology inputs/synthetic-terminology.json"
    write_json("later.json", [record(9000 + day, f"202509{day}", f"EVENT {'X' * day}") for day in (10, 30)])
    for command in ("export --out export", "grid grid.yaml --out grid --bootstrap 0"):
        assert made(*command.split()).status == 0
    all_survive = plant(["made", "stack", "linear", "calibrated", "prompted", "export", "grid"], random.Random(seed))
    commands = [
        "baseline --out stack",
        "calibrate linear --out calibrated",
        "calibrate prompted --out calibrated --overwrite",
        "baseline --out stack --model linear --overwrite",
        "baseline --out linear --overwrite",
        "export --out export --overwrite",
        "grid grid.yaml --out grid --bootstrap 0",
        *(f"publish me/m --run {run} --with-text --dry-run --out up-{run}" for run in ("linear", "calibrated")),
        "publish me/m --run prompted --with-text --dry-run --out up-prompted",
        "refresh later.json",
        f"{build} --test-size 5 --overwrite",
        "publish me/made --with-definitions --dry-run --out up-made",
    ]
    for command in commands:
        outcome = made(*command.split())
        assert outcome.status == 0, (command, outcome.err)
        all_survive()
    with serve_openai() as server:
        few_shot.main(["--model=m", f"--base_url={server.url}/v1", "--output_dir=prompted", "--overwrite"])
    all_survive()
    for name in ("linear", "calibrated", "prompted", "made"):
        assert_nothing_planted_in(f"up-{name}")
    assert not Path("stack/model/stack.npz").exists()
    assert not Path("linear/model/linear.npz").exists()


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_in_folders_without_an_inventory(made, old, seed):
    disc_ft = pytest.importorskip("made_training.disc_ft")
    predict = pytest.importorskip("made_training.predict")
    runs = ["baseline", "stack", "calibrated", "generative", "discriminative-lora", "published"]
    all_survive = plant(["made", "grid", *runs[:-1]], random.Random(seed))
    for run in runs:
        assert made("publish", "me/m", "--run", run, "--with-text", "--dry-run", "--out", f"up-{run}").status == 0
        assert_nothing_planted_in(f"up-{run}")
    assert made("grid", "grid.yaml", "--out", "grid", "--bootstrap", 0).status == 0
    predict.main(["--run=discriminative-lora", "--output_dir=calibrated", "--overwrite"])
    training = ["--model_name_or_path=base", "--num_train_epochs=1", "--cpu_threads=1", "--save_strategy=epoch"]
    disc_ft.main([*training, "--output_dir=generative", "--overwrite"])
    assert made("publish", "me/m", "--run", "generative", "--dry-run", "--out", "up-trained").status == 0
    assert_nothing_planted_in("up-trained")
    for run in runs[:-1]:
        assert made("baseline", "--model", "linear", "--out", run, "--overwrite").status == 0
        ours = {name for name, data in contents(run).items() if data != SECRET and not name.startswith(".")}
        assert {name for name in ours if "/" in name} == {
            *("model/familiarity.npz", "model/linear.npz", "model/task.json", "model/tfidf.json")
        }
    all_survive()
