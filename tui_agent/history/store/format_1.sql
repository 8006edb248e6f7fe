-- Format version 1. A released version never changes: add a migration in database.py instead.
-- Paths are BLOBs, as a file name need not be UTF-8. Times are seconds since 1970.
-- An owner is the name of a lock file that a living process holds.

CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    head INTEGER REFERENCES messages ON DELETE SET NULL,
    updated REAL NOT NULL,
    owner TEXT,
    busy INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations,
    started REAL NOT NULL
);
CREATE INDEX turns_by_conversation ON turns (conversation);

CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    parent INTEGER REFERENCES messages ON DELETE SET NULL,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    body BLOB NOT NULL
);
CREATE INDEX messages_by_parent ON messages (parent);
CREATE INDEX messages_by_turn ON messages (turn);

CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    prompt TEXT NOT NULL,
    message_cursor INTEGER REFERENCES messages ON DELETE SET NULL,
    effect_cursor INTEGER NOT NULL
);
CREATE INDEX checkpoints_by_turn ON checkpoints (turn);
CREATE INDEX checkpoints_by_message ON checkpoints (message_cursor);

CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    summary TEXT NOT NULL,
    status TEXT NOT NULL,
    reversibility TEXT NOT NULL,
    owner TEXT,              -- set only while it runs
    observing_since INTEGER, -- nanoseconds; set while changes on disk count as this call's
    output TEXT              -- the blob of an output that the model saw cut
);
CREATE INDEX calls_by_turn ON calls (turn);
CREATE INDEX running_calls ON calls (owner) WHERE owner IS NOT NULL;
CREATE INDEX observing_calls ON calls (id) WHERE observing_since IS NOT NULL;

CREATE TABLE uncovered (
    call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    path BLOB NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (call, path)
) WITHOUT ROWID;

-- An undo, redo, revert or rewind belongs to the turn that was newest when it was made.
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    title TEXT NOT NULL,
    made REAL NOT NULL,
    turn INTEGER REFERENCES turns ON DELETE CASCADE,
    call INTEGER,
    inverts INTEGER,
    head_before INTEGER REFERENCES messages ON DELETE SET NULL,
    head_after INTEGER REFERENCES messages ON DELETE SET NULL,
    files_left_of INTEGER    -- the turn that a conversation-only undo took out
);
CREATE INDEX operations_by_turn ON operations (turn);
CREATE INDEX operations_by_head_before ON operations (head_before) WHERE head_before IS NOT NULL;
CREATE INDEX operations_by_head_after ON operations (head_after) WHERE head_after IS NOT NULL;

CREATE TABLE effects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    operation INTEGER NOT NULL REFERENCES operations ON DELETE CASCADE,
    path BLOB NOT NULL,
    origin TEXT NOT NULL,
    before_kind TEXT NOT NULL, before_hash TEXT, before_mode INTEGER, before_linked INTEGER,
    after_kind TEXT NOT NULL, after_hash TEXT, after_mode INTEGER, after_linked INTEGER,
    added INTEGER NOT NULL,
    removed INTEGER NOT NULL
);
CREATE INDEX effects_by_operation ON effects (operation);
CREATE INDEX effects_by_path ON effects (path);

-- What an operation did to an earlier effect. An effect's latest mark is its standing.
CREATE TABLE marks (
    effect INTEGER NOT NULL REFERENCES effects ON DELETE CASCADE,
    operation INTEGER NOT NULL REFERENCES operations ON DELETE CASCADE,
    previous TEXT NOT NULL,
    standing TEXT NOT NULL,
    PRIMARY KEY (effect, operation)
) WITHOUT ROWID;
CREATE INDEX marks_by_operation ON marks (operation);

-- The write in progress. Rows that the holder of the lock finds here are a dead process's.
CREATE TABLE intent (
    path BLOB PRIMARY KEY,
    temporary BLOB,
    before_kind TEXT NOT NULL, before_hash TEXT, before_mode INTEGER, before_linked INTEGER,
    after_kind TEXT NOT NULL, after_hash TEXT, after_mode INTEGER, after_linked INTEGER
) WITHOUT ROWID;

CREATE TABLE baseline (
    path BLOB PRIMARY KEY,
    kind TEXT NOT NULL, hash TEXT, mode INTEGER, linked INTEGER,
    size INTEGER NOT NULL,
    signature TEXT,          -- none while the timestamp is too recent to trust
    uncovered TEXT           -- why the content is not stored
) WITHOUT ROWID;

-- What recovery has to tell the user, until someone shows it.
CREATE TABLE reports (text TEXT NOT NULL);

-- Queued messages and the draft.
CREATE TABLE unsent (owner TEXT PRIMARY KEY, text TEXT NOT NULL);
