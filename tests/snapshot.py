"""Records what the commands write, so that a change which should alter no result can be shown to alter none.

    python -m tests.snapshot before
    python -m tests.snapshot after
    diff -r before after

It runs the demo and, with `--slice`, the same commands on the real reports of `MADE_TEST_DATA`. Workbooks are recorded
as their cells, and pages as their text and the points of their plots.
"""

import argparse
import contextlib
import gzip
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from python_calamine import CalamineWorkbook

from made_cli.main import main as made

COLUMNS = "--text-column Description --id-column Complaint --device-column Device --event-type-column 'Event type'"
DEMO = [
    "demo",
    f"predict runs/baseline sample-complaints.csv {COLUMNS} --out coded.xlsx",
    f"predict runs/baseline sample-complaints.csv {COLUMNS} --out coded.csv",
    f"build sample-complaints.csv {COLUMNS} --label-column Codes --date-column Received "
    "--terminology sample-terminology.json --out history",
    "baseline --dataset history --out runs/history",
    "predict runs/history sample-complaints.csv --out coded-again.jsonl",
]
SLICE = [
    "build {data}/reports/deaths-2025 --terminology {data}/terminology/fda-annexes-2025.xlsx --config deaths-2025",
    "baseline --out runs/baseline",
    "predict runs/baseline {data}/reports/web-export/mixed-2023.csv --out coded.xlsx",
]
FOR_BOTH = [
    "baseline --model linear --out runs/linear",
    "calibrate runs/linear --out runs/calibrated",
    "decide runs/linear --for recall=0.9 --out runs/wide",
    "ensemble runs/baseline runs/linear --out runs/ensemble",
    "score runs/baseline --bootstrap 100 --by novelty --output scores.json --per-label labels.csv "
    "--per-report rows.csv",
    "compare runs/linear runs/ensemble --bootstrap 100 --output compared.json",
    "report runs/baseline runs/calibrated runs/wide {runs} --bootstrap 100 --tables paper --figures paper",
    "leaderboard add runs/baseline --name CPU",
    "leaderboard add runs/linear --name Linear",
    "leaderboard page",
    "publish lab/model --run runs/baseline --dry-run --out published",
]
AS_TEXT = {".csv", ".html", ".json", ".jsonl", ".md", ".tex"}
# Times, and hashes of files that hold times.
UNSTABLE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z]*|\b[0-9a-f]{32,64}\b|\"\w*seconds\": [\d.]+")


def run(command, log):
    sys.argv = ["made", *shlex.split(command)]
    with contextlib.redirect_stdout(log):
        try:
            made()
        except SystemExit as ending:
            if ending.code:
                raise


def text_of(path):
    if path.suffix == ".xlsx":
        book = CalamineWorkbook.from_path(path)
        rows = (f"{name}: {row}" for name in book.sheet_names for row in book.get_sheet_by_name(name).to_python())
        return "\n".join(rows)
    if path.suffix == ".gz":
        return gzip.decompress(path.read_bytes()).decode()
    return path.read_text(encoding="utf-8") if path.suffix in AS_TEXT else None


def record(commands, out):
    """Runs the commands in a folder whose path is the same each time, since runs store it."""
    work = Path(tempfile.gettempdir()) / f"made-snapshot-{out.name}"
    work.mkdir()
    try:
        with contextlib.chdir(work), (work / "console.md").open("w", encoding="utf-8") as log:
            for command in commands:
                run(command, log)
        for path in sorted(work.rglob("*")):
            text = text_of(path) if path.is_file() else None
            if text is not None:
                copy = out / f"{path.relative_to(work)}.txt"
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(UNSTABLE.sub("...", text), encoding="utf-8")
    finally:
        shutil.rmtree(work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--slice", nargs="*", type=Path, metavar="RUN", help="with further runs for its report")
    given = parser.parse_args()
    record([command.format(runs="") for command in DEMO + FOR_BOTH], given.out.resolve() / "demo")
    if given.slice is not None:
        runs = shlex.join(str(path.resolve()) for path in given.slice)
        data = Path(os.environ["MADE_TEST_DATA"]).resolve()
        record([command.format(data=data, runs=runs) for command in SLICE + FOR_BOTH], given.out.resolve() / "slice")


if __name__ == "__main__":
    main()
