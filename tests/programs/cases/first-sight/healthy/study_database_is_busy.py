# A tuning worker waits to record its trial in a SQLite database that another job is writing.
# Outside: python3 $OUTSIDE/database_writer.py
# Run: python3 $PROGRAM
# State: idle
import sqlite3
from concurrent.futures import ProcessPoolExecutor


def run_trial(rate):
    with sqlite3.connect("study.db", timeout=7200) as study:
        print("READY", flush=True)
        study.execute("INSERT INTO trials VALUES (?)", [(rate - 0.3) ** 2])


with ProcessPoolExecutor(2) as executor:
    list(executor.map(run_trial, [0.1, 0.2, 0.4]))
