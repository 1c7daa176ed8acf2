# A tool waits for input that never comes, but its caller will give up on it and go on.
# Run: python3 $PROGRAM
# State: idle
import asyncio


async def main():
    tool = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
    print("READY")
    try:
        await asyncio.wait_for(tool.wait(), 3600)
    except TimeoutError:
        tool.kill()
    print("next sample")


asyncio.run(main())
