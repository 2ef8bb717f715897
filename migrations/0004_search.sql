-- Finds jobs by any three or more characters of what a search looks at. None of that ever changes.
CREATE VIEW job_labels (job, label) AS
SELECT id, id || ' ' || repo || coalesce('#' || number, '') || ' ' || (origin ->> 'kind') || ' ' || (origin ->> 'title') FROM jobs;

CREATE VIRTUAL TABLE job_search USING fts5(label, tokenize = 'trigram', content = '', columnsize = 0);
INSERT INTO job_search (rowid, label) SELECT * FROM job_labels;
CREATE TRIGGER jobs_are_searchable AFTER INSERT ON jobs
BEGIN INSERT INTO job_search (rowid, label) SELECT * FROM job_labels WHERE job = new.id; END;
