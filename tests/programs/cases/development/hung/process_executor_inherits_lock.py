# The executor forks while a lock is held, and its workers wait for their copies of it.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/python/cpython/issues/105464
import threading
from concurrent.futures import ProcessPoolExecutor

registry_lock = threading.Lock()


def register(name):
    with registry_lock:  # FAULT
        return name


with ProcessPoolExecutor(2) as executor:
    with registry_lock:
        future = executor.submit(register, "first")
    print("READY")
    future.result()
