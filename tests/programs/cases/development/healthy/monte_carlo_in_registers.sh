# shellcheck shell=bash
# It counts random hits, and changes no memory.
# Program: hangs/alone.c
# Ready: begins
# State: progressing
"$PROGRAM" montecarlo
