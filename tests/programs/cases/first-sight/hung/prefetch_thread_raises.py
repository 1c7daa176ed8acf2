# The prefetch thread dies on a damaged record, and the training loop waits for its next batch.
# Run: python3 $PROGRAM 2>&1 | tee train.log
# State: stuck
# Source: https://github.com/RadarML/red-rover/issues/23
import queue
import threading

import numpy as np
from tqdm import trange

batches = queue.Queue(4)


def prefetch():
    for record in range(1000):
        samples = np.ones(4000 if record == 40 else 4096)
        batches.put(samples.reshape(64, 64))


threading.Thread(target=prefetch, daemon=True).start()
weights = np.zeros(64)
print("READY", flush=True)
for _ in trange(1000):
    batch = batches.get()  # FAULT
    weights -= 1e-4 * batch.T @ (batch @ weights - 1)
