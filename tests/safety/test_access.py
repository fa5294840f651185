"""Files keep their mode and group, copies are copies, and colleagues can share what they may both write."""

import os
import stat
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock

from made_core.files import cache_folder, copy_file, one_writer, replacing, write_text
from made_core.outputs import OutputKind
from made_dataset import InputError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes or groups")
as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can play other users")
ANN, BEN, TEAM = 61001, 61002, 61000


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@contextmanager
def acting_as(user, groups=(TEAM,)):
    before = os.getgroups()
    os.setgroups(groups)
    os.setresgid(user, user, 0)
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(before)


@pytest.fixture
def shared():
    """A folder that the team may write to. Only root can enter pytest's own."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        with one_writer(folder / ".first.lock", folder, keep_lock_file=False):  # imports what the others cannot reach
            os.chown(folder, ANN, TEAM)
            folder.chmod(0o770)
        yield folder


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, mode):
    path = tmp_path / "sheet.csv"
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (1, 1))
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert mode_of(temporary) == 0o600
    assert (path.read_text(), mode_of(path)) == ("new", mode)
    assert path.stat().st_mtime > 1


@as_root
@pytest.mark.parametrize(("user", "groups", "expected"), [(BEN, [TEAM], (TEAM, 0o660)), (ANN, [], (ANN, 0o600))])
def test_a_replaced_file_keeps_its_group_or_else_no_group_gains_rights(shared, user, groups, expected):
    path = shared / "log.csv"
    path.write_text("old")
    os.chown(path, ANN, TEAM)
    path.chmod(0o660)
    with acting_as(user, groups):
        write_text(path, "new")
    assert (path.stat().st_gid, mode_of(path)) == expected


@as_root
def test_a_colleague_can_take_a_lock_but_not_while_it_is_held(shared):
    lock = shared / ".log.csv.lock"
    with acting_as(ANN):
        held = FileLock(lock, mode=0o644).acquire()  # as version 0.1.0 made it
    with held, acting_as(BEN), pytest.raises(InputError, match="Another process"), one_writer(lock, shared, wait=0.1):
        pass
    for user in (BEN, ANN):
        with acting_as(user), one_writer(lock, shared / "log.csv"):
            assert (lock.stat().st_uid, mode_of(lock)) == (BEN, 0o666)


def test_the_next_writer_deletes_what_a_killed_one_left(tmp_path):
    for name in (".log.csv.123.tmp", ".other.csv.123.tmp", ".log.csv.mine.tmp"):
        (tmp_path / name).touch()
    with one_writer(tmp_path / ".lock", tmp_path / "log.csv"):
        assert sorted(path.name for path in tmp_path.glob(".*.tmp")) == [".log.csv.mine.tmp", ".other.csv.123.tmp"]


def test_a_copy_is_no_link_and_no_more_readable(tmp_path):
    source = tmp_path / "weights"
    source.write_text("original")
    source.chmod(0o600)
    copy_file(source, tmp_path / "new" / "weights")
    (tmp_path / "new" / "weights").write_text("edited")
    assert source.read_text() == "original"
    assert mode_of(tmp_path / "new" / "weights") == 0o600


def test_derived_runs_and_previews_share_no_file_with_their_source(made, new):
    assert made("publish", "me/model", "--run", "calibrated", "--dry-run", "--out", "preview").status == 0
    assert made("publish", "me/made", "--dry-run", "--out", "data-preview").status == 0
    assert made("calibrate", "linear", "--out", "again").status == 0
    assert [path for path in Path().rglob("*") if path.is_file() and path.stat().st_nlink > 1] == []


@pytest.mark.parametrize("content", ["", "{", '{"format_version": 1}'])
def test_a_damaged_receipt_counts_as_none(tmp_path, monkeypatch, content):
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))
    kind = OutputKind("note", lambda path: path.read_text() == "first")
    kind.write_text(tmp_path / "note", "first")
    [receipt] = (cache_folder() / "receipts").iterdir()
    receipt.write_text(content)
    kind.write_text(tmp_path / "note", "second")
    assert (tmp_path / "note").read_text() == "second"
