# Each task keeps the read end of a pipeline's pipe, so the first tool never learns that head left.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/Rudd-O/zfs-tools/issues/3
from subprocess import PIPE, Popen

from joblib import Parallel, delayed


def first_reads(sample):
    source = Popen(["seq", str(sample), "10000000"], stdout=PIPE)
    head = Popen(["head", "-n", "100"], stdin=source.stdout, stdout=PIPE)
    reads = head.communicate()[0]
    print("READY", flush=True)
    source.wait()  # FAULT
    return reads


Parallel(n_jobs=2, verbose=5)(delayed(first_reads)(sample) for sample in range(8))
