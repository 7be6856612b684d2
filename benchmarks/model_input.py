"""What the model is sent in a run of eight calls that return 2 KB each."""

import asyncio
import itertools
import os

import msgspec

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import call, say
from benchmarks import stores


async def read_page(number: int) -> str:
    """Read one page of the report."""
    return f"Page {number}. " + "Revenue rose by a tenth. " * 80


async def main():
    script = [*(call("read_page", number=number) for number in range(8)), say("Read.")]
    async with stores.started(live=False) as server, AgentRuntime(server.url) as runtime:
        model = server.model.add(script)
        agent = Agent(name="reader", model=model, instructions="Answer.", tools=[read_page])
        await runtime.run(agent, "Read the report.")
    sent = [
        msgspec.json.encode([request.body.get(part) for part in ("tools", "instructions", "input")])
        for request in server.model.requests
    ]
    # A provider's cache covers what begins as the request before did.
    cached = sum(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(sent))  # noqa: RUF071
    total = sum(map(len, sent))
    print(f"{len(sent)} requests have {total:,} bytes, of which {total - cached:,} are uncached.")


if __name__ == "__main__":
    asyncio.run(main())
