# Workers inherit a SIGTERM handler that only sets a flag, so terminate() does not end them.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/oracle/opengrok/issues/3650
import signal
from multiprocessing import Process, Queue

preempted = []


def index(projects, finished):
    while True:
        finished.put(len(projects.get()))


signal.signal(signal.SIGTERM, lambda number, _: preempted.append(number))
projects, finished = Queue(), Queue()
workers = [Process(target=index, args=(projects, finished)) for _ in range(2)]
for worker in workers:
    worker.start()
for number in range(50):
    projects.put(f"project-{number}")
print(sum(finished.get() for _ in range(50)))
print("READY", flush=True)
for worker in workers:
    worker.terminate()
    worker.join()  # FAULT
