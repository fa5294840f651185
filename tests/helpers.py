import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"

SLICE = (
    *("--train-from", "2025-01-01", "--validation-from", "2025-05-01"),
    *("--test-from", "2025-06-01", "--test-until", "2025-06-30", "--min-label-count", "1", "--no-downsample"),
)
EXPORT_HEADER = [
    *("", "Web Address", "Report Number", "Event Date", "Event Type", "Manufacturer", "Date Received", "Product Code"),
    *("\xa0Brand Name", " Device Problem", "Patient Problem", "PMA/PMN Number", "Exemption Number"),
    *("Number of Events", "Event Text"),
]


def record(key, received="20230105", text=None, device=("Break",), patient=("Pain",), **fields):
    """A synthetic report in openFDA's form."""
    texts = [text or f"EVENT {key}."] if not isinstance(text, list) else text
    return {
        "mdr_report_key": str(key),
        "date_received": received,
        "event_type": "Injury",
        "product_problems": list(device),
        "patient": [{"patient_problems": list(patient)}],
        "device": [{"brand_name": "ACME", "manufacturer_d_name": "MAKER", "device_report_product_code": "ZZA"}],
        "mdr_text": [
            {"mdr_text_key": str(number), "text_type_code": "Description of Event or Problem", "text": block}
            for number, block in enumerate(texts, 1)
        ],
    } | fields


def one_of_each_split():
    return [record(901, "20150101"), record(902, "20240101"), record(903, "20250630")]


def export_row(key, received="2023/01/15 5:00:00", text=None, device=" Break", patient=" Pain"):
    """A synthetic row of the web-search export."""
    address = f"https://example.org/Detail.CFM?MDRFOI__ID={key}&pc=ZZA"
    text = f"Event Description: EVENT {key}." if text is None else text
    return ["", address, "1-2-3", "", "Injury", "MAKER", received, "ZZA", "ACME", device, patient, "", "", 1, text]


def as_csv(rows, separator=",", newline="\r\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=newline).writerows(rows)
    return buffer.getvalue()


def write_json(path, content, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content, **options), encoding="utf-8")
    return path


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def python(*arguments, cwd=None, status=0, **environment):
    """Runs Python in a new process, and checks its exit status."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def installed_program(*names):
    """Returns the path of the first of these programs. Without any, the test is skipped or, in CI, fails."""
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return path
