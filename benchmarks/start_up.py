"""How long `made --help` and the demo take, or `made predict` on one row beside a checkout of the last release."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

MADE = (sys.executable, "-m", "made_cli")
ROOT = Path(__file__).parents[1]
ONE_ROW = "Text\nThe pump stopped and the patient felt dizzy.\n"


class Timing(NamedTuple):
    wall: float
    cpu: float  # 0 on Windows


def timed(*command: object, folder: Path | None = None, environment: Mapping[str, str] | None = None) -> Timing:
    before = os.times()
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, cwd=folder, env=environment)
    wall = time.perf_counter() - started
    after = os.times()
    return Timing(wall, after.children_user + after.children_system - before.children_user - before.children_system)


def seconds(*command: object, repeats: int = 15) -> float:
    return median(timed(*command).wall for _ in range(repeats))


def as_installed(checkout: Path, folder: Path) -> dict[str, str]:
    """Copies and compiles a checkout's packages as pip would, and returns the environment that imports them."""
    for package in checkout.glob("made_*/__init__.py"):
        shutil.copytree(package.parent, folder / package.parent.name)
    shutil.copytree(checkout / "training", folder / "made_training")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return os.environ | {"PYTHONPATH": str(folder)}


def one_row(release: Path, dataset: Path, work: Path, repeats: int) -> None:
    """Each version codes with a model that it trained itself. They take turns, so that both meet the same load."""
    versions = {"release": release, "current": ROOT}
    environments = {name: as_installed(checkout, work / name / "packages") for name, checkout in versions.items()}
    timings: dict[str, list[Timing]] = {name: [] for name in versions}
    for name, environment in environments.items():
        (work / name / "one.csv").write_text(ONE_ROW, encoding="utf-8")
        timed(*MADE, "baseline", "--dataset", dataset, "--out", "run", folder=work / name, environment=environment)
    for repeat in range(repeats):
        for name, environment in environments.items():
            command = (*MADE, "predict", "run", "one.csv", "--text-column", "Text", "--out", f"{repeat}.xlsx")
            timings[name].append(timed(*command, folder=work / name, environment=environment))
    for clock in Timing._fields:
        old, new = (median(getattr(timing, clock) for timing in timings[name]) for name in versions)
        if old:
            print(f"made predict, {clock} time: {new:.2f} s, which is {new / old:.2f} of the release's {old:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release-checkout", type=Path, help="time `made predict`, beside this copy of the project")
    parser.add_argument("--dataset", type=Path, default=Path("made"), help="what both train their CPU model on")
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.release_checkout:
            one_row(options.release_checkout, options.dataset.resolve(), Path(folder), options.repeats)
            return
        showing_help = seconds(*MADE, "--help", repeats=options.repeats)
        empty = seconds(sys.executable, "-c", "", repeats=options.repeats)
        print(f"made --help: {showing_help:.3f} s. An empty Python: {empty:.3f} s.")
        print(f"made demo: {seconds(*MADE, 'demo', '--out', folder, repeats=1):.1f} s.")


if __name__ == "__main__":
    main()
