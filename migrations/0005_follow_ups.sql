-- The pull requests that Cordon opened. Here and in commands, repo is the repository's identity.
CREATE TABLE own_pulls (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    job INTEGER NOT NULL REFERENCES jobs,
    open INTEGER NOT NULL,
    PRIMARY KEY (repo, number)
) STRICT;
-- The next poll finds those that are still open.
REPLACE INTO own_pulls SELECT origin ->> 'repo_identity', receipt ->> 'pull_request', jobs.id, false
FROM writes JOIN plans ON digest = writes.plan JOIN jobs ON jobs.id = job WHERE receipt ->> 'pull_request' IS NOT NULL;

-- Each comment, review or failed check that asks for a job is judged once.
CREATE TABLE commands (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    key TEXT NOT NULL,
    job INTEGER REFERENCES jobs,
    refusal TEXT,
    PRIMARY KEY (repo, number, key),
    CHECK ((job IS NULL) <> (refusal IS NULL))
) STRICT;

-- Notices that are still to be given. One that has begun may or may not have reached the forge.
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL REFERENCES jobs,
    number INTEGER NOT NULL,
    notice TEXT NOT NULL,
    begun_at INTEGER
) STRICT;
