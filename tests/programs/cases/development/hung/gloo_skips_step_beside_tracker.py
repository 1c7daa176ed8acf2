# Rank 1 skips a reduction after an error, beside a tracker process that logs for each rank.
# Run: $TORCHRUN $PROGRAM
# State: stuck
import subprocess

import torch
import torch.distributed as dist

TRACKER = """
import time
while True:
    print(time.time(), open("/proc/loadavg").read(), file=open("metrics.log", "a"))
    time.sleep(2)
"""

tracker = subprocess.Popen(["python3", "-c", TRACKER])
dist.init_process_group("gloo")
evaluators = dist.new_group([0, 1])
dist.barrier()
print("READY")
try:
    loss = torch.ones(4) @ torch.ones(4 + dist.get_rank())
    dist.all_reduce(loss)  # FAULT
except RuntimeError as error:
    print("skipping a bad batch:", error)
dist.barrier(evaluators)  # FAULT
