import csv
import io
import os
import shutil
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from made_dataset import InputError, Report
from made_dataset.reviews.decision import Decision, device_text
from made_dataset.reviews.log import open_log, read_decisions
from tests.helpers import DATA, python

STORED = DATA / "stored" / "decisions-v1" / "decisions.csv"
# What the stored log holds. It is synthetic, and is never regenerated.
DECISIONS = [
    Decision(
        report_id="000101",
        date=date(2025, 3, 4),
        text='No leak found; the "screen" is cracked,\nat 5 °C.',
        device="Pump X",
        event_type="Malfunction",
        suggested_codes=("A050401", "E2403"),
        decided_codes=("A0404", "E2403"),
        reviewer="QA 1",
        comment="=no leak",
        decided_at=datetime(2025, 7, 1, 9, 30, tzinfo=UTC),
        status="audited",
        model="baseline",
        source="coded.xlsx, row 2",
    ),
    Decision(text="- door latch broke", decided_codes=("A0401",), decided_at=datetime(2025, 7, 2, tzinfo=UTC)),
]
AWKWARD = ["=1+1", "+49 30 1234", "@SUM(A1)", "-3", "007", "1E5", "12345678901234567890", "1-2", "TRUE", "Dec-24"]
AWKWARD += ["MARCH1", "'quoted'", "''", " indented", "\ttab", "50%", "$5", "#N/A", "a;b\tc", "Größe 中文"]


def logged(path, decisions):
    with open_log(path) as log:
        log.append(decisions)
    return path


def whole(decisions):
    return [vars(decision) | {"links": None} for decision in decisions]


def awkward_decisions():
    return [replace(DECISIONS[0], report_id=text, text=text, comment=text) for text in AWKWARD]


def saved_again(path, encoding, separator, change=lambda row: row):
    rows = list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(map(change, rows))
    path.write_bytes(text.getvalue().rstrip().encode(encoding))


def test_the_stored_log_is_read_and_appended_to(tmp_path):
    assert whole(read_decisions(STORED)) == whole(DECISIONS)
    path = logged(shutil.copyfile(STORED, tmp_path / "log.csv"), DECISIONS[:1])
    assert path.read_bytes().startswith(STORED.read_bytes())
    assert read_decisions(path) == [*DECISIONS, DECISIONS[0]]


