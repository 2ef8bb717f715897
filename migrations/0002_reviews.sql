-- Jobs of one lane run one after another: the revisions of a pull request, or all of one fork author's.
ALTER TABLE jobs ADD COLUMN lane TEXT;
CREATE INDEX jobs_by_lane ON jobs (lane, state) WHERE lane IS NOT NULL;
CREATE INDEX reviews_by_commit ON jobs (progress ->> '$.base.commit') WHERE lane IS NOT NULL;
CREATE INDEX jobs_by_number ON jobs (repo, number, id);

-- Why an open pull request has no review. The audit log gets an entry whenever this changes.
CREATE TABLE passed_over (
    repo TEXT NOT NULL COLLATE NOCASE,
    number INTEGER NOT NULL,
    head TEXT NOT NULL,
    why TEXT NOT NULL,
    PRIMARY KEY (repo, number)
) STRICT;

-- What a reviewer changed, as JSON. It outlasts the workspace.
CREATE TABLE mutations (
    job INTEGER NOT NULL REFERENCES jobs,
    run INTEGER NOT NULL,
    found TEXT NOT NULL,
    PRIMARY KEY (job, run)
) STRICT;
