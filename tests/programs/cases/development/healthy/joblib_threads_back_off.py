# One thread honours a service's rate limit while it holds the session that the others need.
# Run: python3 $PROGRAM
# State: idle
import threading
import time

from joblib import Parallel, delayed

session = threading.Lock()


def fetch(page):
    with session:
        print("READY", page)
        time.sleep(1800)


Parallel(n_jobs=3, prefer="threads")(delayed(fetch)(page) for page in range(9))
