"""The other side of the tests that need two processes. Arguments: role, URL, agent name, model."""

import os
import sys

import anyio

from agentkit_client import Agent, AgentRuntime, tool


def support_agent(name, model):
    @tool(approval_required=True)
    async def refund(order_id: str) -> int:
        return os.getpid()

    async def lookup(order_id: str) -> int:
        return os.getpid()

    return Agent(name=name, model=model, tools=[lookup, refund])


async def start_and_exit(runtime, name, model):
    handle = await runtime.start(support_agent(name, model), "go")
    await handle.wait_until_waiting()
    print(handle.execution_id, flush=True)


async def hang_in_a_tool(runtime, name, model):
    async def work() -> str:
        print(handle.execution_id, flush=True)
        await anyio.sleep_forever()

    handle = await runtime.start(Agent(name=name, model=model, tools=[work]), "go")
    await handle.wait_for_result()


async def main(role, url, *agent):
    async with AgentRuntime(url) as runtime:
        await globals()[role](runtime, *agent)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
