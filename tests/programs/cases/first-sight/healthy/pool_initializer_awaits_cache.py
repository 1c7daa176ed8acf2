# Every worker waits in its initializer for a cache that another job has locked.
# Outside: python3 $OUTSIDE/record_lock_holder.py
# Run: /usr/bin/time -v python3 $PROGRAM
# State: idle
import fcntl
import math
from multiprocessing import Pool
from pathlib import Path

from tqdm import tqdm


def load_cache():
    with Path("cache.lock").open() as lock:
        print("READY", flush=True)
        fcntl.lockf(lock, fcntl.LOCK_SH)


with Pool(2, load_cache) as pool:
    print(sum(tqdm(pool.imap_unordered(math.sqrt, range(100)), total=100)))
