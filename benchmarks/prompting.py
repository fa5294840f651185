"""Prompting: how much of the truth a shortlist holds, and requests a second against a slow loopback server."""

import argparse
import json
import multiprocessing
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import made_dataset
from made_dataset.text.multi_hot import multi_hot
from made_runs.task import Task
from made_training.neural.models.pretrained import load_tokenizer
from made_training.prompting.answer_store import AnswerStore
from made_training.prompting.arguments import read_options
from made_training.prompting.asking import Asker, load_backend
from made_training.prompting.job import plan_job
from made_training.prompting.prompts import label_line
from made_training.prompting.shortlist import NEIGHBOURS, Shortlister
from made_training.text.neighbours import Index


def shortlist(dataset: str, tokenizer: str, split: str) -> None:
    """With the longest `--shortlist` whose lines average at most a quarter of the whole vocabulary's tokens."""
    release = made_dataset.load(dataset)
    task = Task.of_release(release)
    train = release.table("train").to_pydict()
    test = release.table(split).to_pydict()
    lines = [label_line(label, task.taxonomy) + "\n" for label in task.labels]
    tokens = np.array([len(ids) for ids in load_tokenizer(tokenizer)(lines)["input_ids"]])
    index = Index(train["text"])
    near = index.nearest(test["text"], NEIGHBOURS)
    gold = multi_hot(test["labels"], task.labels).toarray()
    ranker = Shortlister(task, index, train["text"], multi_hot(train["labels"], task.labels))
    by_frequency = np.array(task.label_counts) / task.n_train
    rankings = {
        "shortlist": ranker.rank(test["text"], near),
        "neighbours alone": np.argsort(-ranker.votes(near, 1) - 1e-6 * by_frequency),
        "a fixed list": np.tile(np.argsort(-by_frequency), (len(gold), 1)),
    }
    for name, ranked in rankings.items():
        size = int((tokens[ranked].cumsum(axis=1).mean(axis=0) <= tokens.sum() / 4).sum())
        listed = np.argsort(ranked, axis=1) < size
        groups = {"all": task.labels} | {bucket: codes for bucket, codes in task.buckets.items() if codes}
        masks = {group: np.isin(task.labels, codes) for group, codes in groups.items()}
        held = (f"{group} {(listed * gold)[:, mask].sum() / gold[:, mask].sum():.1%}" for group, mask in masks.items())
        print(f"{name}, {size} labels: {', '.join(held)}", flush=True)


class SlowModel(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(0.1)
        reply = json.dumps({"choices": [{"message": {"content": "A24"}}]}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))


def serve(ports: "multiprocessing.Queue[int]") -> None:
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), SlowModel)
    ports.put(server.server_port)
    server.serve_forever()


def concurrency(dataset: str) -> None:
    """With whole prompts: the release's vocabulary and ten examples."""
    ports: multiprocessing.Queue[int] = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ports,), daemon=True).start()
    flags = ["--dataset", dataset, "--model=slow", f"--base_url=http://127.0.0.1:{ports.get()}/v1", "--dry_run"]
    job = plan_job(read_options([*flags, "--max_eval_samples=640", "--max_validation_samples=0"]))
    rates = {}
    for in_flight in (1, 16):
        job.options.concurrency = in_flight
        backend = load_backend(job.prompter)
        with TemporaryDirectory() as folder, closing(AnswerStore(Path(folder, "answers"))) as store:
            started = time.perf_counter()
            answers = Asker(job.prompter, backend, store, None).answers(job.questions[: 40 * in_flight])
            seconds = time.perf_counter() - started
            rates[in_flight] = sum(not answer.failure for answer in answers) / seconds
    print(
        f"requests a second: {rates[1]:.1f} with one in flight, {rates[16]:.1f} with 16; {rates[16] / rates[1]:.1f} x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--split", default="test", help="use validation while changing the shortlist")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    shortlist(options.dataset, options.tokenizer, options.split)
    concurrency(options.dataset)


if __name__ == "__main__":
    main()
