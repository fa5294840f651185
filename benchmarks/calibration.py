"""What `made calibrate` does to a run's test Brier score, beside always predicting the training frequencies."""

import argparse
from pathlib import Path

import numpy as np

from made_runs import compare, load_paired
from made_runs.decisions.calibrating import calibrate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="each gets a sibling, RUN-calibrated")
    for folder in parser.parse_args().runs:
        run = calibrate(folder, folder.with_name(f"{folder.name}-calibrated"), overwrite=True)
        task = run.task()
        gold = load_paired(run.folder).sets[1].within.toarray()
        print(f"{folder.name}: training frequencies have a Brier score of", end=" ")
        print(f"{np.mean((np.array(task.label_counts) / task.n_train - gold) ** 2):.5f}")
        differences = compare(folder, run.folder)["differences"]
        for name in ("brier", "ece", "ece_plus", "prr_stable"):
            found = differences[name]
            low, high = found["interval"]
            print(f"  {name}: {found['first']:.5f} to {found['second']:.5f}, a change of {low:+.5f} to {high:+.5f}")


if __name__ == "__main__":
    main()
