# A callback raises in the pool's result thread, so the remaining results are never collected.
# Run: python3 $PROGRAM 2>&1 | tee fit.log
# State: stuck
# Source: https://github.com/python/cpython/pull/155777
from multiprocessing import Pool

scores = {}


def fit(fold):
    return {"fold": fold, "loss": sum(1 / n for n in range(1, 20000 + fold))}


def record(result):
    scores[result["fold"]] = result["score"]


pool = Pool(2)
for fold in range(10):
    pool.apply_async(fit, [fold], callback=record)
pool.close()
print("READY", flush=True)
pool.join()  # FAULT
