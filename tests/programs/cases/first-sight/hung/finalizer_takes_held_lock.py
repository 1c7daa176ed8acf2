# The garbage collector runs a finalizer that needs the cache's lock, while the cache holds it.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/tqdm/tqdm/issues/469
import threading
from concurrent.futures import ThreadPoolExecutor

cache_lock = threading.Lock()
cache = {}


class Frame:
    def __init__(self, number):
        self.number = number
        self.views = [self]

    def __del__(self):
        with cache_lock:  # FAULT
            cache.pop(self.number, None)


def analyse(number):
    frame = Frame(number)
    with cache_lock:
        cache[frame.number] = [[atom, atom + 1] for atom in range(5000)]


print("READY", flush=True)
with ThreadPoolExecutor(2) as executor:
    list(executor.map(analyse, range(200)))
