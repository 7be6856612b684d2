"""One run that gathers 40 tool results of 50 KB, one a turn, on the real server."""

import asyncio
import os
import time
import uuid

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import call, say
from tests.support import shared_server

RESULTS, SIZE = 40, 50_000


def fetch(page: int) -> str:
    return f"{page:03}" + "x" * SIZE


async def main() -> None:
    shared = os.environ.get(shared_server.VARIABLE)
    async with (
        shared_server.joined(shared) if shared else shared_server.started() as server,
        AgentRuntime(server.url) as runtime,
    ):
        model = server.model.add([*(call("fetch", page=n) for n in range(RESULTS)), say("Done")])
        agent = Agent(name=f"large_{uuid.uuid4().hex[:8]}", model=model, tools=[fetch])
        began = time.monotonic()
        result = await runtime.run(agent, "Read every page")
        last = server.model.requests_to(model)[-1]
    size = sum(map(len, last.tool_results))
    print(f"ok={result.ok} in {time.monotonic() - began:.0f} s")
    print(f"the last request held {len(last.tool_results)} results, of {size:,} bytes")


if __name__ == "__main__":
    asyncio.run(main())
