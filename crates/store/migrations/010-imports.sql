-- An earlier release took sacct's placeholder rows for jobs. No real job asks for 0 CPUs. Where
-- that isn't known, the array task or component that the row stood for must be stored too.
DELETE FROM jobs AS placeholder
WHERE user IN ('root', '0') AND name = 'allocation' AND partition = '' AND time_limit_s IS NULL
  AND coalesce(requested_cpus = 0, EXISTS (
      SELECT 1 FROM jobs
      WHERE (end, submit, start, node_list)
            = (placeholder.end, placeholder.submit, placeholder.start, placeholder.node_list)
        AND id GLOB '*[_+]*' AND arrival != placeholder.arrival));

-- 1 for a row that an admin imported, and 0 for one that only the agent has written. Nobody can
-- tell which the rows are that are stored already, so they all count as imported.
ALTER TABLE jobs ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 1;
ALTER TABLE steps ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 1;
ALTER TABLE polled ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 1;
ALTER TABLE power_series ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 1;
-- 1 for a model that `scull retrain` made. The others count as an admin's.
ALTER TABLE lineage ADD COLUMN is_retrained INTEGER NOT NULL DEFAULT 0;

-- With these, the agent finds its own old rows without reading the imported ones.
CREATE INDEX gathered_jobs ON jobs (end) WHERE NOT is_imported;
CREATE INDEX gathered_steps ON steps (start) WHERE NOT is_imported;
CREATE INDEX gathered_polls ON polled (start) WHERE NOT is_imported;
CREATE INDEX gathered_power ON power_series (start) WHERE NOT is_imported;

-- An export may give several tasks one id, and they may start in the same second.
DROP INDEX jobs_by_run;
CREATE INDEX jobs_by_run ON jobs (id, coalesce(start, -end), end);
