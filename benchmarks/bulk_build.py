"""Reading and building from bulk parts, beside one process with `zipfile` and `json.loads`.

The parts are synthetic: real openFDA records, whole and indented, with distinct keys and texts.
"""

import argparse
import json
import random
import sys
import zipfile
from datetime import date, timedelta
from pathlib import Path
from textwrap import indent

from isal import isal_zlib
from measuring import MADE, annexes, measure, real_data

from made_core.parallel import cores, run_all

PART_REPORTS = 50_000
FIRST_DAY, DAYS = date(2015, 1, 1), 3834  # to the end of June 2025
PLAIN_READ = """
import json, pathlib, sys, zipfile
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.zip")):
    with zipfile.ZipFile(path) as archive:
        len(json.loads(archive.read(archive.namelist()[0]))["results"])
"""


def _templates() -> list[bytes]:
    templates = []
    for path in sorted((real_data() / "reports" / "openfda").glob("*.json")):
        content = json.loads(path.read_bytes())
        for record in content["results"] if isinstance(content, dict) else content:
            record |= {"mdr_report_key": "@KEY@", "date_received": "@DAY@"}
            for text in record.get("mdr_text", []):
                text["text"] += " @WORDS@"
            templates.append(indent(json.dumps(record, indent=2), "    ").encode())
    return templates


def write_part(path: Path, first_key: int, total: int) -> None:
    # isal compresses several times faster, and only the writing uses it this way.
    zipfile._get_compressor = lambda *_: isal_zlib.compressobj(2, isal_zlib.DEFLATED, -15)  # type: ignore[attr-defined]
    templates = _templates()
    rng = random.Random(first_key)
    words = sorted({word for template in templates for word in template.split() if word.isalpha() and word.isupper()})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open(path.stem, "w") as file:
        file.write(b'{\n  "meta": {\n    "results": {\n      "total": 0\n    }\n  },\n  "results": [')
        for key in range(first_key, min(first_key + PART_REPORTS, total)):
            day = FIRST_DAY + timedelta(key * DAYS // total)
            record = (
                rng.choice(templates).replace(b"@KEY@", b"%d" % (key + 1)).replace(b"@DAY@", f"{day:%Y%m%d}".encode())
            )
            file.write(
                (b"\n" if key == first_key else b",\n") + record.replace(b"@WORDS@", b" ".join(rng.choices(words, k=6)))
            )
        file.write(b"\n  ]\n}\n")


def parts(work: Path, total: int) -> Path:
    folder = work / f"parts-{total}"
    if not folder.exists():
        (draft := work / "draft").mkdir(parents=True, exist_ok=True)
        tasks = [(draft / f"{start:09}.json.zip", start, total) for start in range(0, total, PART_REPORTS)]
        list(run_all(write_part, tasks, cores()))
        draft.rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder; the parts are kept there for the next run")
    parser.add_argument("--reports", type=int, default=2_000_000)
    parser.add_argument("--no-build", action="store_true", help="stop after `made inspect`")
    options = parser.parse_args()
    large = parts(options.work, options.reports)
    build = (*MADE, "build", "--terminology", annexes(), "--out", options.work / "made", "--overwrite")
    apart = ("--no-downsample", "--no-near-duplicates")

    plain = measure(sys.executable, "-c", PLAIN_READ, large)
    print(f"plain read of {options.reports:,}: {plain}", flush=True)
    inspected = measure(*MADE, "inspect", large, "--terminology", annexes())
    print(f"made inspect: {inspected}; {plain.seconds / inspected.seconds:.1f} x the plain read's rate", flush=True)
    if options.no_build:
        return
    tenth = measure(*build, parts(options.work, options.reports // 10), *apart)
    whole = measure(*build, large, *apart)
    print(f"build of a tenth: {tenth}")
    print(f"build: {whole}; {whole.seconds / plain.seconds:.2f} x the plain read's time", end="; ")
    print(f"{whole.seconds / tenth.seconds:.1f} x a tenth's", flush=True)
    print(f"build with downsampling to the paper's sizes and the near-copy search: {measure(*build, large)}")


if __name__ == "__main__":
    main()
