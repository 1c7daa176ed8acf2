# A producer is blocked on a full queue, whose consumer needs a long time for each item.
# Run: python3 $PROGRAM
# State: progressing
import time
from multiprocessing import Process, Queue
from pathlib import Path


def consume(frames):
    while frame := frames.get():
        with Path("frames.out").open("ab", buffering=0) as output:
            for start in range(0, len(frame), 500):
                output.write(frame[start : start + 500])
                time.sleep(1)


frames = Queue(2)
Process(target=consume, args=(frames,)).start()
print("READY")
for _ in range(100):
    frames.put(bytes(10**6))
