# The logging thread logs a warning of its own into the full queue that only it empties.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/release-engineering/kobo/pull/257
import logging
import queue
from logging.handlers import QueueHandler, QueueListener


class WaitsForRoom(QueueHandler):
    def enqueue(self, record):
        self.queue.put(record)


class LimitsLines(logging.FileHandler):
    def emit(self, record):
        for _ in record.getMessage().splitlines()[1:]:
            logging.warning("A line of a long message was dropped.")  # FAULT
        super().emit(record)


records = queue.Queue(32)
logging.basicConfig(level=logging.INFO, handlers=[WaitsForRoom(records)])
QueueListener(records, LimitsLines("run.log")).start()
print("READY", flush=True)
for step in range(10000):
    logging.info("step %d", step)
    if step == 100:
        logging.info("\n".join(f"cell {cell} diverged" for cell in range(100)))
