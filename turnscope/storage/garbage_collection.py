"""Deletion of unreferenced content, and of replays whose source recording has been deleted."""

import sqlite3
from collections.abc import Iterable

# A replay's key is this prefix plus its source job's ID. It is a disposable copy unless it has live runs.
REPLAY_KEY_PREFIX = "playback of "
HAS_NO_LIVE_RUNS = "NOT EXISTS (SELECT 1 FROM runs WHERE job = jobs.id AND NOT recorded)"
DELETE_ORPHANED_REPLAYS = f"""DELETE FROM jobs WHERE key GLOB '{REPLAY_KEY_PREFIX}*'
    AND process_lock_id IS NULL AND {HAS_NO_LIVE_RUNS}
    AND NOT EXISTS (SELECT 1 FROM jobs AS source WHERE source.id = substr(jobs.key, {len(REPLAY_KEY_PREFIX) + 1}))"""
DELETE_UNUSED_LINK = """DELETE FROM list_links WHERE hash = :hash
    AND NOT EXISTS (SELECT 1 FROM list_links WHERE parent = :hash)
    AND NOT EXISTS (SELECT 1 FROM runs WHERE messages = :hash)
    AND NOT EXISTS (SELECT 1 FROM steps WHERE messages = :hash)
    AND NOT EXISTS (SELECT 1 FROM steps WHERE request_history = :hash)
    RETURNING parent, item"""
DELETE_UNUSED_BLOB = """DELETE FROM blobs WHERE hash = :hash
    AND NOT EXISTS (SELECT 1 FROM list_links WHERE item = :hash)
    AND NOT EXISTS (SELECT 1 FROM steps WHERE options = :hash)
    AND NOT EXISTS (SELECT 1 FROM steps WHERE request_template = :hash)"""


def collect_garbage(connection: sqlite3.Connection, extra_link_hashes: Iterable[bytes] = ()) -> None:
    """Delete unreferenced links and blobs. Call inside a transaction.

    Triggers add every hash that a run or step stops referencing to the `gc_candidates` table.
    """
    connection.execute(DELETE_ORPHANED_REPLAYS)
    link_hashes = [digest for (digest,) in connection.execute("DELETE FROM gc_candidates RETURNING hash")] + [
        *extra_link_hashes
    ]
    blob_hashes = set(link_hashes)
    while link_hashes:
        for parent_hash, item_hash in connection.execute(DELETE_UNUSED_LINK, {"hash": link_hashes.pop()}).fetchall():
            link_hashes.append(parent_hash)
            blob_hashes.add(item_hash)
    connection.executemany(DELETE_UNUSED_BLOB, ({"hash": digest} for digest in blob_hashes))
