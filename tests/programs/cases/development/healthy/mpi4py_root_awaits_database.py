# Rank 0 waits for a database that another job has locked, while rank 1 awaits its rows.
# Run: $OPENMPI python3 $PROGRAM
# State: idle
# Outside: python3 -c "import sqlite3, time; db = sqlite3.connect('runs.db');
#   db.execute('begin exclusive'); print('READY'); time.sleep(3000)"
import sqlite3

from mpi4py import MPI

rows = None
if MPI.COMM_WORLD.rank == 0:
    database = sqlite3.connect("runs.db", timeout=3600)
    print("READY")
    rows = database.execute("select name from sqlite_master").fetchall()
MPI.COMM_WORLD.bcast(rows)
