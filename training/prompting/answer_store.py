"""Every reply, stored as it arrives under a hash of what was asked, so that none is lost or paid for twice."""

import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from made_core.errors import InputError
from made_core.stored import require_version

from .backend import Reply

ANSWERS = ".answers.sqlite"  # in a run's folder. The run does not list it, so that --overwrite spares it
FORMAT_VERSION = 3  # before it, a reply had no count of its reasoning, and a sampled one no tokens

_SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (request TEXT, reply TEXT);
CREATE INDEX IF NOT EXISTS by_request ON replies (request);
CREATE TABLE IF NOT EXISTS weights (model TEXT, fingerprint TEXT, suffix TEXT, PRIMARY KEY (model, fingerprint));
CREATE TABLE IF NOT EXISTS served_models (asked TEXT PRIMARY KEY, answered TEXT);
"""
# A store without a table of refusals has those that were paid for among its replies.
_ADD_REFUSALS = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS refusals (request TEXT PRIMARY KEY, cause TEXT);
INSERT OR IGNORE INTO refusals
    SELECT request, 'The model or a content filter refused this input.' FROM replies WHERE {refused};
UPDATE replies SET request = request || ':refused' WHERE {refused};
COMMIT;
""".format(refused="""instr(reply, '"refused":true')""")


class AnswerStore:
    """An SQLite file of replies and refusals by request key, which threads and processes may share."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        try:
            [(version,)] = self._db.execute("PRAGMA user_version")
            require_version(version, FORMAT_VERSION, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.executescript(_SCHEMA)
            if not self._execute("SELECT 1 FROM sqlite_master WHERE name = 'refusals'"):
                self._db.executescript(_ADD_REFUSALS)
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} is not a file of stored answers ({error}). Restore it, or move it away."
            ) from None

    def _execute(self, statement: str, *values: str) -> list[tuple[Any, ...]]:
        with self._lock, self._db:
            return self._db.execute(statement, values).fetchall()

    def get(self, request: str) -> list[Reply]:
        """The replies stored under this key, oldest first."""
        rows = self._execute("SELECT reply FROM replies WHERE request = ? ORDER BY rowid", request)
        return [msgspec.json.decode(reply, type=Reply) for (reply,) in rows]

    def count(self, request: str) -> int:
        """The number of replies stored under this key."""
        return self._execute("SELECT count(*) FROM replies WHERE request = ?", request)[0][0]

    def add(self, request: str, replies: Sequence[Reply]) -> None:
        """Stores `replies` under this key, after those that are there."""
        rows = [(request, msgspec.json.encode(reply).decode()) for reply in replies]
        with self._lock, self._db:
            self._db.executemany("INSERT INTO replies VALUES (?, ?)", rows)

    def refusal(self, request: str) -> str | None:
        """Why this request was refused, or None if it never was."""
        rows = self._execute("SELECT cause FROM refusals WHERE request = ?", request)
        return rows[0][0] if rows else None

    def add_refusal(self, request: str, cause: str) -> None:
        """Remembers that this request was refused, and why."""
        self._execute("INSERT OR REPLACE INTO refusals VALUES (?, ?)", request, cause)

    def forget_refusal(self, request: str) -> None:
        """Lets this request be sent again."""
        self._execute("DELETE FROM refusals WHERE request = ?", request)

    def key_suffixes(self, model: str) -> dict[str, str]:
        """For each fingerprint that this local model has had, what the keys of its replies end in."""
        return dict(self._execute("SELECT fingerprint, suffix FROM weights WHERE model = ?", model))

    def add_key_suffix(self, model: str, fingerprint: str, suffix: str) -> None:
        """Adds an entry to `key_suffixes(model)`."""
        self._execute("INSERT OR IGNORE INTO weights VALUES (?, ?, ?)", model, fingerprint, suffix)

    def served_model(self, asked: str, answered: str) -> str:
        """The model whose replies are stored under the name `asked`. If there is none yet, it becomes `answered`."""
        self._execute("INSERT OR IGNORE INTO served_models VALUES (?, ?)", asked, answered)
        return self._execute("SELECT answered FROM served_models WHERE asked = ?", asked)[0][0]

    def close(self) -> None:
        self._db.close()
