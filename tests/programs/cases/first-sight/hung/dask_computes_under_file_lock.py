# A task holds the file library's lock while it computes an array whose chunks need the same lock.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/pydata/xarray/issues/4406
import dask
import dask.array as da
import numpy as np
from dask.utils import SerializableLock

FILE_LOCK = SerializableLock()


def read_chunk(chunk):
    with FILE_LOCK:
        return chunk + 273.15


@dask.delayed
def write_month(month):
    field = da.ones((200, 200), chunks=100).map_blocks(read_chunk, meta=np.empty((0, 0)))
    with FILE_LOCK:
        print("READY", flush=True)
        np.save(f"month{month}.npy", field.compute(num_workers=2))  # FAULT


dask.compute([write_month(month) for month in range(12)], num_workers=2)
