# The consumer thread raises before task_done, so the queue's join never returns.
# Run: python3 $PROGRAM
# State: stuck
import queue
import threading

lines = queue.Queue()


def consume():
    while True:
        float(lines.get())
        lines.task_done()


threading.Thread(target=consume, daemon=True).start()
for line in ["1.5", "n/a", "2.5"]:
    lines.put(line)
print("READY")
lines.join()  # FAULT
