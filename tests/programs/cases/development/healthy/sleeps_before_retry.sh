# shellcheck shell=bash
# A step failed, and the script sleeps before it tries again.
# State: idle
until test -e input.dat; do
    echo READY
    sleep 1800
done
