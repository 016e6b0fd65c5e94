"""Connection pool for one SQLite file that several threads and processes share."""

import queue
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from turnscope.storage.errors import StoreError
from turnscope.storage.migrations import MIGRATIONS, apply_migrations

_CONNECTION_PRAGMAS = """PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000;"""
_SELECT_LOCK_IDS_SQL = """SELECT process_lock_id FROM runs WHERE process_lock_id IS NOT NULL
    UNION SELECT process_lock_id FROM jobs WHERE process_lock_id IS NOT NULL"""
_MARK_INTERRUPTED_SQL = "UPDATE {table} SET status = 'interrupted', process_lock_id = NULL WHERE process_lock_id = ?"


class Database:
    def __init__(self, data_directory: Path) -> None:
        self.path = data_directory / "turnscope.db"
        # LIFO, because a write through one connection invalidates the page cache of every other connection.
        self._idle_connections: queue.LifoQueue[sqlite3.Connection] = queue.LifoQueue()
        self._write_lock = threading.Lock()
        self._lock_directory = data_directory / "locks"
        # Active rows store their process's lock ID. The OS releases the lock when the process exits or crashes.
        self.process_lock_id = secrets.token_hex(8)
        self._process_lock = FileLock(self._lock_directory / self.process_lock_id, thread_local=False)
        try:
            self._initialize_database()
        except OSError as error:
            raise StoreError(
                f"The data directory {data_directory} cannot be written to: {error.strerror}. "
                "Check the disk's free space and the directory's permissions, then try again."
            ) from None

    def _initialize_database(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_directory.mkdir(exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            self._process_lock.acquire()
            self.path.touch(mode=0o600)
            with self.connect() as connection:
                is_up_to_date = connection.execute("PRAGMA user_version").fetchone()[0] == len(MIGRATIONS)
                if not is_up_to_date:
                    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                    connection.execute("PRAGMA journal_mode = WAL")
            if not is_up_to_date:
                with self.write_transaction() as connection:
                    apply_migrations(connection)
            for lock_file in self._lock_directory.iterdir():
                if not self._is_process_alive(lock_file.name):
                    lock_file.unlink(missing_ok=True)

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """Borrow an autocommit connection from the pool. SQLite I/O errors are raised as StoreError."""
        connection = None
        try:
            try:
                connection = self._idle_connections.get_nowait()
            except queue.Empty:
                connection = self._create_connection()
            yield connection
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError):
                raise
            raise StoreError(
                f"The database {self.path} failed: {error}. Check the disk's free space, then try again."
            ) from None
        finally:
            if connection:
                self._idle_connections.put(connection)

    @contextmanager
    def write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Borrow a connection inside a write transaction, which commits unless the block raises."""
        with self._write_lock, self.connect() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def mark_interrupted_runs(self) -> None:
        """Mark the active runs and jobs of every dead process as interrupted."""
        with self.connect() as connection:
            process_lock_ids = connection.execute(_SELECT_LOCK_IDS_SQL).fetchall()
        for (process_lock_id,) in process_lock_ids:
            if not self._is_process_alive(process_lock_id):
                with self.write_transaction() as connection:
                    for table in ("runs", "jobs"):
                        connection.execute(_MARK_INTERRUPTED_SQL.format(table=table), [process_lock_id])

    def compact(self) -> None:
        """Release free pages, and truncate the write-ahead log, which still contains deleted data."""
        with self._write_lock, self.connect() as connection:
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def get_size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.path.parent.glob(f"{self.path.name}*"))

    def close(self) -> None:
        while not self._idle_connections.empty():
            self._idle_connections.get().close()
        self._process_lock.release()

    def _is_process_alive(self, process_lock_id: str) -> bool:
        if process_lock_id == self.process_lock_id:
            return True
        try:
            with FileLock(self._lock_directory / process_lock_id, blocking=False):
                return False
        except Timeout:
            return True

    def _create_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.executescript(_CONNECTION_PRAGMAS)
        return connection
