-- A fork's lane names the forge too, since one login on two forges may be two people.
-- A repository's identity is FORGE/NUMBER, so `fork:LOGIN` becomes `fork:FORGE/LOGIN`.
-- Jobs that have ended are renamed too, since their runs count towards the hourly quota.
UPDATE jobs
SET lane = 'fork:' || lower(rtrim(origin ->> 'repo_identity', '0123456789')) || substr(lane, 6)
WHERE lane LIKE 'fork:%' AND lane NOT LIKE '%/%';

-- How the worker failed was kept only in `detail`, which is text for people to read.
UPDATE jobs
SET progress = json_set(progress, '$.worker_failure', progress ->> 'detail')
WHERE state = 'inspecting';
