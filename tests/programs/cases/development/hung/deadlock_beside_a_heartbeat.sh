# shellcheck shell=bash
# Both ranks wait to receive, while a thread that may not send logs a line every second.
# Program: hangs/ranks.c
# Ready: begins
# State: stuck
$OPENMPI "$PROGRAM" heartbeat
