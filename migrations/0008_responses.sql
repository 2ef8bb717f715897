-- Whether an open pull request conflicted with its base at the last poll.
ALTER TABLE own_pulls ADD COLUMN conflicts INTEGER NOT NULL DEFAULT false;

-- Each response that a command has been given. Here, as in commands, repo is the identity.
-- kind is 'taken', 'reply' or 'limited'.
CREATE TABLE responses (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    is_a_comment INTEGER NOT NULL,
    PRIMARY KEY (repo, number, key, kind)
) STRICT;
CREATE INDEX replies_by_time ON responses (repo, at) WHERE is_a_comment;

-- Earlier releases took no command on a line of the code. One that is older than this time, in
-- milliseconds, must not start paid work now.
ALTER TABLE installation ADD COLUMN hears_lines_since INTEGER NOT NULL DEFAULT 0;
UPDATE installation SET hears_lines_since = unixepoch() * 1000 WHERE EXISTS (SELECT 1 FROM jobs);

-- A response belongs to no job, so a notice now names its repository itself. action is the write
-- as JSON, unless the notice's name gives its text.
CREATE TABLE new_notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER REFERENCES jobs,
    number INTEGER NOT NULL,
    notice TEXT NOT NULL,
    begun_at INTEGER,
    repo TEXT NOT NULL COLLATE NOCASE,
    identity TEXT NOT NULL,
    on_a_pull INTEGER NOT NULL,
    action TEXT
) STRICT;
-- A notice's id is in its marker on the forge, so no id may come a second time.
INSERT INTO sqlite_sequence SELECT 'new_notices', seq FROM sqlite_sequence WHERE name = 'notices';
INSERT INTO new_notices
SELECT notices.id, job, notices.number, notice, begun_at, jobs.repo, origin ->> 'repo_identity',
    notices.number IS NOT origin ->> '$.issue.number', NULL
FROM notices JOIN jobs ON jobs.id = job;
DROP TABLE notices;
ALTER TABLE new_notices RENAME TO notices;
