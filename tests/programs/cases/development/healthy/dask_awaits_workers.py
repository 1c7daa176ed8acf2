# A Dask scheduler has a task and no workers yet. They will come from other jobs.
# Run: python3 $PROGRAM
# State: idle
from distributed import Client

if __name__ == "__main__":
    client = Client(n_workers=0, host="127.0.0.1", dashboard_address=None)
    client.write_scheduler_file("scheduler.json")
    print("READY")
    client.submit(sum, [1, 2, 3]).result()
