# shellcheck shell=bash
# The script runs one short command after another, so no look sees the same child twice.
# State: progressing
echo READY
for ((sample = 0; ; sample++)); do
    seq "$sample" $((sample + 200000)) | sort --reverse | cksum >/dev/null
done
