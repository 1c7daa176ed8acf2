# shellcheck shell=bash
# The script sends its output through tee, and then waits for all of its children, tee among them.
# State: stuck
# Source: https://github.com/Danko-Lab/proseq2.0/issues/6
exec > >(tee pipeline.log) 2>&1
logger=$!
children=("$logger")
for sample in 1 2; do
    seq "$sample" 20000 | gzip >"sample$sample.gz" &
    children+=($!)
done
echo READY
wait "${children[@]}" # FAULT
echo "All samples are done."
