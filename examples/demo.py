"""An agent calls a tool, pauses for approval, and streams its way to a result.

make demo        on the stub server
make demo-live   on a real Conductor; set AGENT_MODEL and its API key to use a real model
"""

import asyncio
import os
import sys

from agentkit_client import Agent, AgentError, AgentRuntime, tool
from agentkit_client.testing import LocalConductor, StubServer, call, say

SCRIPT = [
    call("look_up", order_id="42"),
    call("refund", order_id="42", amount=19.5),
    say("I have refunded 19.50 for order 42."),
]


def look_up(order_id: str) -> dict[str, str | float]:
    """Find an order."""
    return {"order_id": order_id, "item": "teapot", "amount": 19.5}


@tool(approval_required=True)
async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"{amount:.2f} is on its way for order {order_id}"


async def refund_an_order(url: str, model: str) -> None:
    support = Agent(
        name="support",
        model=model,
        instructions="Help customers. Look an order up before you refund it.",
        tools=[look_up, refund],
    )
    async with AgentRuntime(url) as runtime:
        handle = await runtime.start(support, "Refund order 42")
        async for event in handle.stream():
            if event.type == "tool_call":
                print(f"call     {event.name}({event.args})")
            elif event.type == "tool_result":
                print(f"result   {event.error or event.result}")
            elif event.type == "waiting":
                print(f"paused   for {event.pause.tool_calls}; approving")
                await handle.approve("Checked the order")
            elif event.type == "done":
                print(f"answer   {event.result.text}")
                print(f"ended    {event.result.status}, {event.result.token_usage}")


async def main(live: bool) -> None:
    real_model = os.environ.get("AGENT_MODEL", "").strip() if live else ""
    if live:
        print(f"Starting a real Conductor server with {real_model or 'a scripted model'}.")
        print("That takes about 30 s, after a download of 458 MB the first time.", flush=True)
        server = LocalConductor(None if real_model else SCRIPT)
    else:
        print("This is the stub server with a scripted model. For the real one: make demo-live")
        server = StubServer(SCRIPT)
    async with server:
        await refund_an_order(server.url, real_model or "openai/scripted")


if __name__ == "__main__":
    try:
        asyncio.run(main(live="--live" in sys.argv))
    except AgentError as error:
        sys.exit(str(error))
