# shellcheck shell=bash
# The first try spins for ever, but its limit of CPU time will end it and the script will go on.
# Program: hangs/alone.c
# Ready: begins
# State: idle
(ulimit -t 3600 && "$PROGRAM" spin) || "$PROGRAM" montecarlo
