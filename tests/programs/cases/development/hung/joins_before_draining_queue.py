# It joins a child that can't exit until its large result is taken from the queue.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/python/cpython/issues/73983
import multiprocessing

results = multiprocessing.Queue()
child = multiprocessing.Process(target=results.put, args=(bytes(1_000_000),))
child.start()
print("READY")
child.join()  # FAULT
print(len(results.get()))
