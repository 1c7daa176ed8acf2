-- What the probes had observed when a decision was made: the text of a recording, in pieces that
-- each fit in one of the agent's replies.
CREATE TABLE recordings (
    decision INTEGER NOT NULL,
    piece    INTEGER NOT NULL,
    text     TEXT NOT NULL,
    PRIMARY KEY (decision, piece)
) STRICT;

CREATE TRIGGER recordings_go_with_their_decision AFTER DELETE ON acts BEGIN
    DELETE FROM recordings WHERE decision = old.id;
END;
