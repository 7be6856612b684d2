"""One contender in a process of its own. For each line of prompts, it prints what they took."""

import asyncio
import importlib
import json
import sys
import time


async def main(name, address):
    async with importlib.import_module(f"{__package__}.{name}").connect(address) as run:
        while line := await asyncio.to_thread(sys.stdin.readline):
            prompts, began, cpu = json.loads(line), time.monotonic(), time.process_time()
            answers = await asyncio.gather(*map(run, prompts))
            took = [time.monotonic() - began, time.process_time() - cpu]
            assert answers == [prompt.split()[0] for prompt in prompts], answers
            print("took", json.dumps(took), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
