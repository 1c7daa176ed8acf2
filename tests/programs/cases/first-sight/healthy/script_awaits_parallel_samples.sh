# shellcheck shell=bash
# The script sends its output through tee, and waits while xargs works through its samples.
# State: progressing
exec > >(tee pipeline.log) 2>&1
echo READY
seq 8 | xargs -I{} sh -c 'seq {} 1000000000000 | gzip -9 | wc -c >sample{}.size' &
wait $!
echo "All samples are done."
