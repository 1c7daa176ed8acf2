# A worker has deadlocked, but its supervisor will kill it after 50 minutes and try the next seed.
# Run: python3 $PROGRAM
# State: idle
import queue
from multiprocessing import Process


def dock(seed):
    poses = queue.Queue()
    if seed > 0:
        poses.put(seed)
    print("READY", flush=True)
    print(poses.get())


for seed in range(3):
    worker = Process(target=dock, args=[seed])
    worker.start()
    worker.join(3000)
    worker.kill()
