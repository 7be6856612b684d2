"""How long a delta and a tool's result take to reach a reader, here and in another process."""

import asyncio
import json
import statistics
import sys
import time
import uuid

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import call, reply
from benchmarks import stores

WORDS, CALLS = 200, 10


async def clock() -> float:
    await asyncio.sleep(0.3)
    return time.time()


async def arrivals(handle):
    """When each word came, and how late each result was."""
    words, results = [], []
    async for event in handle.stream():
        if event.type == "delta":
            words += [time.time()] * event.text.count("w")
        elif event.type == "tool_result":
            results.append(time.time() - event.result)
    return words, results


async def read(url, run_id):
    async with AgentRuntime(url) as runtime:
        handle = await runtime.attach(run_id)
        print("attached", flush=True)
        print(json.dumps(await arrivals(handle)))


async def main(options):
    written, attached = [], asyncio.Event()

    async def pace(piece):
        await asyncio.sleep(0.03)
        written.append(time.time())

    async def first_call(request):
        await attached.wait()
        return call("clock")

    script = [first_call, *[call("clock")] * (CALLS - 1), reply(" ".join("w" * WORDS), pace=pace)]
    async with stores.started(options.live) as server, AgentRuntime(server.url) as runtime:
        name = f"delays_{uuid.uuid4().hex[:8]}"
        agent = Agent(name=name, model=server.model.add(script), tools=[clock])
        handle = await runtime.start(agent, "go")
        command = sys.executable, "-m", __spec__.name, "--read", server.url, handle.execution_id
        reader = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        await reader.stdout.readline()
        attached.set()
        seen = {"this process": await arrivals(handle)}
        seen["another process"] = json.loads((await reader.communicate())[0])
    for place, (words, results) in seen.items():
        deltas = [came - sent for came, sent in zip(words, written, strict=True)]
        for what, delays in (("A delta", deltas), ("A tool's result", results)):
            median, most = statistics.median(delays) * 1000, max(delays) * 1000
            print(f"{what}, in {place}: {median:.1f} ms, and at most {most:.1f} ms")


if __name__ == "__main__":
    parser = stores.parser(__doc__)
    parser.add_argument("--read", nargs=2, metavar=("URL", "RUN"), help="be the other process")
    arguments = parser.parse_args()
    asyncio.run(read(*arguments.read) if arguments.read else main(arguments))
