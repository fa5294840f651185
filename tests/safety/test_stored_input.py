"""Stored folders and files of settings are input too."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from made_core.files import digest_of
from made_core.stored import read_arrays, read_json, read_yaml
from made_dataset import InputError, load
from tests.helpers import contents

PREDICT = ("predict", "stack", "in.csv", "--text-column", "Description", "--out", "out.csv")


def change(path, edit):
    content = json.loads(Path(path).read_text())
    edit(content)
    Path(path).write_text(json.dumps(content))


@pytest.mark.parametrize("outside", ["../in.csv", "data/../../in.csv", "{}/in.csv"])
@pytest.mark.parametrize("key", ["outputs", "splits"])
def test_a_manifest_cannot_point_outside_its_dataset(made, old, outside, key):
    name = outside.format(Path.cwd())

    def point_outside(manifest):
        manifest["outputs"] |= {name: "0" * 64} if key == "outputs" else {}
        manifest["splits"]["test"]["files"] += [name] if key == "splits" else []

    change(load().folder / "manifest.json", point_outside)
    before = contents(".")
    for command in (["verify"], ["export"], ["publish", "me/made", "--dry-run", "--out", "up"]):
        made(*command).refused("manifest.json", "in.csv")
    assert contents(".") == before


def test_a_card_or_an_inventory_cannot_point_outside(made, new):
    def list_outside(inventory):
        inventory["files"]["../in.csv"] = None
        inventory["checksum"] = digest_of([inventory[key] for key in ("format_version", "kind", "is_open", "files")])

    change("linear/.made-files.json", list_outside)
    made("baseline", "--out", "linear", "--overwrite").refused(".made-files.json", "outside")
    card = Path("made/README.md")
    card.write_text(card.read_text().replace("config_name: 2025q2", "config_name: ../../2025q2"))
    made("verify").refused("README.md")


def test_what_a_run_without_hashes_lacks_is_found_by_its_counts(made, old):
    Path("baseline/validation_scores.npy").unlink()
    made("calibrate", "baseline").refused("validation_scores.npy", "missing")
    lines = Path("stack/validation.jsonl").read_text().splitlines(keepends=True)
    Path("stack/validation.jsonl").write_text("".join(lines[:10]))
    made(*PREDICT).refused("validation.jsonl", "10 rows", "20")
    change("prompted/model/task.json", lambda task: task["labels"].pop())
    made("calibrate", "prompted").refused("task.json")


@pytest.mark.parametrize(
    ("name", "key"),
    [("run.json", "reports"), ("run.json", "release"), ("model/stack.json", "decider"), ("model/task.json", "labels")],
)
def test_a_missing_key_is_named(made, old, name, key):
    change(Path("stack", name), lambda content: content.pop(key))
    made(*PREDICT).refused(Path(name).name, key)


def test_a_release_of_any_version_is_checked_by_its_hashes(made, old):
    release = load()
    test_file = release.files("test")[0]
    pq.write_table(pq.read_table(test_file).slice(1), test_file)
    made("score", "stack").refused(test_file.name, "hash")
    (release.folder / "labels.json").write_text('["A24"]')
    with pytest.raises(InputError, match=r"labels\.json is damaged"):
        print(load().labels)
    change(release.folder / "manifest.json", lambda manifest: manifest.pop("inputs"))
    made("export").refused("manifest.json", "inputs")


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_refused(made, old, depth):
    nested = "[" * depth + "]" * depth
    Path("deep").write_text(f'{{"a": {nested}}}')
    for read in (read_json, read_yaml):
        with pytest.raises(InputError, match=r"more than 100 deep|nesting depth"):
            read(Path("deep"))
    Path("made/README.md").write_text(f"---\na: {nested}\n---\n")
    made("verify").refused("README.md", "nest")


def test_a_deeply_nested_prediction_is_refused(made, old):
    Path("p.jsonl").write_text(f'{{"idx": 1, "predictions": [], "x": {"[" * 100_000 + "]" * 100_000}}}')
    made("score", "p.jsonl").refused("line 1", "nested")


def test_aliases_may_repeat_settings_but_not_without_bound(made):
    Path("few.yaml").write_text("a: &a [1, 2]\nb: *a")
    assert read_yaml(Path("few.yaml")) == {"a": [1, 2], "b": [1, 2]}
    levels = [f"a{n}: &a{n} [{','.join([f'*a{n - 1}' if n else 'x'] * 10)}]" for n in range(10)]
    for text in ("\n".join(levels), "a: &a [*a]"):
        Path("grid.yaml").write_text(text)
        made("grid", "grid.yaml", "--dry-run").refused("aliases", "100,000")


def test_an_array_cannot_claim_or_expand_to_more_than_its_file_holds(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**11,)})
    with zipfile.ZipFile(tmp_path / "claims.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    np.savez_compressed(tmp_path / "expands.npz", a=np.zeros(30 << 20, np.uint8))
    for name, cause in (("claims.npz", "does not fit"), ("expands.npz", "20 times")):
        with pytest.raises(InputError, match=cause):
            read_arrays(tmp_path / name)


def test_the_number_of_resamples_is_checked_before_the_work(made, old):
    made("score", "stack", "--bootstrap", 10**10).refused("at most 100,000")
    made("grid", "grid.yaml", "--bootstrap", 5).refused("at least 20")
    assert not Path("runs").exists()


def test_a_dataset_loads_under_a_path_with_brackets(old):
    import datasets

    expected = datasets.load_dataset("made")["test"]
    found = load(shutil.copytree("made", "copy [1]/made"))["test"]
    assert found.features == expected.features
    assert found.to_list() == expected.to_list()
    with pytest.raises(InputError, match="no split 'val'"):
        load()["val"]
