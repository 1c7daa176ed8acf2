# A worker is terminated inside a queue's get, so its replacement never gets the readers' lock.
# Run: python3 $PROGRAM
# State: stuck
import time
from multiprocessing import Process, Queue


def work():
    while True:
        results.put(tasks.get() + 1)  # FAULT


tasks, results = Queue(), Queue()
first = Process(target=work)
first.start()
tasks.put(1)
results.get()
time.sleep(2)
first.terminate()
first.join()
Process(target=work).start()
tasks.put(2)
print("READY")
results.get()  # FAULT
