"""Stands in for a device. It maps the file `doorbell`, and sets its first byte after an hour."""

import mmap
import time
from pathlib import Path

with Path("doorbell").open("w+b") as file:
    file.truncate(mmap.PAGESIZE)
    doorbell = mmap.mmap(file.fileno(), mmap.PAGESIZE)
print("READY")
time.sleep(3600)
doorbell[0] = 1
