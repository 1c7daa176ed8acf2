# The workers have finished, and a callback in the pool's result thread resamples for hours.
# Run: python3 $PROGRAM 2>&1 | tee fit.log
# State: progressing
import random
import statistics
from multiprocessing import Pool


def fit(fold):
    return 1 / (fold + 1)


def summarise(losses):
    print("READY", flush=True)
    print(max(statistics.fmean(random.choices(losses, k=200)) for _ in range(10**10)))


pool = Pool(2)
pool.map_async(fit, range(50), callback=summarise)
pool.close()
pool.join()
