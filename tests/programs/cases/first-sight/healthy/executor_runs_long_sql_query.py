# One SQLite query runs for hours in a thread, while the main thread and the log listener wait.
# Run: bash -c 'set -e; echo "Started on $(date)"; time python3 "$0"; echo Finished' $PROGRAM
# State: progressing
import logging
import queue
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import QueueHandler, QueueListener


def count_triples():
    catalogue = sqlite3.connect(":memory:")
    catalogue.execute("CREATE TABLE stars (x REAL)")
    catalogue.executemany("INSERT INTO stars VALUES (?)", [[n**0.5] for n in range(20000)])
    logging.warning("READY")
    query = "SELECT count(*) FROM stars a, stars b, stars c WHERE abs(a.x + b.x - c.x) < 1"
    return catalogue.execute(query).fetchone()


records = queue.SimpleQueue()
logging.basicConfig(handlers=[QueueHandler(records)])
QueueListener(records, logging.StreamHandler()).start()
with ThreadPoolExecutor() as executor:
    print(executor.submit(count_triples).result())
