-- What each node's meter has shown, from which its idle power is worked out. The record is JSON.
CREATE TABLE node_power (
    node   TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
