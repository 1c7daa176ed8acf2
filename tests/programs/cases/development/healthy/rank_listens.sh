# shellcheck shell=bash
# Rank 0 waits for a client on a listening socket, and rank 1 is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: idle
$OPENMPI "$PROGRAM" server
