"""An OpenAI Agents SDK agent on Conductor, with a durable approval.

Usage: python openai_refund.py [provider/model]
"""

import asyncio
import sys

from agents import Agent, function_tool

from agentkit_client import AgentRuntime


@function_tool(needs_approval=True)
async def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Refunded order {order_id}"


async def main(model: str = "openai/gpt-4o") -> None:
    support = Agent(name="Refund Desk", model=model, instructions="Help customers.", tools=[refund])
    async with AgentRuntime() as runtime:
        handle = await runtime.start(support, "Refund order 42")
        while pause := await handle.wait_until_waiting():
            print("Approving", pause.tool_calls)
            await handle.approve()
        print((await handle.wait_for_result()).text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
