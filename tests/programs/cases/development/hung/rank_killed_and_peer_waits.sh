# shellcheck shell=bash
# Rank 1 is killed, and the launcher lets rank 0 go on waiting for it.
# Program: hangs/ranks.c
# Ready: begins
# Then: kill -KILL $RANK_1_PID && echo READY
# State: stuck
# Suspect: 1
$OPENMPI --enable-recovery "$PROGRAM" work
