"""Every reply, stored as it arrives under a hash of what was asked, so that none is lost or paid for twice."""

import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path

import msgspec

from made_dataset.errors import InputError
from made_dataset.files import require_version

from .answers import Reply

FORMAT_VERSION = 1


class AnswerStore:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock, self._db = threading.Lock(), sqlite3.connect(path, timeout=60, check_same_thread=False)
        try:
            [(version,)] = self._db.execute("PRAGMA user_version")
            require_version(version, FORMAT_VERSION, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("CREATE TABLE IF NOT EXISTS replies (request TEXT, reply TEXT)")
            self._db.execute("CREATE INDEX IF NOT EXISTS by_request ON replies (request)")
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} is not a file of stored answers ({error}). Restore it, or move it away."
            ) from None

    def get(self, request: str) -> list[Reply]:
        with self._lock:
            rows = self._db.execute("SELECT reply FROM replies WHERE request = ? ORDER BY rowid", [request]).fetchall()
        return [msgspec.json.decode(reply, type=Reply) for (reply,) in rows]

    def count(self, request: str) -> int:
        with self._lock:
            return self._db.execute("SELECT count(*) FROM replies WHERE request = ?", [request]).fetchone()[0]

    def add(self, request: str, replies: Sequence[Reply]) -> None:
        rows = [(request, msgspec.json.encode(reply).decode()) for reply in replies]
        with self._lock, self._db:
            self._db.executemany("INSERT INTO replies VALUES (?, ?)", rows)

    def close(self) -> None:
        self._db.close()
