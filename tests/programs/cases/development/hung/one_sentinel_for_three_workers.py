# Only one stop marker is queued, so two of three workers wait for more and are never joined.
# Run: python3 $PROGRAM
# State: stuck
from multiprocessing import Process, Queue


def work(tasks):
    while (task := tasks.get()) is not None:  # FAULT
        print(task**2)


tasks = Queue()
workers = [Process(target=work, args=(tasks,)) for _ in range(3)]
for worker in workers:
    worker.start()
for task in [*range(10), None]:
    tasks.put(task)
print("READY")
for worker in workers:
    worker.join()
