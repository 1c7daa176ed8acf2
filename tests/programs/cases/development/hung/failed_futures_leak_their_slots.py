# A semaphore bounds the tasks in flight, and only those that succeed give their slot back.
# Run: python3 $PROGRAM
# State: stuck
import threading
from concurrent.futures import ProcessPoolExecutor

from tqdm import tqdm

slots = threading.Semaphore(3)


def finished(future):
    print(future.result())
    slots.release()


with ProcessPoolExecutor(2) as executor:
    print("READY")
    for field in tqdm(["1.5", "n/a"] * 10):
        slots.acquire()  # FAULT
        executor.submit(float, field).add_done_callback(finished)
