"""A known load: `load.py CORES MEGABYTES SECONDS [LEAKED_MEGABYTES_A_SECOND]`.

It keeps that share of a core busy, and prints the share that it really had.
"""

import random
import sys
import time

cores, megabytes, seconds, leaked = map(float, [*sys.argv[1:], 0][:4])
held = [b"x" * int(megabytes * 2**20)]
began, total = time.monotonic(), 0.0
while (passed := time.monotonic() - began) < seconds:
    while time.process_time() < cores * passed and time.monotonic() - began < passed + 0.5:
        total += sum(random.gauss(0, 1) for _ in range(500))
    due = int((megabytes + leaked * passed) * 2**20) - sum(map(len, held))
    held.append(b"x" * max(due, 0))
    time.sleep(0.02)
print(f"used {time.process_time() / passed:.3f}")
