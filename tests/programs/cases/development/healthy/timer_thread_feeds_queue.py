# The main thread waits on a queue with no timeout, and a timer of its own will fill it.
# Run: python3 $PROGRAM
# State: idle
import queue
import threading

rounds = queue.Queue()
threading.Timer(3600, rounds.put, ["next round"]).start()
print("READY")
print(rounds.get())
