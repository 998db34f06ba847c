"""The store of a single controller: one SQLite file, and the means to notice damage to it.

SQLite takes an empty file for a new database, drops a damaged write-ahead log without a word, and
does not check the contents of rows. So two things are kept besides the rows:

- A checksum of each row, in a second table.
- The number of commits, both in the database and in a small file beside it. That file is written
  after each commit, so a crash can leave it behind the database, but only damage puts it ahead.

Without the count's file, as in a state that 0.1.0 wrote, the rows are taken as they are.
"""

import logging
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from aidc.status import ControllerError, Reason
from aidc_controller.store import UNREADABLE, DamagedStoreError

log = logging.getLogger(__name__)

FILE_NAME = "state.sqlite"
COUNT_FILE_NAME = "commit-count"

# The exclusive lock is held until the process ends, which keeps a second controller out.
_LOCK = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    BEGIN EXCLUSIVE;
    COMMIT;
"""
_STATE_TABLE = "CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value BLOB NOT NULL)"
_CHECKSUM_TABLE = "CREATE TABLE checksums (key TEXT PRIMARY KEY, crc INTEGER) WITHOUT ROWID"
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class SqliteStore:
    """With `discard_damaged`, a damaged database is renamed, and an empty one takes its place."""

    def __init__(self, directory: Path, *, discard_damaged: bool = False) -> None:
        self._path = directory / FILE_NAME
        self._log_path = directory / f"{FILE_NAME}-wal"
        self._commits, self._has_checksums = 0, False
        with self._failures("open"), ExitStack() as undo:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._count = undo.enter_context(closing(_CountFile(directory / COUNT_FILE_NAME)))
            if not discard_damaged:
                self._open()
            elif not self._opens_whole():
                self._start_afresh()
            undo.pop_all()

    def load(self) -> dict[str, bytes]:
        with self._failures("read"):
            rows = self._rows()
            if not self._has_checksums:
                return rows
            checksums = dict(self._database.execute("SELECT CAST(key AS TEXT), crc FROM checksums"))
        sound = {key: row for key, row in rows.items() if checksums.get(key) == zlib.crc32(row)}
        return dict.fromkeys([*rows, *checksums], UNREADABLE) | sound

    def commit(self, writes: Mapping[str, bytes | None]) -> None:
        with self._failures("write"), self._database as transaction:
            transaction.execute("BEGIN")
            if not self._has_checksums:
                self._add_checksums()
            for key, value in writes.items():
                if value is None:
                    transaction.execute("DELETE FROM state WHERE key = ?", (key,))
                    transaction.execute("DELETE FROM checksums WHERE key = ?", (key,))
                else:
                    transaction.execute("REPLACE INTO state VALUES (?, ?)", (key, value))
                    self._put_checksum(key, value)
            transaction.execute(f"PRAGMA user_version = {self._commits + 1}")
        self._commits, self._has_checksums = self._commits + 1, True
        try:
            self._count.write(self._commits)
        except OSError as error:  # The commit stands, so it must not be reported as refused.
            log.warning("cannot write %s: %s", self._count.path, error.strerror)

    def close(self) -> None:
        self._database.close()
        self._count.close()

    def _open(self) -> None:
        """Nothing is written to a database until it has passed every check."""
        counted = self._count.read()
        exists = self._path.exists()
        if not exists or not self._path.stat().st_size:
            if counted or (counted is None and (exists or self._log_path.exists())):
                raise self._damaged("is empty" if exists else "is missing")
            self._count.write(counted := 0)
        with self._failures("open"), ExitStack() as undo:
            undo.enter_context(closing(self._connect()))
            self._check(counted)
            self._database.execute(_STATE_TABLE)
            undo.pop_all()

    def _opens_whole(self) -> bool:
        with suppress(DamagedStoreError), ExitStack() as undo:
            self._open()
            undo.enter_context(closing(self._database))
            if UNREADABLE not in self.load().values():
                undo.pop_all()
                return True
        return False

    def _connect(self) -> sqlite3.Connection:
        self._path.touch(mode=0o600)  # It holds the agents' key.
        self._database = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
        self._database.text_factory = lambda text: text.decode(errors="replace")
        return self._database

    def _check(self, counted: int | None) -> None:
        query = self._database.executescript(_LOCK).execute
        if (verdict := query("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise self._damaged(f"fails SQLite's check ({verdict.splitlines()[-1]})")
        self._commits = query("PRAGMA user_version").fetchone()[0]
        tables = {name for (name,) in query("SELECT name FROM sqlite_master")}
        lost_log = f"its log, {self._log_path.name}, may be lost or damaged"
        if "state" not in tables and counted != 0:
            raise self._damaged(f"holds no state: {lost_log}")
        if counted and self._commits < counted:
            raise DamagedStoreError(
                f"{self._path} holds {self._commits:,} of {counted:,} commits: {lost_log}",
                f"delete {self._count.path} to start with what is left",
            )
        if counted is None and self._commits:
            message = "%s is missing or unreadable, so %s cannot be checked for lost changes"
            log.warning(message, self._count.path, self._path)
        self._has_checksums = counted is not None and "checksums" in tables

    def _start_afresh(self) -> None:
        """The count stays, so the store is damaged until something has been committed to it."""
        self._commits, self._has_checksums = self._count.read() or 1, False
        self._count.write(self._commits)
        for path in (self._log_path, self._path):
            with suppress(FileNotFoundError):
                path.replace(f"{path}.damaged")
        self._connect().executescript(_LOCK).execute(_STATE_TABLE)

    def _rows(self) -> dict[str, bytes]:
        query = "SELECT CAST(key AS TEXT), CAST(value AS BLOB) FROM state WHERE key NOT NULL"
        return {key: value or b"" for key, value in self._database.execute(query)}

    def _add_checksums(self) -> None:
        """This waits for the first commit, so that a full disk does not prevent a start."""
        self._database.execute("DROP TABLE IF EXISTS checksums")
        self._database.execute(_CHECKSUM_TABLE)
        for key, value in self._rows().items():
            self._put_checksum(key, value)

    def _put_checksum(self, key: str, value: bytes) -> None:
        self._database.execute("REPLACE INTO checksums VALUES (?, ?)", (key, zlib.crc32(value)))

    def _damaged(self, how: str) -> DamagedStoreError:
        remedy = f"move {self._path.parent} away to start with no jobs"
        return DamagedStoreError(f"{self._path} {how}", remedy)

    @contextmanager
    def _failures(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            # SQLite quotes a garbled schema in its message, which Python then cannot decode.
            if code in _DAMAGE_CODES or isinstance(error, UnicodeDecodeError):
                raise self._damaged(f"cannot be read ({error})") from None
            cause = "another controller is using it" if code == sqlite3.SQLITE_BUSY else error
            message = f"cannot {verb} {self._path}: {cause}"
            raise ControllerError(Reason.STORE_FAILED, message) from None


class _CountFile:
    """A number that is overwritten in place, which needs no more room on a full disk.

    Only its first write is synced: a count that a loss of power leaves too low does no harm.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def read(self) -> int | None:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            if found := re.fullmatch(rb"(\d{10})\n", file.read(11)):
                return int(found[1])
        return None

    def write(self, count: int) -> None:
        is_first = self._descriptor is None
        if self._descriptor is None:
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
        os.pwrite(self._descriptor, b"%010d\n" % count, 0)
        if is_first:
            os.fsync(self._descriptor)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
