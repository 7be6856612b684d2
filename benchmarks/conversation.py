"""What a turn costs late in a conversation, beside an early one that has the same window."""

import asyncio
import statistics
import time
import uuid

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import say
from benchmarks import stores

WINDOW = 2_000  # tokens, which hold about fifteen of these turns


async def main(options):
    reached = []

    def model(request):
        reached.append(time.monotonic())
        return say(uuid.uuid4().hex * 8)

    async with stores.started(options.live) as server, AgentRuntime(server.url) as runtime:
        agent = Agent(name=f"chat_{uuid.uuid4().hex[:8]}", model=server.model.add([model]))
        delays = []
        for turn in range(1, options.turns + 1):
            began = time.monotonic()
            chat = runtime.conversation(agent, "long", max_history_tokens=WINDOW)
            await chat.run(uuid.uuid4().hex * 8)
            delays.append(reached[-1] - began)
            if turn in (50, options.turns):
                sent = len(server.model.requests[-1].messages)
                delay = statistics.median(delays[-10:]) * 1000
                print(f"Turn {turn}: {sent} messages reach the model after {delay:.0f} ms")
                if not options.live:
                    print(f"{stores.pages_in_use(server.folder / 'agents.db'):,} bytes are stored")


if __name__ == "__main__":
    parser = stores.parser(__doc__)
    parser.add_argument("--turns", type=int, default=500)
    asyncio.run(main(parser.parse_args()))
