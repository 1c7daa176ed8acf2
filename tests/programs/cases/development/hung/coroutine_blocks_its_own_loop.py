# A blocking wrapper is called from the event loop's own thread, which then can't run the call.
# Run: python3 $PROGRAM
# State: stuck
import asyncio
import threading

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def blocking(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()  # FAULT


async def read_index():
    return [0, 4096]


async def read_chunk():
    return blocking(read_index())[1]


print("READY")
print(blocking(read_chunk()))
