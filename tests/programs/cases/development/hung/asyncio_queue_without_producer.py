# The producer task fails unnoticed, and the event loop has nothing left that could wake it.
# Run: python3 $PROGRAM
# State: stuck
import asyncio


async def produce(records):
    await records.put({}["missing"])


async def main():
    records = asyncio.Queue()
    producer = asyncio.create_task(produce(records))
    print("READY")
    await records.get()
    await producer


asyncio.run(main())  # FAULT
