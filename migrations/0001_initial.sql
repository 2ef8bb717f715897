-- Names this state directory in container labels and in the markers of comments.
CREATE TABLE installation (id TEXT NOT NULL) STRICT;
INSERT INTO installation VALUES (lower(hex(randomblob(8))));

-- hash = SHA-256 of the previous entry's hash, a line feed, and this entry.
CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    job INTEGER,
    entry TEXT NOT NULL,
    hash TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_job ON audit (job, seq);
CREATE TRIGGER audit_is_never_changed BEFORE UPDATE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_is_never_cut BEFORE DELETE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;

-- origin and progress are JSON. repo, number, state and ready_at repeat parts of them for the indexes.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repo TEXT NOT NULL COLLATE NOCASE,
    number INTEGER,
    state TEXT NOT NULL,
    ready_at INTEGER NOT NULL,
    origin TEXT NOT NULL,
    progress TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX jobs_by_state ON jobs (state, repo, id);

CREATE TABLE requests (
    job INTEGER PRIMARY KEY REFERENCES jobs,
    request TEXT NOT NULL
) STRICT;

-- Each application of a label is judged once. It made either a job or a refusal.
CREATE TABLE labellings (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    event INTEGER NOT NULL,
    job INTEGER REFERENCES jobs,
    refusal TEXT,
    PRIMARY KEY (repo, number, event),
    CHECK ((job IS NULL) <> (refusal IS NULL))
) STRICT;

CREATE TABLE steps (
    job INTEGER NOT NULL REFERENCES jobs,
    run INTEGER NOT NULL,
    step TEXT NOT NULL,
    spec TEXT NOT NULL,
    started_at INTEGER,
    PRIMARY KEY (job, run, step)
) STRICT;

CREATE TABLE plans (
    digest TEXT PRIMARY KEY,
    job INTEGER NOT NULL REFERENCES jobs,
    plan TEXT NOT NULL,
    changes TEXT NOT NULL
) STRICT;
CREATE TRIGGER plans_are_never_changed BEFORE UPDATE ON plans
BEGIN SELECT RAISE(ABORT, 'a plan is immutable'); END;

-- A row without a receipt is a write that may or may not have reached the forge.
CREATE TABLE writes (
    plan TEXT NOT NULL REFERENCES plans,
    action INTEGER NOT NULL,
    receipt TEXT,
    PRIMARY KEY (plan, action)
) STRICT;

-- What each name in the config stood for when it was first seen.
CREATE TABLE repos (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    identity TEXT NOT NULL
) STRICT;

-- An empty name pauses the whole queue.
CREATE TABLE pauses (repo TEXT PRIMARY KEY COLLATE NOCASE) STRICT;
