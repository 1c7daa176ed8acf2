# shellcheck shell=bash
# A program takes a lock twice. It runs under script, so that its output is not buffered.
# Program: hangs/locked.c
# State: stuck
echo READY
script --quiet --command "$PROGRAM" /dev/null
