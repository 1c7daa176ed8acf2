# Workers wait on an event, which their parent's timer sets when a maintenance window has passed.
# Run: python3 $PROGRAM
# State: idle
import threading
from multiprocessing import Event, Process

released = Event()
workers = [Process(target=released.wait) for _ in range(2)]
for worker in workers:
    worker.start()
threading.Timer(2400, released.set).start()
print("READY")
for worker in workers:
    worker.join()
