"""The single files that commands write, and how each is known to be unedited where it has no receipt."""

import csv
import hashlib
import io
import json
import re
import zipfile
from pathlib import Path

from made_core.files import json_text
from made_core.outputs import OutputKind
from made_core.stored import MIB

_LABEL_HEADER = "label,term,bucket,train_reports,test_reports,predicted,correct,precision,recall,f1,ece_plus"
_CHECKSUM = re.compile(r'<meta name="checksum" content="\w*">')
_LARGEST = 64 * MIB  # of these files


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.stat().st_size < _LARGEST else ""


def _is_result(path: Path) -> bool:
    text = _text(path)
    if not re.match(r'\{\n "(n_evaluated|names)": ', text):
        return False
    try:
        content = json.loads(text)
        return list(content)[-1] in ("warnings", "intervals", "periods", "groups") and json_text(content) == text
    except (ValueError, RecursionError):
        return False


def _is_label_table(path: Path) -> bool:
    text = _text(path)
    if not text.startswith(f"\N{ZERO WIDTH NO-BREAK SPACE}{_LABEL_HEADER}\r\n") or not text.endswith("\r\n"):
        return False
    rows = list(csv.reader(io.StringIO(text, newline="")))
    # A spreadsheet program saves an F1 of 1.0 as 1.
    return all(len(row) == len(rows[0]) and "." in row[-2] for row in rows[1:])


def with_checksum(page: str) -> str:
    """Puts a page's checksum in its head. Pages travel, as in git, to machines that have no receipt for them."""
    checksum = hashlib.sha256(page.encode()).hexdigest()
    return page.replace("</title>", f'</title><meta name="checksum" content="{checksum}">', 1)


def _is_page(path: Path, title: str) -> bool:
    text = _text(path).replace("\r\n", "\n")  # as git may convert them
    return f"<title>{title}" in text[:1000] and with_checksum(_CHECKSUM.sub("", text, count=1)) == text


def _is_report_page(path: Path) -> bool:
    text = _text(path).strip()
    if _CHECKSUM.search(text):
        return _is_page(path, "MADE results")
    # Version 0.1.0 wrote no checksum.
    return text.startswith("<!doctype html>") and "<title>MADE results" in text[:1000] and text.endswith("</html>")


def _is_coded_workbook(path: Path) -> bool:
    """A program that saves a workbook stamps it with the time and with its own version."""
    names = ("docProps/core.xml", "docProps/app.xml")
    try:
        with zipfile.ZipFile(path) as archive:
            core, app = (archive.open(name).read(MIB).decode(errors="replace") for name in names)
    except (zipfile.BadZipFile, KeyError, RuntimeError):
        return False
    times = re.findall(r"<dcterms:(?:created|modified)[^>]*>([^<]*)", core)
    sheets = re.findall(r"<vt:lpstr>([^<]*)", app.partition("<TitlesOfParts>")[2])[:3]
    is_first_save = len(times) == 2 and times[0] == times[1] and "<AppVersion>12.0000<" in app
    return is_first_save and sheets == ["Reports", "Review queue", "About"]


def _is_about(path: Path) -> bool:
    return bool(re.fullmatch(r"\*\*Reports\.\*\* .*\n(\n\*\*[\w ]+\.\*\* .*\n)*\n\*\*Made\.\*\* .*\n", _text(path)))


RESULT = OutputKind("result", _is_result)
LABEL_TABLE = OutputKind("table of labels", _is_label_table)
REPORT_TABLE = OutputKind("table of reports")
PAGE = OutputKind("report page", _is_report_page)
LEADERBOARD_PAGE = OutputKind("leaderboard page", lambda path: _is_page(path, "MADE leaderboard"))
EVIDENCE_PAGE = OutputKind("page of evidence", lambda path: _is_page(path, "MADE evidence"))
MISCODE_TABLE = OutputKind("table of likely miscodes")
CODED_SHEET = OutputKind("coded sheet", _is_coded_workbook)
ABOUT = OutputKind("note on a coded sheet", _is_about)
