# One task waits on an event, which another sets after an hour's sleep.
# Run: python3 $PROGRAM
# State: idle
import asyncio


async def main():
    quota_renewed = asyncio.Event()
    asyncio.get_running_loop().call_later(3600, quota_renewed.set)
    print("READY")
    await quota_renewed.wait()


asyncio.run(main())
