"""Stands in for another job, which keeps a write transaction on study.db open for an hour."""

import sqlite3
import time

database = sqlite3.connect("study.db", isolation_level=None)
database.execute("CREATE TABLE trials (loss REAL)")
database.execute("BEGIN EXCLUSIVE")
print("READY", flush=True)
time.sleep(3600)
database.execute("COMMIT")
