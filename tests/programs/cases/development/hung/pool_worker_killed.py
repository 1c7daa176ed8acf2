# A worker is killed, as when memory runs out, and the pool waits for its task for ever.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/python/cpython/pull/16103
import multiprocessing
import os
import signal


def assemble(sample):
    if sample == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return sample


with multiprocessing.Pool(2) as pool:
    print("READY")
    pool.map(assemble, range(10), chunksize=1)  # FAULT
