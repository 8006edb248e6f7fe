-- From format 1 to 2. An instance of the earlier version may have the store open and go on
-- writing, so no table that it fills or reads by position gains a column. For that reason
-- a state's `linked` column may now hold text: "LINKED:MODIFIED_NS:HEX_ATTRIBUTES".

ALTER TABLE conversations ADD COLUMN name TEXT;

-- Higher is more recently used. `updated` is only for show, as a clock can be set back.
ALTER TABLE conversations ADD COLUMN recency INTEGER NOT NULL DEFAULT 0;
UPDATE conversations SET recency = ranked.place
    FROM (SELECT id, row_number() OVER (ORDER BY updated, id) AS place FROM conversations) AS ranked
    WHERE ranked.id = conversations.id;
CREATE INDEX conversations_by_recency ON conversations (recency);
CREATE TRIGGER conversation_used AFTER UPDATE OF updated ON conversations BEGIN
    UPDATE conversations SET recency = (SELECT max(recency) + 1 FROM conversations)
        WHERE id = new.id;
END;

-- The operation of a running turn's checkpoint, until a scan has found the user's changes for it.
ALTER TABLE conversations ADD COLUMN awaiting_scan INTEGER;
CREATE INDEX conversations_awaiting_scan ON conversations (awaiting_scan)
    WHERE awaiting_scan IS NOT NULL;

ALTER TABLE turns ADD COLUMN ended REAL;

ALTER TABLE calls ADD COLUMN parent INTEGER;
ALTER TABLE calls ADD COLUMN started REAL;
ALTER TABLE calls ADD COLUMN ended REAL;
-- The last operation when it ended.
ALTER TABLE calls ADD COLUMN effect_cursor INTEGER;

-- Where the only copy of something uncovered may be, now that a call has consumed it.
CREATE TABLE consumed (
    call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    path BLOB NOT NULL,
    became BLOB NOT NULL,
    PRIMARY KEY (call, path)
) WITHOUT ROWID;

-- Where each repository stood around a call or a take-back, as JSON. Null where there was none.
CREATE TABLE git_moves (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    call INTEGER,
    operation INTEGER NOT NULL,
    repository BLOB NOT NULL,
    before BLOB,
    after BLOB
);
CREATE INDEX git_moves_by_turn ON git_moves (turn);
-- Paths that end in ".git".
CREATE INDEX baseline_repositories ON baseline (path) WHERE substr(path, -4) = x'2e676974';

CREATE INDEX baseline_left_out ON baseline (kind) WHERE uncovered IS NOT NULL;

CREATE INDEX operations_by_call ON operations (call, turn);

DROP INDEX effects_by_path;
CREATE INDEX effects_by_path ON effects (path, operation);
UPDATE effects SET origin = 'recovery'
    WHERE operation IN (SELECT id FROM operations WHERE kind = 'recovery');

-- Running totals. Turn 0 is the whole conversation, which still counts its pruned turns.
CREATE TABLE usage (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL,
    PRIMARY KEY (conversation, turn)
) WITHOUT ROWID;

-- The blobs that a message refers to, such as images.
CREATE TABLE attachments (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    hash TEXT NOT NULL,
    PRIMARY KEY (message, hash)
) WITHOUT ROWID;

-- Blobs that were compressed against another. `number` counts versions since a whole one.
CREATE TABLE deltas (
    hash TEXT PRIMARY KEY REFERENCES blobs ON DELETE CASCADE,
    base TEXT NOT NULL,
    number INTEGER NOT NULL
) WITHOUT ROWID;

-- One row. From this operation on, every change to the baseline is an effect. None until a
-- first scan has ended.
CREATE TABLE trees (whole_from INTEGER);
INSERT INTO trees VALUES (NULL);
-- This keeps the points of format 1 apart from all later ones.
INSERT INTO operations (kind, title, made)
    SELECT 'outside', '', strftime('%s', 'now') WHERE EXISTS (SELECT 1 FROM turns);
-- The earlier version logs none of the user's changes. Its calls have no start time.
CREATE TRIGGER call_of_format_1 AFTER INSERT ON calls WHEN new.started IS NULL BEGIN
    UPDATE trees SET whole_from = NULL;
END;

-- The review's marks: the point at which the user last looked, each file as it was when they
-- marked it as viewed, and comments on lines of a stored version.
ALTER TABLE conversations ADD COLUMN last_looked INTEGER;
CREATE TABLE viewed (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    path BLOB NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (conversation, path)
) WITHOUT ROWID;
CREATE TABLE comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    path BLOB NOT NULL,
    hash TEXT NOT NULL,
    first_line INTEGER NOT NULL,
    last_line INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX comments_by_conversation ON comments (conversation);
