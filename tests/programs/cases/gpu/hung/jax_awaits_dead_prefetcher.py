# The thread that feeds a JAX loop has ended, and the loop waits for its next batch.
# Run: python3 $PROGRAM
# State: stuck
import queue
import threading

import jax
import jax.numpy as jnp

batches = queue.Queue()
threading.Thread(target=lambda: batches.put(jnp.ones((1024, 1024)))).start()
step = jax.jit(lambda batch: (batch @ batch).sum())
while True:
    print("READY", step(batches.get()))  # FAULT
