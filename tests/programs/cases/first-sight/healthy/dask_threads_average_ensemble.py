# The main thread waits on Dask's queue, while two threads reduce one ensemble after another.
# Run: python3 $PROGRAM
# State: progressing
import dask.array as da

print("READY", flush=True)
spread = 0.0
for _ in range(10**7):
    members = da.random.normal(size=(40, 500, 500), chunks=(2, 500, 500))
    spread += members.std(axis=0).mean().compute(num_workers=2)
print(spread)
