import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer

from made_dataset.text import likeness
from made_dataset.text.likeness import likeness_to_training, near_copy_clusters


def edited_texts(count, seed):
    """Synthetic: each is one of 40 texts, with up to half of its words replaced."""
    originals = np.random.RandomState(0).randint(500, size=(40, 60))
    rng = np.random.RandomState(seed)
    texts = []
    for _ in range(count):
        is_replaced = rng.random_sample(60) < rng.choice([0, 0.03, 0.1, 0.5])
        words = np.where(is_replaced, rng.randint(500, size=60), originals[rng.randint(40)])
        texts.append(" ".join(f"w{word}" for word in words))
    return texts


def tf_idf(texts):
    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(texts)


def in_batches(texts):
    return lambda size: (texts[start : start + size] for start in range(0, len(texts), size))


def test_clusters_are_those_of_scikit_learns_cosine():
    texts = edited_texts(200, seed=1)
    vectors = tf_idf(texts).transform(texts)
    components = connected_components(vectors @ vectors.T >= 0.8)[1]
    firsts = np.unique(components, return_index=True)[1][components]
    assert 40 < len(set(firsts)) < 180
    assert near_copy_clusters(texts).tolist() == firsts.tolist()


def test_copies_of_copies_are_one_cluster_and_empty_texts_are_none():
    words = [f"w{number}" for number in range(200)]
    chain = [" ".join(words[start : start + 100]) for start in (100, *range(0, 100, 4))]
    assert near_copy_clusters(["", "", *chain]).tolist() == [0, 1, *[2] * len(chain)]


@pytest.mark.parametrize(("matches", "tolerance"), [(likeness.MATCHES, 0.002), (100, 0.02)])
def test_likeness_is_scikit_learns_cosine_with_the_nearest(monkeypatch, matches, tolerance):
    monkeypatch.setattr(likeness, "MATCHES", matches)
    training = edited_texts(300, seed=2)
    texts = [*edited_texts(60, seed=3), "", "nothing known"]
    vectorizer = tf_idf(training)
    expected = (vectorizer.transform(texts) @ vectorizer.transform(training).T).toarray().max(axis=1)
    found = likeness_to_training(texts, in_batches(training), len(training))
    assert np.abs(found - expected).mean() < tolerance
    assert (found <= expected + 0.01).all()


def test_this_version_gives_these_very_numbers_on_every_machine():
    """Stored leaderboards rest on them. If they must change, so must `VERSION`."""
    texts = edited_texts(200, seed=1)
    found = likeness_to_training(edited_texts(4, seed=3), in_batches(texts), len(texts))
    assert likeness.VERSION == 1
    assert near_copy_clusters(texts).sum() == 12795
    assert found.tolist() == [1.0, 0.4836, 0.2991, 0.9657]
