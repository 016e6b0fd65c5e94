"""Content-addressed storage: each message is stored once, and each message list is a linked list of hashes.

A turn therefore takes constant space whatever the conversation's length, and branches share their common prefix.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from turnscope.errors import UserError
from turnscope.storage.database import Database

MESSAGES_DELETED_ERROR = "These messages have been deleted."


def _compute_hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def put_blob(connection: sqlite3.Connection, body: bytes) -> bytes:
    """Store `body` if it is new, and return its hash."""
    connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest := _compute_hash(body), body))
    return digest


def get_blob(connection: sqlite3.Connection, digest: bytes) -> bytes:
    return bytes(connection.execute("SELECT body FROM blobs WHERE hash = ?", [digest]).fetchone()[0])


def put_link(connection: sqlite3.Connection, parent_hash: bytes | None, item: bytes, length: int) -> bytes:
    """Store the list formed by appending `item` to the list `parent_hash`, and return its hash."""
    link_hash = _compute_link_hash(parent_hash, item)
    connection.execute(
        "INSERT OR IGNORE INTO list_links VALUES (?, ?, ?, ?)",
        (link_hash, parent_hash, put_blob(connection, item), length),
    )
    return link_hash


def get_link(connection: sqlite3.Connection, link_hash: bytes) -> tuple[bytes | None, bytes]:
    """Return the hash of the parent list and the last item of the list `link_hash`."""
    query = "SELECT parent, body FROM list_links JOIN blobs ON blobs.hash = item WHERE list_links.hash = ?"
    if not (row := connection.execute(query, [link_hash]).fetchone()):
        raise UserError(MESSAGES_DELETED_ERROR)
    return row["parent"], row["body"]


def _compute_link_hash(parent_hash: bytes | None, item: bytes) -> bytes:
    return _compute_hash((parent_hash or b"") + _compute_hash(item))


def put_list[T](connection: sqlite3.Connection, items: Sequence[T], encode: Callable[[T], bytes]) -> bytes | None:
    """Store a list and return its head hash. Only the links that do not exist yet are written."""
    if isinstance(items, StoredList) and _link_exists(connection, items.head_hash):
        return items.head_hash
    links: list[tuple[bytes, bytes | None, bytes]] = []
    head_hash: bytes | None = None
    for item in map(encode, items):
        parent_hash, head_hash = head_hash, _compute_link_hash(head_hash, item)
        links.append((head_hash, parent_hash, item))
    for length in range(len(links), 0, -1):
        link_hash, parent_hash, item = links[length - 1]
        if _link_exists(connection, link_hash):
            break
        put_link(connection, parent_hash, item, length)
    return head_hash


def _link_exists(connection: sqlite3.Connection, link_hash: bytes) -> bool:
    return bool(connection.execute("SELECT 1 FROM list_links WHERE hash = ?", [link_hash]).fetchone())


class StoredList[T](Sequence[T]):
    """A stored list that loads on first access. Indexing near the end loads only the tail."""

    def __init__(self, database: Database, head_hash: bytes, decode: Callable[[bytes], T]) -> None:
        self._database, self.head_hash, self._decode = database, head_hash, decode

    @cached_property
    def _length(self) -> int:
        with self._database.connect() as connection:
            row = connection.execute("SELECT length FROM list_links WHERE hash = ?", [self.head_hash]).fetchone()
        if row is None:
            raise UserError(MESSAGES_DELETED_ERROR)
        return int(row[0])

    @cached_property
    def _items(self) -> list[T]:
        return self._load_from(0)

    def _load_from(self, start_index: int) -> list[T]:
        with self._database.connect() as connection:
            rows = connection.execute(
                """WITH RECURSIVE chain AS (
                    SELECT * FROM list_links WHERE hash = :head_hash
                    UNION ALL SELECT list_links.* FROM list_links JOIN chain ON list_links.hash = chain.parent
                    WHERE list_links.length > :start
                ) SELECT body FROM chain JOIN blobs ON blobs.hash = chain.item ORDER BY length""",
                {"head_hash": self.head_hash, "start": start_index},
            ).fetchall()
        if len(rows) != len(self) - start_index:
            raise UserError(MESSAGES_DELETED_ERROR)
        return [self._decode(body) for (body,) in rows]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __getitem__(self, index: Any) -> Any:
        if "_items" in vars(self):
            return self._items[index]
        indices = range(len(self))[index]
        if isinstance(indices, int):
            return self._load_from(indices)[0]
        start_index = min(indices, default=0)
        tail = self._load_from(start_index) if indices else []
        return [tail[item_index - start_index] for item_index in indices]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)
