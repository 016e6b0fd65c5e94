"""The database schema. A released migration never changes; a schema change is a new entry in MIGRATIONS."""

import sqlite3

from turnscope.errors import UserError


def _build_totals_update(row_alias: str, sign: str) -> str:
    """Build the trigger statements of migration 2 that add row `new` to `run_totals` or subtract row `old`."""
    is_live_sql = f"({row_alias}.calls > 0 AND NOT {row_alias}.recorded)"
    group_columns_sql = f"{row_alias}.kind, {row_alias}.model, {row_alias}.status"
    return f"""
        INSERT INTO run_totals (kind, model, status) VALUES ({group_columns_sql}) ON CONFLICT DO NOTHING;
        UPDATE run_totals SET
            runs = runs {sign} 1, recordings = recordings {sign} {row_alias}.recorded, live = live {sign} {is_live_sql},
            input_tokens = input_tokens {sign} {is_live_sql} * coalesce({row_alias}.input_tokens, 0),
            output_tokens = output_tokens {sign} {is_live_sql} * coalesce({row_alias}.output_tokens, 0),
            picodollars = picodollars {sign} round({is_live_sql} * coalesce({row_alias}.cost, 0) * 1e12),
            with_input = with_input {sign} ({is_live_sql} AND {row_alias}.input_tokens NOT NULL),
            with_output = with_output {sign} ({is_live_sql} AND {row_alias}.output_tokens NOT NULL),
            with_cost = with_cost {sign} ({is_live_sql} AND {row_alias}.cost NOT NULL)
        WHERE (kind, model, status) = ({group_columns_sql});
        DELETE FROM run_totals WHERE (kind, model, status) = ({group_columns_sql}) AND runs = 0;
    """


_ADD_NEW_RUN_SQL = _build_totals_update("new", "+")
_SUBTRACT_OLD_RUN_SQL = _build_totals_update("old", "-")

