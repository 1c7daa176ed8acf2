# shellcheck shell=bash
# It waits for a command on a FIFO that anyone may write to.
# State: idle
mkfifo commands
echo READY
cat commands
