"""A workspace's SQLite database, its lock, and the proof that a process is alive."""

import contextlib
import functools
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from tui_agent.errors import TuiAgentError
from tui_agent.history.store import projects
from tui_agent.history.store.projects import PATIENCE_SECONDS, private_lock
from tui_agent.text.versions import FileState, Kind
from tui_agent.workspace.paths import Workspace

# Entry N takes a store from format version N to N + 1.
_MIGRATIONS = ("format_1.sql", "format_2.sql")
FORMAT_VERSION = len(_MIGRATIONS)

Row = tuple[Any, ...]


class StoreError(TuiAgentError):
    """The history could not be read or written."""


def state_columns(state: FileState) -> Row:
    details: bool | str = state.hard_linked
    if state.modified_ns is not None or state.attributes is not None:
        modified = "" if state.modified_ns is None else state.modified_ns
        attributes = "-" if state.attributes is None else state.attributes.hex()
        details = f"{state.hard_linked:d}:{modified}:{attributes}"  # to SQL, its leading number
    return state.kind.value, state.hash, state.mode, details


@functools.lru_cache(4096)  # one effect's after is the next one's before
def state_from(columns: Row) -> FileState:
    kind, content_hash, mode, details = columns
    if not isinstance(details, str):
        return FileState(Kind(kind), content_hash, mode, bool(details))
    linked, modified, attributes = details.split(":")
    return FileState(
        *(Kind(kind), content_hash, mode, linked == "1"),
        modified_ns=int(modified) if modified else None,
        attributes=None if attributes == "-" else bytes.fromhex(attributes),
    )


class Store:
    """Safe to share between threads. Take `lock` before `write`, never inside it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._connection_lock = threading.RLock()
        self._thread_lock = threading.RLock()
        self._durable: bool | None = None  # of the write in progress
        self._owner: tuple[str, filelock.BaseFileLock] | None = None
        self.path = workspace.data_folder  # for a failure to name, until the store is found
        with self._explained():
            self.folder = projects.folder_for(workspace)
            self.path = self.folder / projects.DATABASE
            self.approvals_file = self.folder / projects.APPROVALS
            self._process_lock = private_lock(self.folder / "lock")
            (self.folder / "owners").mkdir(mode=0o700, exist_ok=True)
            if not self.path.exists():  # closing any descriptor would drop SQLite's locks
                self.path.touch(mode=0o600)
            self._db = sqlite3.connect(
                self.path, timeout=PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def _prepare(self) -> None:
        if self._version() < FORMAT_VERSION:
            self._migrate()
        if self.folder.stat().st_mode & 0o077:  # as after a restore from a backup
            self.folder.chmod(0o700)
        self._db.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;"
            "PRAGMA journal_size_limit = 16000000"
        )

    def _version(self) -> int:
        version: int = self.value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The history in {self.path} has format {version}, from a newer tui-agent. "
                f"This one reads up to {FORMAT_VERSION}: upgrade it. Nothing was changed."
            )
        return version

    def _migrate(self) -> None:
        with self.lock():
            self._db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            due = _MIGRATIONS[self._version() :]
            script = "".join(Path(__file__).with_name(name).read_text() for name in due)
            self._db.executescript(
                f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            )

    def close(self) -> None:
        with self._connection_lock:
            self._db.close()
            if self._owner:
                self._owner[1].release()
                self._owner = None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StoreError:
        cause = str(error)
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            cause = f"it is damaged ({error}). Move the file away to start a new history"
        elif code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            cause = f"{error}. Check that its disk has free space"
        return StoreError(f"Cannot use the history in {self.path}: {cause}.")

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        with self._connection_lock:
            try:
                return self._db.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def insert(self, table: str, **columns: object) -> int:
        slots = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({slots})"
        with self._connection_lock:
            self.rows(sql, *columns.values())
            return int(self.value("SELECT last_insert_rowid()"))

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        with self._connection_lock, self._explained():
            self._db.executemany(sql, rows)

    def script(self, sql: str) -> None:
        with self._connection_lock, self._explained():
            self._db.executescript(sql)

    @contextlib.contextmanager
    def write(self, *, durable: bool = False) -> Iterator[None]:
        """All or nothing. Any commit survives a kill; a durable one survives a power cut too.

        One inside another is part of it. SQLite cannot make a write durable once it has begun.
        """
        with self._connection_lock:
            if self._db.in_transaction:
                if self._durable is None or (durable and not self._durable):
                    raise RuntimeError("This write needs more than the one that it is inside.")
                yield
                return
            self.rows(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self.rows("BEGIN IMMEDIATE")
            self._durable = durable
            try:
                yield
                self.rows("COMMIT")
            finally:
                self._durable = None
                if self._db.in_transaction:
                    self.rows("ROLLBACK")

    @contextlib.contextmanager
    def read(self) -> Iterator[None]:
        """Several queries that see the same state, whatever other processes write meanwhile."""
        with self._connection_lock:
            if self._db.in_transaction:
                yield
                return
            self.rows("BEGIN")
            try:
                yield
            finally:
                if self._db.in_transaction:
                    self.rows("COMMIT")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """The workspace's lock, across threads and processes."""
        with self._thread_lock:
            if self._process_lock.is_locked:  # by this thread, then; to take it again is slow
                yield
                return
            with self._explained():
                self._process_lock.acquire(PATIENCE_SECONDS, poll_interval=0.001)
            try:
                yield
            finally:
                self._process_lock.release()

    @property
    def owner(self) -> str:
        """A name that `is_alive` accepts until this store is closed or its process dies."""
        with self._connection_lock, self._explained():
            if self._owner is None:
                name = os.urandom(8).hex()
                held = private_lock(self.folder / "owners" / name)
                held.acquire()
                self._owner = name, held
            return self._owner[0]

    def is_alive(self, owner: str | None) -> bool:
        if owner is None:
            return False
        is_ours = self._owner is not None and self._owner[0] == owner
        return is_ours or projects.is_held(self.folder / "owners" / owner)

    @property
    def in_doubt(self) -> str | None:
        """Why to ask before a take-back, until the user has answered with `confirm_project`."""
        if not projects.is_in_doubt(self.folder):
            return None
        return (
            f"{self.workspace.root} has been replaced since its history began, as by a copy or a "
            "new clone, so that history may be another project's."
        )

    def faults(self) -> list[str]:
        return [str(each) for (each,) in self.rows("PRAGMA integrity_check") if each != "ok"]

    def confirm_project(self) -> None:
        with self._explained():
            projects.confirm(self.folder)
