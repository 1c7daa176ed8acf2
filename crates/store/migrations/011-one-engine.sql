-- A digest of the script or command of the job that an opinion is about.
ALTER TABLE opinions ADD COLUMN work TEXT;

-- A rule has no probability, and its limit is a time.
UPDATE acts SET record = json_set(record, '$.p_failed', NULL, '$.threshold', NULL)
WHERE kind = 'decision' AND (record ->> 'lasted_s' IS NOT NULL OR record ->> 'model' = 'idle-rule');

-- An act names its reservation, which used to be worked out from the act's number.
UPDATE acts SET record = json_set(record, '$.reservation', 'scull-' || id || '-' || at)
WHERE kind = 'node' AND ended IS NULL AND record ->> 'act' IN ('quarantine', 'leave_out');
