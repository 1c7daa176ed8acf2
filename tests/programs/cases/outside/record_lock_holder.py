"""Stands in for another job, which holds a POSIX record lock on cache.lock for an hour."""

import fcntl
import time
from pathlib import Path

with Path("cache.lock").open("w") as lock:
    fcntl.lockf(lock, fcntl.LOCK_EX)
    print("READY", flush=True)
    time.sleep(3600)
