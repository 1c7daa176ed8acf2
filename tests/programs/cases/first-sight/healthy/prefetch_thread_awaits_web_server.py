# The training loop waits for a batch, and the prefetch thread waits for a web server to send it.
# Outside: python3 $OUTSIDE/slow_service.py
# Run: python3 $PROGRAM 2>&1 | tee train.log
# State: idle
import os
import queue
import threading

import requests
from tqdm import trange

batches = queue.Queue(4)


def prefetch():
    with requests.Session() as store:
        store.trust_env = False
        for shard in range(100):
            batches.put(store.get(f"http://127.0.0.1:{os.environ['PORT']}/{shard}").content)


threading.Thread(target=prefetch, daemon=True).start()
print("READY", flush=True)
print(sum(len(batches.get()) for _ in trange(100)))
