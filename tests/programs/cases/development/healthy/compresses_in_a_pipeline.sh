# shellcheck shell=bash
# Most of a pipeline waits on full or empty pipes, while its slowest part works.
# State: progressing
echo READY
seq 1 inf | gzip --best | wc --bytes
