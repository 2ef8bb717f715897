-- How the worker failed was kept only in `detail`, which is text for people to read.
UPDATE jobs
SET progress = json_set(progress, '$.worker_failure', progress ->> 'detail')
WHERE state = 'inspecting';
