"""The demo: from reports to a scored model in one command."""

import os
import re
import sys
from pathlib import Path
from shutil import copyfile, which
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

import made_dataset

from .options import BaseUrl

COMPLAINTS = "sample-complaints.csv"
HISTORY = "sample-history.csv"
SALES = "sample-sales.csv"
TERMINOLOGY = "sample-terminology.json"


def _quoted(path: Path) -> str:
    """Double quotes work in every shell."""
    return str(path) if re.fullmatch(r"[\w./\\:-]+", str(path)) else f'"{path}"'


def _next_steps(out: Path, real: bool) -> str:
    steps = {}
    activate = Path(sys.executable).with_name("activate")
    if not which("made") and activate.exists():
        shown = _quoted(activate.relative_to(Path.cwd()) if activate.is_relative_to(Path.cwd()) else activate)
        steps["Make the command `made` known"] = shown if sys.platform == "win32" else f"source {shown}"
    if out.resolve() != Path.cwd():
        steps["Go to the demo's folder"] = f"cd {_quoted(out)}"
    steps["Code a sheet of complaints"] = (
        f"made predict runs/baseline {COMPLAINTS} --text-column Description --out coded.xlsx"
    )
    steps["Find the codes that are rising in a coded history"] = (
        f"made trends {HISTORY} --label-column Codes --date-column Received --device-column Product --sales {SALES}"
        + ("" if real else f" --terminology {TERMINOLOGY}")
    )
    steps["Get every score of the model"] = "made score runs/baseline --output scores.json"
    if not (out / "made_uq").exists():
        steps["Make the metrics and the training scripts work here, from Python"] = "made link"
    if real:
        steps["See the size of all of FDA's reports"] = "made fetch --dry-run"
    else:
        steps["Do the same with FDA's real reports"] = "made demo --real"
    return "\n".join(["Type next:", *(f"  {purpose}:\n    {command}" for purpose, command in steps.items())])


def _synthetic_release(out: Path) -> "made_dataset.Release":
    from made_dataset.sample import write_sample

    with TemporaryDirectory() as folder:
        reports, terminology = write_sample(Path(folder))
        release = made_dataset.build(reports, out / "made", terminology=terminology, release="demo", synthetic=True)
        if not os.path.lexists(out / TERMINOLOGY):  # for building from the sample complaints offline
            copyfile(terminology, out / TERMINOLOGY)
    return release


def _real_release(out: Path, base_url: str) -> "made_dataset.Release":
    from made_core.files import cache_folder
    from made_dataset.building.settings import make_settings
    from made_dataset.terminology import CACHED_NAME

    settings = make_settings("deaths-2025")
    first, last = settings.train_from, settings.test_until
    fetched = made_dataset.fetch(out / "dumps", first=first, last=last, search="event_type:Death", base_url=base_url)
    # The fetch has tried to download it, and the build is not to try another address.
    if not (fetched.terminology or os.environ.get("MADE_TERMINOLOGY") or (cache_folder() / CACHED_NAME).exists()):
        raise made_dataset.InputError("The reports are fetched, but not the terminology. Set MADE_TERMINOLOGY to it.")
    terminology = fetched.terminology or ()
    return made_dataset.build(
        fetched.folder, out / "made", terminology=terminology, settings=settings, release="deaths-2025"
    )


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where `made` and `runs` go.")] = Path(),
    real: Annotated[bool, Option("--real", help="Fetch FDA's death reports of January to June 2025.")] = False,
    base_url: BaseUrl = "https://api.fda.gov",
) -> None:
    """Build a small dataset, train the CPU model on it, and score it. Synthetic and offline, unless --real.

    Example: made demo --out trial
    """
    release = _real_release(out, base_url) if real else _synthetic_release(out)
    from made_dataset.sample import write_complaints, write_history
    from made_runs.reporting import run_summary
    from made_training.cpu.baseline import train_baseline

    from .summaries import release_summary

    print(release_summary(release), end="\n\n", flush=True)
    print(run_summary(train_baseline(release, out / "runs" / "baseline"), release), end="\n\n")
    if not os.path.lexists(out / COMPLAINTS):
        write_complaints(out / COMPLAINTS)
    if not any(os.path.lexists(out / name) for name in (HISTORY, SALES)):
        write_history(out / HISTORY, out / SALES)
    print(_next_steps(out, real))
