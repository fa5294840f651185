"""The CPU model's speed: beside LibMultiLabel on the slice, and alone on a synthetic release of the paper's size.

The peer needs: pip install libmultilabel==0.10.0
"""

import argparse
import inspect
import json
import time
from pathlib import Path

import numpy as np
from measuring import MADE, annexes, measure, real_data, the_slice
from sklearn.feature_extraction.text import TfidfVectorizer

import made_dataset
from made_core.files import write_json
from made_dataset.readers.authors_layout import LABELS, PATHS, SPLIT_FILES, TERMS
from made_dataset.report import Report, description_of
from made_dataset.text.multi_hot import multi_hot
from made_runs import Run
from made_training.cpu.stack.storage import load_stack

TOKENS, INVENTED_TOKENS = 370, 90  # a report, and of those the ones that are not from real sentences
INVENTED_WORDS, DEVICES = 200_000, 5_000


def peer_seconds(release: made_dataset.Release) -> float:
    from libmultilabel.linear import linear
    from scipy import sparse

    # As published it sums along an axis that a matrix does not have, which SciPy 1.17 refuses.
    exec(inspect.getsource(linear.train_thresholding).replace("np.sum(y, 2)", "np.sum(y, 0)"), vars(linear))
    started = time.process_time()
    train = release.table("train").to_pydict()
    features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2).fit_transform(train["text"])
    linear.train_thresholding(sparse.csr_matrix(multi_hot(train["labels"], release.labels)), features, verbose=False)
    return time.process_time() - started


def write_synthetic(folder: Path, real: made_dataset.Release, n_train: int) -> None:
    """Real sentences, shuffled; invented words, by Zipf's law; and most of each report's terms."""
    random, taxonomy = np.random.default_rng(0), made_dataset.read_terminology(annexes())
    labels = [
        code
        for own in json.loads((real_data() / "terminology" / "paper-buckets.json").read_text()).values()
        for code in own
    ]
    sentences = [
        part.split() for text in real.table("train")["text"].to_pylist() for part in description_of(text).split(". ")
    ]
    invented = ["".join(word) for word in random.choice(list("abcdefghiklmnoprstuv"), (INVENTED_WORDS, 7)).tolist()]

    def zipf(choices: int, *shape: int) -> np.ndarray:
        return (choices ** random.random(shape)).astype(int) - 1

    write_json(folder / LABELS, sorted(known := set(labels)))
    write_json(
        folder / TERMS, {code: {"term": own.term, "definition": own.definition} for code, own in taxonomy.items()}
    )
    write_json(folder / PATHS, {code: own.paths for code, own in taxonomy.items()})
    key = 0
    for split, size in (("train", n_train), ("validation", n_train * 71_271 // 298_825), ("test", 10_288)):
        with (folder / SPLIT_FILES[split]).open("w", encoding="utf-8") as file:
            for device, drawn in zip(
                zipf(DEVICES, size).tolist(), zipf(len(labels) + 1, size, 4).tolist(), strict=True
            ):
                codes, key = [labels[(device * 7) % len(labels)], *(labels[own] for own in drawn[1:])], key + 1
                words = [word for code in codes[1:] for word in taxonomy[code].term.split()]
                words += [invented[own] for own in zipf(INVENTED_WORDS, INVENTED_TOKENS).tolist()]
                while len(words) < TOKENS:
                    words += [*sentences[random.integers(len(sentences))], "."]
                report = Report(key, brand_name=invented[-device - 1], description_blocks=[" ".join(words[:TOKENS])])
                row = {
                    "idx": key,
                    "text": report.text(),
                    "labels": sorted(known.intersection(taxonomy.propagate(codes))),
                }
                file.write(json.dumps(row) + "\n")


def at_scale(work: Path, real: made_dataset.Release, n_train: int) -> None:
    dataset = work / f"synthetic-{n_train}"
    out = work / "runs" / f"synthetic-{n_train}"
    if not dataset.exists():
        write_synthetic(work / "layout", real, n_train)
        made_dataset.build(work / "layout", dataset, synthetic=True)
    release = made_dataset.load(dataset)
    print(release, f"{len(release.labels):,} labels", flush=True)
    training = measure(*MADE, "baseline", "--dataset", dataset, "--out", out, "--overwrite")
    print(f"made baseline: {training}, and {training.cpu_seconds:.0f} s of CPU: {Run(out).info['timings']}", flush=True)

    texts = release.table("test")["text"].to_pylist()
    started = time.perf_counter()
    model = load_stack(out / "model")
    loaded = time.perf_counter()
    model.predict(texts)
    rate = len(texts) / (time.perf_counter() - loaded)
    print(f"It loads in {loaded - started:.1f} s, and predicts {rate:.0f} reports a second.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--reports", type=int, default=300_000, help="in the synthetic train split; 0 leaves it out")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    release = the_slice(options.work)
    if not options.no_peer:
        out = options.work / "runs" / "slice"
        ours = measure(*MADE, "baseline", "--dataset", release.dataset, "--out", out, "--overwrite")
        peer = peer_seconds(release)
        print(f"The whole command: {ours}, and {ours.cpu_seconds:.1f} s of CPU. The peer: {peer:.1f} s of CPU.")
        print(f"The command takes {ours.cpu_seconds / peer:.2f} of the peer's time.", flush=True)
    if options.reports:
        at_scale(options.work, release, options.reports)


if __name__ == "__main__":
    main()
