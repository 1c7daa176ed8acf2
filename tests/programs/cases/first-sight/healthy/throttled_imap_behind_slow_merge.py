# The pool's feeder and workers all wait, because the main loop spends minutes on each result.
# Run: python3 $PROGRAM
# State: progressing
import hashlib
import threading
from multiprocessing import Pool

from tqdm import tqdm

room = threading.Semaphore(8)


def chunks():
    for number in range(10000):
        room.acquire()
        yield number


def sketch(number):
    return hashlib.sha256(str(number).encode()).digest()


merged = b""
with Pool(2) as pool:
    print("READY", flush=True)
    for part in tqdm(pool.imap(sketch, chunks()), total=10000):
        for _ in range(2 * 10**8):
            merged = hashlib.sha256(merged + part).digest()
        room.release()
