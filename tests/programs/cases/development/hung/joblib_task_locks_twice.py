# Each joblib worker takes a lock that it already holds.
# Run: python3 $PROGRAM
# State: stuck
import threading

from joblib import Parallel, delayed


def fit(fold):
    lock = threading.Lock()
    with lock:
        print("READY")
        with lock:  # FAULT
            return fold


Parallel(n_jobs=2)(delayed(fit)(fold) for fold in range(4))
