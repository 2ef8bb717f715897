-- How a pull request ended: 'merged', 'closed' or 'gone'. It is NULL until the forge has said.
ALTER TABLE own_pulls ADD COLUMN ending TEXT;
CREATE INDEX own_pulls_by_job ON own_pulls (job);

-- The failed jobs that still have their files, and so need a person.
CREATE INDEX failed_jobs_with_files ON jobs (id)
WHERE state = 'failed' AND coalesce(progress ->> 'expired_runs', 0) < progress ->> 'run';

-- When each job that waits for a person began to wait.
CREATE TABLE waits (job INTEGER PRIMARY KEY REFERENCES jobs, since INTEGER NOT NULL) STRICT;

-- The few facts about a plan's changes that a list shows, as JSON. An older plan has no row.
CREATE TABLE outlines (plan TEXT PRIMARY KEY REFERENCES plans, outline TEXT NOT NULL) STRICT;

-- What a report counts. A job's row for run 0 has its outcomes, under the model of its latest run.
-- Each other row has what one run spent on one model. made_at is always the job's own time.
CREATE TABLE figures (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL REFERENCES jobs,
    run INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    repo TEXT NOT NULL COLLATE NOCASE,
    kind TEXT NOT NULL,
    model TEXT NOT NULL DEFAULT '',
    jobs INTEGER AS (run = 0),
    published INTEGER NOT NULL DEFAULT 0,
    merged INTEGER NOT NULL DEFAULT 0,
    closed INTEGER NOT NULL DEFAULT 0,
    ended_unknown INTEGER NOT NULL DEFAULT 0,
    decided INTEGER NOT NULL DEFAULT 0,
    milliseconds_waited INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    microdollars INTEGER NOT NULL DEFAULT 0,
    unpriced INTEGER AS (tokens > 0 AND microdollars <= 0),
    UNIQUE (job, run, model)
) STRICT;
CREATE INDEX figures_by_time ON figures (made_at);

-- The sums of the figures for each minute, hour, day and 32 days. span is that length in
-- milliseconds, and made_at is its start. They keep a report quick, however long the history is.
CREATE TABLE sums (
    span INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    repo TEXT NOT NULL COLLATE NOCASE,
    kind TEXT NOT NULL,
    model TEXT NOT NULL,
    jobs INTEGER NOT NULL,
    published INTEGER NOT NULL,
    merged INTEGER NOT NULL,
    closed INTEGER NOT NULL,
    ended_unknown INTEGER NOT NULL,
    decided INTEGER NOT NULL,
    milliseconds_waited INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    microdollars INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (span, made_at, repo, kind, model)
) STRICT, WITHOUT ROWID;

-- SQLite has no procedures. So each add_… is an empty view, and an insert into it is a call.
CREATE VIEW add_to_sums (figure, sign) AS SELECT 0, 0 WHERE false;
CREATE TRIGGER adding_to_sums INSTEAD OF INSERT ON add_to_sums BEGIN
    INSERT INTO sums
    SELECT span, made_at / span * span, repo, kind, model,
        new.sign * jobs, new.sign * published, new.sign * merged, new.sign * closed,
        new.sign * ended_unknown, new.sign * decided, new.sign * milliseconds_waited,
        new.sign * tokens, new.sign * microdollars, new.sign * unpriced
    FROM figures CROSS JOIN (
        SELECT 60000 AS span UNION ALL SELECT 3600000
        UNION ALL SELECT 86400000 UNION ALL SELECT 2764800000
    )
    WHERE id = new.figure
    ON CONFLICT DO UPDATE SET
        jobs = jobs + excluded.jobs,
        published = published + excluded.published,
        merged = merged + excluded.merged,
        closed = closed + excluded.closed,
        ended_unknown = ended_unknown + excluded.ended_unknown,
        decided = decided + excluded.decided,
        milliseconds_waited = milliseconds_waited + excluded.milliseconds_waited,
        tokens = tokens + excluded.tokens,
        microdollars = microdollars + excluded.microdollars,
        unpriced = unpriced + excluded.unpriced;
END;
CREATE TRIGGER new_figures_are_summed AFTER INSERT ON figures
BEGIN INSERT INTO add_to_sums VALUES (new.id, 1); END;
CREATE TRIGGER old_figures_are_taken_back BEFORE UPDATE ON figures
BEGIN INSERT INTO add_to_sums VALUES (old.id, -1); END;
CREATE TRIGGER changed_figures_are_summed AFTER UPDATE ON figures
BEGIN INSERT INTO add_to_sums VALUES (new.id, 1); END;

