"""A chat that streams, remembers, looks orders up, and asks you before it refunds one.

make demo-model                                                        on a model that it sets up
make demo-model MODEL_URL=http://127.0.0.1:11434/v1 MODEL_NAME=qwen3   on a server of yours
make demo-model ARGS=--live                                            on Conductor, not a file
"""

import asyncio
import contextlib
import os
import sys
import tempfile
import threading

from agentkit_client import Agent, AgentError, AgentHandle, AgentRuntime, tool
from agentkit_client.models import OpenAIChat
from agentkit_client.testing import LocalConductor

ORDERS = {"42": "a teapot, delivered broken", "43": "two cups, still on their way"}


def look_up(order_id: str) -> str:
    """Find out what an order holds and where it is."""
    return ORDERS.get(order_id, "there is no such order")


@tool(approval_required=True)
async def refund(order_id: str) -> str:
    """Refund an order."""
    return f"order {order_id} is refunded"


async def typed(question: str) -> str | None:
    """A line of input, or `None` at its end. A daemon thread lets Ctrl-C end the wait."""
    print(question, end="", flush=True)
    loop = asyncio.get_running_loop()
    line = loop.create_future()
    threading.Thread(
        target=lambda: loop.call_soon_threadsafe(line.set_result, sys.stdin.readline()), daemon=True
    ).start()
    return (await line).strip() if await line else None


async def show(handle: AgentHandle) -> None:
    draft, written = None, ""
    async for event in handle.stream(check=False):
        if event.type == "delta":
            if draft != (event.turn, event.attempt):
                print("\n" * bool(written) + "agent> ", end="")
                draft, written = (event.turn, event.attempt), ""
            print(event.text, end="", flush=True)
            written += event.text
        elif event.type == "tool_result":
            print(f"  {event.name}: {event.error or event.result}")
        elif event.type == "waiting":
            calls = ", ".join(f"{each.name}({each.args})" for each in event.pause.tool_calls)
            answer = await typed(f"  Allow {calls}? [y/N] ") or ""
            await (handle.approve() if answer.lower() in ("y", "yes") else handle.reject())
    result = await handle.wait_for_result(check=False)
    if result.text.strip() != written.strip():  # deltas are only a preview
        print("\n" * bool(written) + f"agent> {result.text}", end="")
    print("" if result.ok else f" [{result.reason or result.finish_reason}]")


async def main() -> None:
    key = os.environ.get("MODEL_KEY") or "none"
    support = Agent(
        name="support",
        model=OpenAIChat(os.environ["MODEL_NAME"], base_url=os.environ["MODEL_URL"], api_key=key),
        instructions="You help the customers of a tea shop. Be brief.",
        tools=[look_up, refund],
        max_tokens=400,
    )
    async with contextlib.AsyncExitStack() as stack:
        url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/agents.db"
        if "--live" in sys.argv:
            print("Starting Conductor: about 30 s, after a first download of 458 MB.", flush=True)
            url = (await stack.enter_async_context(LocalConductor())).url
        runtime = await stack.enter_async_context(AgentRuntime(url))
        print("Try “Refund order 42”. End with Ctrl-D.")
        chat = runtime.conversation(support, "demo")
        while (prompt := await typed("you> ")) is not None:
            if prompt:
                await show(await chat.start(prompt))


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(main())
    except AgentError as error:
        sys.exit(str(error))