def test_text_comes_back_unchanged_and_is_no_formula(tmp_path):
    path = logged(tmp_path / "log.csv", awkward_decisions())
    assert whole(read_decisions(path)) == whole(awkward_decisions())
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@\t\r"))]


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_it_survives_libreoffice(tmp_path):
    decisions = [*DECISIONS, *awkward_decisions()]
    logged(tmp_path / "log.csv", decisions)
    # It detects special numbers and evaluates formulas, as Excel does.
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--infilter=CSV:44,34,76,1,,1033,false,true,false,false,false,0,true"]
    command += ["--convert-to", "csv:Text - txt - csv (StarCalc):59,34,76", "--outdir", "saved", "log.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    path = logged(tmp_path / "saved" / "log.csv", DECISIONS)
    assert b"report_id;date" in path.read_bytes().replace(b'"', b"")
    assert whole(read_decisions(path)) == whole([*decisions, *DECISIONS])


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8", ",")])
def test_rows_are_appended_as_the_file_was_last_saved(tmp_path, encoding, separator):
    path = logged(tmp_path / "log.csv", DECISIONS)
    saved_again(path, encoding, separator, lambda row: ["my note", *reversed(row)])
    before = path.read_bytes()
    logged(path, DECISIONS)
    assert path.read_bytes().startswith(before)
    assert whole(read_decisions(path)) == whole(DECISIONS * 2)


def test_text_that_the_files_encoding_lacks_is_refused(tmp_path):
    path = logged(tmp_path / "log.csv", DECISIONS)
    saved_again(path, "cp1252", ";")
    with pytest.raises(InputError, match="Save it as CSV UTF-8"):
        logged(path, [replace(DECISIONS[0], text="中文")])
    assert read_decisions(path) == DECISIONS


def test_a_named_encoding_reads_the_log_and_writes_its_new_rows(tmp_path):
    czech = replace(DECISIONS[0], text="Pumpa přestala", reviewer="Dvořák")
    path = logged(tmp_path / "log.csv", [czech])
    saved_again(path, "cp1250", ";")
    with open_log(path, "cp1250") as log:
        assert log.decisions == [czech]
        log.append([czech])
    assert path.read_text(encoding="cp1250").count("Dvořák") == 2


@pytest.mark.skipif(os.name != "posix", reason="needs modes and limits")
def test_a_private_log_is_never_copied_and_stays_whole_on_a_full_disk(tmp_path):
    path = logged(tmp_path / "log.csv", DECISIONS)
    path.chmod(0o600)
    before = path.read_bytes()
    (tmp_path / ".log.csv.123.tmp").write_bytes(before)  # as a killed run once left it
    script = f"""
import resource
from made_dataset.reviews.log import open_log
with open_log("log.csv") as log:
    resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) + 50}, resource.RLIM_INFINITY))
    log.append(log.decisions)
"""
    assert "File too large" in python("-B", "-c", script, cwd=tmp_path, status=1).stderr
    assert path.read_bytes() == before
    inode = path.stat().st_ino
    logged(path, DECISIONS)
    assert (path.stat().st_ino, path.stat().st_mode & 0o777) == (inode, 0o600)
    assert {file.name for file in tmp_path.iterdir() if file.stat().st_size} == {"log.csv"}


def appended_as(user, group, path, decision):
    """Returns whether another user, with a private umask, could append."""
    if not (child := os.fork()):
        status = 1
        try:
            os.setgroups([group])
            os.setgid(user)
            os.setuid(user)
            os.umask(0o077)
            logged(path, [decision])
            status = 0
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs to act as other users")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("folder_mode", [0o2770, 0o770, 0o1777])
def test_two_colleagues_share_a_log(folder_mode):
    first, second, stranger, team = 61001, 61002, 61003, 61000
    with TemporaryDirectory() as folder:
        os.chown(folder, 0, team)
        Path(folder).chmod(folder_mode)
        # The others may not be allowed to read Python's own files, so all that is needed is imported first.
        logged(logged(Path(folder, "first.csv"), DECISIONS), DECISIONS)
        path = Path(folder, "log.csv")
        assert appended_as(first, team, path, DECISIONS[0])
        os.chown(path, first, team)
        path.chmod(0o660)
        assert appended_as(second, team, path, DECISIONS[1])
        assert appended_as(first, team, path, DECISIONS[0])
        assert not appended_as(stranger, stranger, path, DECISIONS[1])
        assert read_decisions(path) == [*DECISIONS, DECISIONS[0]]
        assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (first, team, 0o660)


def test_another_file_is_left_as_it_is(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("id,text\n1,leak\n")
    with pytest.raises(InputError, match="not a log of decisions"):
        logged(path, DECISIONS)
    assert path.read_text() == "id,text\n1,leak\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"","1"\r\n', b'"","3"\r\n', "row 3 was written by a newer MADE"),
        (b'"","1"\r\n', b'"","2"\r\n', "row 3 is cut off or damaged: 'source'"),
        (b',"","","1"\r\n', b"", "row 3 is cut off or damaged"),
        (b"audited", b"done", "row 2: 'status' is 'done'"),
        (b"2025-07-01T09:30:00Z", b"July", "row 2: 'decided_at'"),
        (b"reviewer,", b"who,", "no columns named 'reviewer'"),
    ],
)
def test_a_damaged_log_names_the_place(tmp_path, old, new, message):
    path = tmp_path / "log.csv"
    path.write_bytes(STORED.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        logged(path, DECISIONS)


def test_writers_at_once_lose_and_double_nothing(tmp_path):
    def add(number):
        decision = replace(DECISIONS[0], report_id=f"C-{number % 8}")
        with open_log(tmp_path / "log.csv") as log:
            log.append([] if decision in log.decisions else [decision])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(16)))
    assert sorted(found.report_id for found in read_decisions(tmp_path / "log.csv")) == [f"C-{n}" for n in range(8)]


@pytest.mark.parametrize(
    "device",
    [
        {},
        {"brand_name": "Pump X"},
        {"brand_name": "Pump (large); lot 7"},
        {"generic_name": "PUMP", "brand_name": "X", "manufacturer": "Maker", "operator": "nurse"},
    ],
)
def test_a_model_sees_the_logged_report_as_it_saw_the_first(device):
    report = Report(7, event_type="Injury", description_blocks=["It  Broke."], **device)
    decision = Decision(text="It Broke.", device=device_text(report), event_type="IN", decided_codes=("A0401",))
    assert decision.report().text() == report.text()
