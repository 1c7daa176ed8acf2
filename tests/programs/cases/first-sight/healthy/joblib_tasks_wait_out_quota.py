# Both of joblib's worker processes sleep until an archive's hourly quota is renewed.
# Run: python3 $PROGRAM
# State: idle
import time

from joblib import Parallel, delayed


def annotate(accession):
    if accession >= 6:
        print("READY", flush=True)
        time.sleep(3600)
    return accession


Parallel(n_jobs=2, verbose=5)(delayed(annotate)(accession) for accession in range(12))
