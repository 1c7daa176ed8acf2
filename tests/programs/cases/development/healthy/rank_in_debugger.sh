# shellcheck shell=bash
# A debugger holds rank 1, and rank 0 waits for it.
# Program: hangs/ranks.c
# Ready: begins
# Then: sleep 3600 | gdb --quiet --nx --readnever --pid=$RANK_1_PID
#     --eval-command='python print("READY" if gdb.selected_inferior().pid else "")'
# State: unknown
$MPICH "$PROGRAM" work
