import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.feature_extraction.text import TfidfVectorizer

from made_dataset import BuildSettings, InputError, build
from made_dataset.building import downsampling, shards
from made_dataset.building.downsampling import crowding
from made_dataset.text import features
from made_dataset.text.embedding import SentenceEmbedder
from tests.helpers import one_of_each_split, record, write_json

pytest.importorskip("hdbscan", reason="it has no wheel here")

WORDS = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "bdfgklmnprst"]


def words(seed, count=30):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


@pytest.fixture
def built(tmp_path, terminology):
    def run(records, workers=None, **settings):
        reports = write_json(tmp_path / "r.json", one_of_each_split() + records)
        settings.setdefault("near_duplicates", False)
        options = {"terminology": terminology, "overwrite": True, "workers": workers}
        return build(reports, tmp_path / "made", settings=BuildSettings(**settings), **options)

    return run


# By hundreds of keys: copies but for a number; a dense cluster; unlike reports; and copies with a rare label.
MIXED = [
    *(record(100 + n, text=f"{words('copy')} lot {n}.") for n in range(40)),
    *(record(200 + n, text=f"{words('dense')} {WORDS[n]}", device=["Crack"]) for n in range(40)),
    *(record(300 + n, text=words(n), device=["Crack"]) for n in range(40)),
    *(record(400 + n, text=f"{words('rare')} {n}", patient=["Nausea"]) for n in range(5)),
]


def kinds(release):
    return Counter(key // 100 for key in release.table("train")["idx"].to_pylist())


def test_near_copies_go_first_then_dense_clusters_and_rare_labels_keep_their_floor(built):
    cheap = built(MIXED, train_size=90, label_floor=3)
    assert (kinds(cheap)[2], kinds(cheap)[3]) == (40, 40)
    assert cheap.manifest["downsampling"]["train"]["reached_hdbscan"] == 0

    release = built(MIXED, train_size=55, label_floor=3)
    left, account = kinds(release), release.manifest["downsampling"]["train"]
    assert left.total() == 55
    assert left[3] == 40
    assert left[4] == 3
    assert 1 <= left[1] <= 3
    assert account["labels"]["E1020"] == {"before": 5, "after": 3}
    assert account["reached_hdbscan"] == 80
    assert sum(account["dropped"].values()) == release.manifest["dropped"]["downsampled"] == 126 - 55


@pytest.mark.parametrize("size", [12, 30, 100])
def test_the_size_is_met_whatever_the_bounds(built, monkeypatch, size):
    monkeypatch.setattr(downsampling, "MAX_GROUP", 8)
    release = built(MIXED, train_size=size, label_floor=2)
    counts = Counter(code for codes in release.table("train")["labels"].to_pylist() for code in codes)
    labels = release.manifest["downsampling"]["train"]["labels"]
    assert release.size("train") == size
    assert all(counts[code] == own["after"] >= 2 for code, own in labels.items())


def test_an_impossible_size_is_refused_with_the_minimum(built):
    with pytest.raises(InputError, match="--train-size 5 is too small") as refusal:
        built(MIXED, train_size=5, label_floor=10)
    minimum = int(re.search(r"minimum is (\d+)", str(refusal.value))[1])
    assert built(MIXED, train_size=minimum, label_floor=10).size("train") == minimum


def test_it_is_seeded_and_train_depends_on_no_later_split_nor_on_the_workers(built, monkeypatch):
    def train(records, **settings):
        return built(records, train_size=30, label_floor=2, validation_size=20, **settings).table("train")

    later = [record(1000 + n, "20240301", f"{words('dense')} {WORDS[-n]}", ["Crack", "Corroded"]) for n in range(1, 50)]
    alone = train(MIXED)
    monkeypatch.setattr(downsampling, "TASK_ROWS", 10)
    assert train(later + MIXED[::-1], workers=2) == alone != train(MIXED, seed=1)


def test_identical_reports_are_a_cluster_and_not_noise():
    assert sorted(crowding(np.tile([[0.6, 0.8]], (6, 1)))) == pytest.approx([0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("seed", range(5))
def test_the_clusters_are_those_of_scikit_learn_which_built_earlier_releases(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(12, 8))
    vectors = np.repeat(centres, rng.integers(1, 12, len(centres)), axis=0)
    vectors += 0.1 * rng.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = np.sqrt(np.maximum(2 - 2 * (vectors @ vectors.T).round(4), 0))
    clusters = HDBSCAN(5, metric="precomputed", allow_single_cluster=True, copy=True).fit_predict(distances)
    follows_another = [cluster >= 0 and cluster in clusters[:row] for row, cluster in enumerate(clusters)]
    assert any(follows_another)
    assert (crowding(vectors) > 0).tolist() == follows_another


def test_without_hdbscan_the_extra_is_named(built, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdbscan", None)
    with pytest.raises(InputError, match=r"Downsampling needs hdbscan.*\[downsample\]"):
        built(MIXED, train_size=55, label_floor=3)


def test_a_sentence_model_clusters_and_its_embeddings_are_cached(built, tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers")
    from made_training.neural.models.tiny import write_model

    model = str(write_model("modernbert", WORDS, tmp_path / "model"))
    settings = json.loads(Path(model, "tokenizer_config.json").read_text())
    write_json(Path(model, "tokenizer_config.json"), settings | {"pad_token": settings["eos_token"]})
    first = built(MIXED, train_size=55, label_floor=3, embedder=model)
    assert kinds(first)[3] > kinds(first)[2]
    monkeypatch.setattr(SentenceEmbedder, "model", None)
    assert built(MIXED, train_size=55, label_floor=3, embedder=model).digest == first.digest


def test_hashed_tfidf_agrees_with_scikit_learn():
    texts = ["The pump, a PUMP: it broke.", "", "it broke; thé pump leaked", "x", "pump leaked pump leaked 12"]
    counts = features.hashed_counts(texts)
    idf = features.idf_of(np.bincount(counts.indices, minlength=features.COLUMNS), len(texts))
    ours, theirs = (
        features.unit_vectors(counts, idf),
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts),
    )
    assert (ours @ ours.T).toarray() == pytest.approx((theirs @ theirs.T).toarray(), abs=1e-6)


def test_near_duplicates_are_marked_and_can_be_left_out_of_a_score(built, made, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", 16)
    train = [record(n, text=words(n, 80)) for n in range(1, 60)]
    copies = [record(100 + n, "20250101", f"{words(n, 80)} {words(-n, 3)}") for n in range(1, 40)]
    fresh = [record(200 + n, "20250101", words(f"new {n}", 80)) for n in range(20)]
    release = built(train + copies + fresh, test_size=40, near_duplicates=True)
    for split in ("test", "test_full"):
        rows = [row for row in release.table(split).to_pylist() if row["idx"] < 900]
        assert all(row["near_duplicate"] == (row["idx"] < 200) for row in rows)
    assert release.table("train")["near_duplicate"].null_count == release.size("train")
    made("baseline", "--model", "linear")
    left = release.table("test")["near_duplicate"].to_pylist().count(False)
    assert f"{left} of 40" in made("score", "runs/baseline", "--exclude-near-duplicates").out
    built(train + copies + fresh, test_size=40, near_duplicates=False)
    made("score", "runs/baseline/test.jsonl", "--exclude-near-duplicates").refused("does not say")
