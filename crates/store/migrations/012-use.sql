-- What the probes measured of each run. The record has all of it, and the columns what `scull waste` adds up.
CREATE TABLE job_use (
    job_id      TEXT NOT NULL,
    start       INTEGER NOT NULL,
    -- The cores and the GPUs that it kept busy on average.
    cores       REAL,
    gpus        REAL,
    -- The seconds over which its cores were measured, on the node where those are fewest.
    measured_s  REAL NOT NULL,
    -- When it last wrote a file, as JSON.
    unsaved     TEXT NOT NULL,
    record      TEXT NOT NULL,
    PRIMARY KEY (job_id, start)
) STRICT;

-- The rows of `scull top` at the latest tick, the most wasteful first.
CREATE TABLE running (
    place INTEGER PRIMARY KEY,
    user  TEXT NOT NULL,
    job   TEXT NOT NULL
) STRICT;
