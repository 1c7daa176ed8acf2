# A search leaves its loop early, and the pool's feeder still waits for the loop to make room.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/python/cpython/pull/155478
import hashlib
import threading
from multiprocessing import Pool

room = threading.Semaphore(16)


def candidates():
    for number in range(10**6):
        room.acquire()  # FAULT
        yield number


def score(number):
    return hashlib.sha256(str(number).encode()).digest()[0]


pool = Pool(2)
for value in pool.imap(score, candidates()):
    room.release()
    if value == 0:
        break
print("READY", flush=True)
pool.close()
pool.join()
