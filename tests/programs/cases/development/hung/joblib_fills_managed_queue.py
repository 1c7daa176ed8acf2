# Tasks report to a manager's bounded queue, which the parent only drains once they are done.
# Run: python3 $PROGRAM
# State: stuck
from multiprocessing import Manager

from joblib import Parallel, delayed


def fit(fold, scores):
    if fold == 4:
        print("READY")
    scores.put(fold / 10)  # FAULT


if __name__ == "__main__":
    scores = Manager().Queue(4)
    Parallel(n_jobs=2)(delayed(fit)(fold, scores) for fold in range(10))
    print([scores.get() for _ in range(10)])
