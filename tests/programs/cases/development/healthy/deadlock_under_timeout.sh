# shellcheck shell=bash
# The first try deadlocks, but timeout will end it and the script will try another way.
# Program: hangs/ranks.c
# Ready: begins
# State: idle
# shellcheck disable=SC2086
timeout 1h $OPENMPI "$PROGRAM" recv || $OPENMPI "$PROGRAM" work
