"""Functions as tools, one of which needs approval, and an agent as a tool."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, ToolContext, tool

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")


@tool(max_calls=3, timeout=10)
async def look_up(order_id: str) -> dict[str, float]:
    """Find what an order cost."""
    return {"total": 19.5}


@tool(approval_required=True)
def refund(order_id: str, amount: float, context: ToolContext) -> str:
    """Pay an amount back."""
    # A payment service would take context.call_id as its idempotency key.
    return f"Refunded {amount} on order {order_id}"


stylist = Agent(name="stylist", model=MODEL, instructions="Reword a note so that it sounds kind.")
clerk = Agent(
    name="clerk",
    model=MODEL,
    instructions="Settle refunds, and have the stylist word your reply.",
    tools=[look_up, refund, stylist],
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        handle = await runtime.start(clerk, "Please refund order 42")
        while pause := await handle.wait_until_waiting():
            print("Approving", pause.tool_calls)
            await handle.approve()
        print((await handle.wait_for_result()).text)


if __name__ == "__main__":
    asyncio.run(main())
