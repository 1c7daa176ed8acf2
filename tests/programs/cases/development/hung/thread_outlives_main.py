# The script has ended, but Python waits for a worker thread that was never told to stop.
# Run: python3 $PROGRAM
# State: stuck
import queue
import threading

plots = queue.SimpleQueue()


def draw():
    while plot := plots.get():  # FAULT
        print("drew", plot)


threading.Thread(target=draw).start()
plots.put("loss")
print("READY")
