-- Every act: on a job, on nodes, or for a checkpoint. `job` is the leader of a heterogeneous one.
CREATE TABLE acts (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    kind    TEXT NOT NULL,
    record  TEXT NOT NULL, -- JSON
    at      INTEGER GENERATED ALWAYS AS (record ->> 'at') STORED,
    user    TEXT GENERATED ALWAYS AS (coalesce(record ->> 'user', record ->> '$.job.user')) STORED,
    job     TEXT GENERATED ALWAYS AS (
        substr(record ->> '$.job.id', 1, instr((record ->> '$.job.id') || '+', '+') - 1)) STORED,
    raw_id  INTEGER GENERATED ALWAYS AS (record ->> 'raw_id') STORED,
    verdict TEXT GENERATED ALWAYS AS (record ->> 'verdict') STORED,
    outcome TEXT GENERATED ALWAYS AS (coalesce(record ->> 'outcome', record ->> 'stage')) STORED,
    ended   INTEGER GENERATED ALWAYS AS (coalesce(record ->> '$.ended[0]', record ->> 'ended')) STORED,
    -- The start of a run that scull may have ended. A signal may do that long after it is sent.
    stopped_start INTEGER GENERATED ALWAYS AS (iif(
        verdict = 'stop' AND outcome IN ('acting', 'done') OR record ->> 'signalled',
        record ->> '$.job.start', NULL)) STORED
) STRICT;
CREATE INDEX acts_by_time ON acts (kind, at);
CREATE INDEX acts_by_user ON acts (user, at);
CREATE INDEX acts_by_job ON acts (job, at);
CREATE INDEX acts_by_raw_id ON acts (raw_id) WHERE raw_id IS NOT NULL;
CREATE INDEX acts_by_outcome ON acts (outcome, at);
CREATE INDEX acts_by_end ON acts (kind, ended);

-- These keep their numbers, which are in the names of their reservations.
INSERT INTO acts (id, kind, record) SELECT id, 'node', act FROM node_acts;
INSERT INTO acts (kind, record) SELECT 'decision', decision FROM decisions ORDER BY id;
INSERT INTO acts (kind, record) SELECT 'intervention', act FROM interventions ORDER BY id;
DROP VIEW history;
DROP TABLE node_acts;
DROP TABLE decisions;
DROP TABLE interventions;

-- The jobs whose endings are their own, and not a stop's or a checkpoint signal's. Components of
-- one job may start a moment apart.
CREATE VIEW history AS
SELECT * FROM jobs WHERE NOT EXISTS (
    SELECT 1 FROM acts INDEXED BY acts_by_job
    WHERE job = substr(jobs.id, 1, instr(jobs.id || '+', '+') - 1) AND (
        stopped_start BETWEEN jobs.start - 5 AND jobs.end
        OR kind = 'intervention' AND jobs.state = 'FAILED' AND outcome IN ('acting', 'done')
           AND at BETWEEN max(jobs.start, jobs.end - 5) AND jobs.end + 1)
);
