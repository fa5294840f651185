"""The demo: from reports to a scored model in one command."""

import shlex
import sys
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

import made_dataset


def _next_steps(out: Path) -> str:
    steps = [
        ("made score runs/baseline --output scores.json", "every score, as JSON"),
        ("made build FILES --split auto", "a release from real FDA files"),
        ("""python -c "import datasets; print(datasets.load_dataset('made'))\"""", ""),
    ]
    if not (out / "made_uq").exists():
        steps.append(("made link", 'make evaluate.load("made_uq") work here'))
    if out.resolve() != Path.cwd():
        steps.insert(0, (f"cd {shlex.quote(str(out))}", ""))
    activate = Path(sys.executable).with_name("activate")
    if not which("made") and activate.exists():
        shown = activate.relative_to(Path.cwd()) if activate.is_relative_to(Path.cwd()) else activate
        steps.insert(0, (str(shown) if sys.platform == "win32" else f"source {shlex.quote(str(shown))}", ""))
    return "\n".join(["Type next:", *(f"  {step:<48}# {why}" if why else f"  {step}" for step, why in steps)])


def demo(out: Annotated[Path, Option(metavar="DIR", help="Where `made` and `runs` go.")] = Path()) -> None:
    """Build a small synthetic dataset, train the CPU model on it, and score it. Works offline.

    Example: made demo --out trial
    """
    from made_dataset.sample import write_sample
    from made_runs.scoring import run_summary
    from made_training.baseline import train_baseline

    from .summaries import release_summary

    with TemporaryDirectory() as folder:
        reports, terminology = write_sample(Path(folder))
        release = made_dataset.build(reports, out / "made", terminology=terminology, release="demo", synthetic=True)
    print(release_summary(release), end="\n\n", flush=True)
    print(run_summary(train_baseline(release, out / "runs" / "baseline"), release), end="\n\n")
    print(_next_steps(out))
