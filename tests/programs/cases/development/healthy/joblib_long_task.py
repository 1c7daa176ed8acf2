# One joblib worker computes a long task, while the parent and the other worker wait.
# Run: python3 $PROGRAM
# State: progressing
from joblib import Parallel, delayed


def search(rounds):
    if rounds > 1:
        print("READY")
    return max(pow(3, exponent, 1_000_003) for exponent in range(rounds))


print(Parallel(n_jobs=2)(delayed(search)(rounds) for rounds in [1, 10**12]))
