"""The time of `--head terms` over that of the pooled head, on the same steps of the `cpu` recipes.

It counts this process's CPU time on one thread, from the first step to the last, so other work disturbs it little.
The heads take turns, and each keeps its fastest round.
"""

import argparse
import tempfile
import time
from unittest.mock import patch

from made_training import disc_ft
from made_training.neural.train.discriminative import ClassifierTrainer
from made_training.options.startup import as_program

RECIPES = {"pooled": "cpu", "terms": "cpu-terms"}


def training_seconds(recipe: str, options: argparse.Namespace) -> float:
    seconds = []
    train = ClassifierTrainer.train

    def timed(trainer: ClassifierTrainer, **arguments: object) -> None:
        started = time.process_time()
        train(trainer, **arguments)
        seconds.append(time.process_time() - started)

    with tempfile.TemporaryDirectory() as folder, patch.object(ClassifierTrainer, "train", timed):
        flags = {
            "config": recipe,
            "dataset": options.dataset,
            "output_dir": folder,
            "max_steps": options.steps,
            "use_cpu": True,
            "cpu_threads": 1,
            "save_strategy": "no",
            "predict": False,
        }
        disc_ft.main([f"--{key}={value}" for key, value in flags.items()])
    return seconds[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    rounds: dict[str, list[float]] = {head: [] for head in RECIPES}
    for _ in range(options.rounds):
        for head, recipe in RECIPES.items():
            rounds[head].append(training_seconds(recipe, options))
    pooled = min(rounds["pooled"])
    terms = min(rounds["terms"])
    print(f"{options.steps} steps: pooled {pooled:.1f} s, terms {terms:.1f} s; {terms / pooled:.2f} x")


if __name__ == "__main__":
    with as_program():
        main()
