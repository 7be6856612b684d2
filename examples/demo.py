"""A run pauses for approval, its process is killed, and a second process finishes it.

make demo        on a file
make demo-live   on a real Conductor

The model is scripted. To use a real one, set AGENT_MODEL and its provider's key.
"""

import asyncio
import contextlib
import os
import sys
import tempfile

from agentkit_client import Agent, AgentError, AgentRuntime, tool
from agentkit_client.testing import LocalConductor, ScriptedModel, call, say

SCRIPT = [
    call("look_up", order_id="42"),
    call("refund", order_id="42", amount=19.5),
    say("I have refunded 19.50 for order 42."),
]


def report(text: str) -> None:
    print(f"[process {os.getpid()}] {text}", flush=True)


def look_up(order_id: str) -> dict[str, str | float]:
    """Find an order."""
    report(f"looks up order {order_id}")
    return {"order_id": order_id, "item": "teapot", "amount": 19.5}


@tool(approval_required=True)
async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    report(f"pays {amount:.2f} for order {order_id}")
    return "paid"


support = Agent(
    name="support",
    model=os.environ.get("AGENT_MODEL", "").strip() or "openai/scripted",
    instructions="Help customers. Look an order up before you refund it.",
    tools=[look_up, refund],
)


async def first_process(url: str) -> None:
    async with AgentRuntime(url) as runtime:
        handle = await runtime.start(support, "Refund order 42")
        report(f"waits for a person: {await handle.wait_until_waiting()}")
        await handle.wait_for_result()


async def second_process(url: str) -> None:
    async with AgentRuntime(url) as runtime:
        while not (pauses := [each async for each in runtime.pauses()]):  # noqa: ASYNC110
            await asyncio.sleep(0.1)  # Conductor's index is a moment behind
        handle = await runtime.attach(pauses[0].root_id, agent=support)
        report("finds the pause in the store, and approves")
        await handle.approve("Checked the order", pause=pauses[0])
        report(f"gets the answer: {(await handle.wait_for_result()).text}")


async def main(live: bool) -> None:
    async with contextlib.AsyncExitStack() as stack:
        model = None
        if support.model == "openai/scripted":
            model = await stack.enter_async_context(ScriptedModel(SCRIPT))
            os.environ.update(model.secrets)
        url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/agents.db"
        if live:
            print("Starting Conductor: about 30 s, after a first download of 458 MB.", flush=True)
            url = (await stack.enter_async_context(LocalConductor(model))).url

        first = await asyncio.create_subprocess_exec(
            sys.executable, __file__, "--first", url, stdout=asyncio.subprocess.PIPE
        )
        line = b""
        while b"waits" not in line and (line := await first.stdout.readline()):
            print(line.decode(), end="")
        if not line or b"waits for a person: None" in line:
            await first.wait()
            sys.exit("The run ended without asking for approval.")
        first.kill()
        await first.communicate()
        print(f"[process {first.pid}] is killed")
        await second_process(url)


if __name__ == "__main__":
    try:
        is_first = "--first" in sys.argv
        asyncio.run(first_process(sys.argv[-1]) if is_first else main("--live" in sys.argv))
    except AgentError as error:
        sys.exit(str(error))