MIGRATIONS = [
    # 1
    """
    CREATE TABLE blobs (hash BLOB NOT NULL UNIQUE, body BLOB NOT NULL);
    CREATE TABLE links (hash BLOB PRIMARY KEY, parent BLOB, item BLOB NOT NULL, length INTEGER NOT NULL) WITHOUT ROWID;

    CREATE TABLE jobs (
        id TEXT PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL, title TEXT NOT NULL,
        status TEXT NOT NULL, error TEXT, holder TEXT, created REAL NOT NULL, updated REAL NOT NULL,
        recorded INTEGER NOT NULL
    );
    CREATE INDEX jobs_by_kind ON jobs (kind, updated);
    CREATE INDEX jobs_held ON jobs (holder) WHERE holder IS NOT NULL;
    CREATE TABLE job_data (job TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, data TEXT NOT NULL);

    CREATE TABLE runs (
        id TEXT PRIMARY KEY, kind TEXT NOT NULL, job TEXT REFERENCES jobs ON DELETE CASCADE, key TEXT NOT NULL,
        parent TEXT, title TEXT NOT NULL, model TEXT NOT NULL,
        status TEXT NOT NULL, error TEXT, holder TEXT, created REAL NOT NULL, finished REAL, recorded INTEGER NOT NULL,
        calls INTEGER NOT NULL, input_tokens INTEGER, output_tokens INTEGER, cost REAL,
        first_token_s REAL, total_s REAL, tokens_per_s REAL,
        messages BLOB, data TEXT NOT NULL
    );
    CREATE INDEX runs_by_job ON runs (job, created);
    CREATE INDEX runs_by_time ON runs (created);
    CREATE INDEX runs_held ON runs (holder) WHERE holder IS NOT NULL;
    CREATE TABLE run_words (run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE, words TEXT NOT NULL);

    CREATE TABLE steps (
        run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, position INTEGER NOT NULL,
        messages BLOB, sent BLOB, options BLOB, frame BLOB, body BLOB NOT NULL,
        PRIMARY KEY (run, position)
    );

    CREATE TABLE saved (
        kind TEXT NOT NULL, name TEXT NOT NULL, updated REAL NOT NULL, data TEXT NOT NULL, PRIMARY KEY (kind, name)
    );

    -- History adds runs up from this index alone, and counts again only when the revision has moved.
    CREATE INDEX runs_listed ON runs (
        created, kind, model, status, recorded, calls, input_tokens, output_tokens, cost
    );
    CREATE INDEX runs_by_model ON runs (model);
    CREATE TABLE revision (number INTEGER NOT NULL);
    INSERT INTO revision VALUES (0);

    -- Content that has lost a user is noted, so that a deletion need not look through all the rest.
    CREATE TABLE released (hash BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE INDEX links_by_parent ON links (parent) WHERE parent IS NOT NULL;
    CREATE INDEX links_by_item ON links (item);
    CREATE INDEX runs_by_messages ON runs (messages) WHERE messages IS NOT NULL;
    CREATE INDEX steps_by_messages ON steps (messages) WHERE messages IS NOT NULL;
    CREATE INDEX steps_by_sent ON steps (sent) WHERE sent IS NOT NULL;
    CREATE INDEX steps_by_options ON steps (options) WHERE options IS NOT NULL;
    CREATE INDEX steps_by_frame ON steps (frame) WHERE frame IS NOT NULL;

    CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
        -- A search pairs the two tables by row number.
        INSERT INTO run_words (rowid, run, words) VALUES (new.rowid, new.id, '');
        UPDATE revision SET number = number + 1;
    END;
    CREATE TRIGGER run_changed AFTER UPDATE ON runs BEGIN
        UPDATE revision SET number = number + 1;
        INSERT INTO released SELECT old.messages WHERE old.messages NOT NULL AND old.messages IS NOT new.messages
        ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
        UPDATE revision SET number = number + 1;
        INSERT INTO released SELECT old.messages WHERE old.messages NOT NULL ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER step_changed AFTER UPDATE ON steps BEGIN
        INSERT INTO released SELECT hash FROM (
            SELECT nullif(old.messages, new.messages) AS hash UNION ALL SELECT nullif(old.sent, new.sent)
            UNION ALL SELECT nullif(old.options, new.options) UNION ALL SELECT nullif(old.frame, new.frame)
        ) WHERE hash NOT NULL ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER step_deleted AFTER DELETE ON steps BEGIN
        INSERT INTO released SELECT hash FROM (
            SELECT old.messages AS hash UNION ALL SELECT old.sent
            UNION ALL SELECT old.options UNION ALL SELECT old.frame
        ) WHERE hash NOT NULL ON CONFLICT DO NOTHING;
    END;
    """,
    # 2
    f"""
    CREATE TABLE documents (
        job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, place INTEGER NOT NULL, id TEXT NOT NULL,
        data TEXT NOT NULL, PRIMARY KEY (job, place)
    );
    CREATE INDEX documents_by_id ON documents (job, id);
    INSERT INTO documents SELECT job, listed.key, json_extract(listed.value, '$.id'), listed.value
    FROM jobs JOIN job_data ON job = jobs.id, json_each(data, '$.documents') AS listed WHERE kind = 'extract';
    UPDATE job_data SET data = json_replace(data, '$.documents', json('[]'))
    WHERE job IN (SELECT id FROM jobs WHERE kind = 'extract');
    -- An app of the version before may still be running, and writes a new job's documents in the old place.
    CREATE TRIGGER documents_inline AFTER INSERT ON job_data
    WHEN (SELECT kind FROM jobs WHERE id = new.job) = 'extract' BEGIN
        INSERT INTO documents SELECT new.job, key, json_extract(value, '$.id'), value
        FROM json_each(new.data, '$.documents');
    END;
    CREATE INDEX runs_by_document ON runs (job, key) WHERE kind = 'extract';
    CREATE INDEX runs_as_added ON runs (job) WHERE kind = 'extract';

    -- What an extraction's runs have come to. A missing or old tally is made good from the runs.
    CREATE TABLE tallies (
        job TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, marks BLOB NOT NULL, data TEXT NOT NULL
    );

    -- Runs are added up as they are written. Cost is in whole units, so that taking a run off leaves no remainder.
    CREATE TABLE run_totals (
        kind TEXT, model TEXT, status TEXT,
        runs INTEGER DEFAULT 0, recordings INTEGER DEFAULT 0, live INTEGER DEFAULT 0,
        input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0, picodollars REAL DEFAULT 0,
        with_input INTEGER DEFAULT 0, with_output INTEGER DEFAULT 0, with_cost INTEGER DEFAULT 0,
        PRIMARY KEY (kind, model, status)
    ) WITHOUT ROWID;
    INSERT INTO run_totals SELECT kind, model, status, count(*), sum(recorded), sum(live),
        total(live * input_tokens), total(live * output_tokens), total(round(live * cost * 1e12)),
        sum(live AND input_tokens NOT NULL), sum(live AND output_tokens NOT NULL), sum(live AND cost NOT NULL)
    FROM (SELECT *, calls > 0 AND NOT recorded AS live FROM runs) GROUP BY kind, model, status;
    CREATE TRIGGER total_added AFTER INSERT ON runs BEGIN {_ADD_NEW_RUN_SQL} END;
    CREATE TRIGGER total_changed AFTER UPDATE ON runs BEGIN {_ADD_NEW_RUN_SQL} {_SUBTRACT_OLD_RUN_SQL} END;
    CREATE TRIGGER total_deleted AFTER DELETE ON runs BEGIN {_SUBTRACT_OLD_RUN_SQL} END;
    """,
    # 3
    """
    DROP TRIGGER documents_inline;

    ALTER TABLE jobs RENAME COLUMN holder TO process_lock_id;
    ALTER TABLE runs RENAME COLUMN holder TO process_lock_id;
    ALTER TABLE steps RENAME COLUMN sent TO request_history;
    ALTER TABLE steps RENAME COLUMN frame TO request_template;
    ALTER TABLE run_words RENAME COLUMN words TO text;
    ALTER TABLE run_words RENAME TO run_search_text;
    ALTER TABLE links RENAME TO list_links;
    ALTER TABLE released RENAME TO gc_candidates;
    ALTER TABLE saved RENAME TO saved_items;
    ALTER TABLE documents RENAME COLUMN place TO position;
    ALTER TABLE tallies RENAME COLUMN marks TO document_flags;
    ALTER TABLE tallies RENAME TO progress_checkpoints;

    CREATE INDEX runs_by_request_hash ON runs (json_extract(data, '$.request_hash')) WHERE kind = 'compare';
    """,
]


def apply_migrations(connection: sqlite3.Connection) -> None:
    """Apply the pending migrations inside the caller's transaction."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise UserError("This data directory was written by a newer Turnscope. Upgrade, or set another TURNSCOPE_HOME.")
    for next_version, script in enumerate(MIGRATIONS[version:], start=version + 1):
        statement = ""
        for line in script.splitlines(keepends=True):  # executescript would end the transaction
            statement += line
            if sqlite3.complete_statement(statement):
                connection.execute(statement)
                statement = ""
        connection.execute(f"PRAGMA user_version = {next_version}")
