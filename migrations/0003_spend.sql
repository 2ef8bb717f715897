-- What a run used on one UTC day. tokens is the weighted sum that budgets count.
CREATE TABLE spend (
    job INTEGER NOT NULL REFERENCES jobs,
    run INTEGER NOT NULL,
    day TEXT NOT NULL,
    repo TEXT NOT NULL COLLATE NOCASE,
    fork INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    output INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    microdollars INTEGER NOT NULL,
    PRIMARY KEY (job, run, day)
) STRICT;
CREATE INDEX spend_by_day ON spend (day);
