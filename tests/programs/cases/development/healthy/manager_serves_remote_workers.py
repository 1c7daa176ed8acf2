# It waits on a queue that its multiprocessing manager offers to workers in other jobs.
# Run: python3 $PROGRAM
# State: idle
import os
import queue
from multiprocessing.managers import BaseManager

results = queue.Queue()
BaseManager.register("results", lambda: results)
with BaseManager(("127.0.0.1", int(os.environ["PORT"]))) as manager:
    shared = manager.results()
    print("READY")
    print(shared.get())