-- With no model, spend goes to that of the run's latest step: the agent's or a second opinion's.
CREATE VIEW add_spend (job, run, model, tokens, microdollars) AS SELECT 0, 0, '', 0, 0 WHERE false;
CREATE TRIGGER adding_spend INSTEAD OF INSERT ON add_spend BEGIN
    INSERT INTO figures (job, run, made_at, repo, kind, model, tokens, microdollars)
    SELECT job, new.run, made_at, repo, kind,
        coalesce(new.model, (
            SELECT spec ->> 'model' FROM steps
            WHERE job = new.job AND run = new.run AND spec ->> 'model' IS NOT NULL
            ORDER BY started_at DESC LIMIT 1
        ), ''),
        new.tokens, new.microdollars
    FROM figures WHERE job = new.job AND run = 0
    ON CONFLICT DO UPDATE SET
        tokens = tokens + excluded.tokens, microdollars = microdollars + excluded.microdollars;
END;
CREATE TRIGGER new_spend_is_counted AFTER INSERT ON spend
BEGIN INSERT INTO add_spend VALUES (new.job, new.run, NULL, new.tokens, new.microdollars); END;
CREATE TRIGGER more_spend_is_counted AFTER UPDATE ON spend BEGIN
    INSERT INTO add_spend VALUES
    (new.job, new.run, NULL, new.tokens - old.tokens, new.microdollars - old.microdollars);
END;

CREATE TRIGGER jobs_are_counted AFTER INSERT ON jobs BEGIN
    INSERT INTO figures (job, run, made_at, repo, kind, published)
    VALUES (new.id, 0, new.created_at, new.repo, new.origin ->> 'kind',
            new.progress ->> 'outcome' IS 'published');
END;
CREATE TRIGGER outcomes_are_counted AFTER UPDATE OF state ON jobs
WHEN (old.state = 'done') <> (new.state = 'done') BEGIN
    UPDATE figures SET published = (new.progress ->> 'outcome' IS 'published')
    WHERE job = new.id AND run = 0;
END;
CREATE TRIGGER models_are_counted AFTER INSERT ON steps WHEN new.step = 'agent' BEGIN
    UPDATE figures SET model = coalesce(new.spec ->> 'model', '')
    WHERE job = new.job AND run = 0 AND model <> coalesce(new.spec ->> 'model', '');
END;

-- A pull request counts for the job that opened it, and for none of its revisions.
CREATE TRIGGER endings_are_counted AFTER UPDATE ON own_pulls BEGIN
    UPDATE figures SET (merged, closed, ended_unknown) = (
        SELECT count(*) FILTER (WHERE ending = 'merged'),
               count(*) FILTER (WHERE ending = 'closed'),
               count(*) FILTER (WHERE coalesce(ending, 'gone') = 'gone')
        FROM own_pulls WHERE own_pulls.job = figures.job AND NOT open
    )
    WHERE job IN (old.job, new.job) AND run = 0;
END;

-- The rest fills the new tables for the jobs that are stored already.
CREATE TABLE moves AS
SELECT job, seq, entry ->> 'event' AS event,
    entry ->> 'state' IN ('awaiting_approval', 'needs_attention', 'failed') AS is_waiting,
    CAST(unixepoch(entry ->> 'at', 'subsec') * 1000 AS INTEGER) AS at
FROM audit
WHERE job IS NOT NULL AND json_valid(entry)
AND entry ->> 'state' <> 'inspecting' AND unixepoch(entry ->> 'at') IS NOT NULL;
CREATE INDEX moves_by_job ON moves (job, seq);

INSERT INTO waits
SELECT job, min(at) FROM moves AS later
WHERE job IN (SELECT id FROM jobs
              WHERE state IN ('awaiting_approval', 'needs_attention', 'failed', 'inspecting'))
AND seq > (SELECT max(seq) FROM moves WHERE job = later.job AND NOT is_waiting)
GROUP BY job;

WITH first_waits AS (
    SELECT job, min(seq) AS seq, at FROM moves WHERE is_waiting GROUP BY job
), decisions AS (
    SELECT job, min(moves.seq), max(moves.at - first_waits.at, 0) AS waited
    FROM first_waits JOIN moves USING (job)
    WHERE moves.seq > first_waits.seq
    AND event IN ('approved', 'discarded', 'retried', 'resolution_asked')
    GROUP BY job
)
INSERT INTO figures
    (job, run, made_at, repo, kind, model, published, ended_unknown, decided, milliseconds_waited)
SELECT id, 0, created_at, repo, origin ->> 'kind',
    coalesce((SELECT spec ->> 'model' FROM steps WHERE steps.job = id AND step = 'agent'
              ORDER BY run DESC LIMIT 1), ''),
    progress ->> 'outcome' IS 'published',
    (SELECT count(*) FROM own_pulls WHERE own_pulls.job = id AND NOT open),
    waited IS NOT NULL, coalesce(waited, 0)
FROM jobs LEFT JOIN decisions ON decisions.job = id;
DROP TABLE moves;

-- Stored spend does not say which step it was for, so it counts for the agent's model.
INSERT INTO add_spend
SELECT job, run,
    (SELECT spec ->> 'model' FROM steps
     WHERE steps.job = spend.job AND steps.run = spend.run AND step = 'agent'),
    tokens, microdollars
FROM spend;
