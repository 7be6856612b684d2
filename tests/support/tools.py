"""Tools that remember their calls, or wait to be let go."""

import asyncio

import anyio

from agentkit_client import tool
from agentkit_client.testing import call


def transfer(message):
    """A step that calls the one transfer tool on offer."""

    def step(request):
        (name,) = (name for name in request.tools if "_transfer_to_" in name)
        return call(name, message=message)

    return step


def recorder(name="refund", **options):
    """A tool that takes an `order_id`, and the list of the ids that it was called with."""
    calls = []

    async def record(order_id: str) -> str:
        calls.append(order_id)
        return f"done {order_id}"

    return tool(record, name=name, **options), calls


class Gate:
    """Its `tool`, or its `step` in a script, signals `reached` and then waits for `open()`."""

    def __init__(self):
        self.reached = anyio.Event()
        self.entries = 0
        self._opened = anyio.Event()
        self.tool = tool(self._pass, name="gate")

    def open(self):
        self._opened.set()

    def step(self, then):
        async def held(request):
            await self._pass()
            return then

        return held

    async def _pass(self) -> str:
        self.entries += 1
        self.reached.set()
        await self._opened.wait()
        return "passed"


def our_tasks():
    return [task for task in asyncio.all_tasks() if task.get_name().startswith("agentkit_client")]


async def collect(events):
    return [event async for event in events]


async def until_waiting(handle, what):
    while what not in ((await handle.status()).holdup or ""):
        pass


async def approve(handle, pause):
    await handle.approve(pause=pause)


def shown(calls):
    """The name and the arguments of each."""
    return [(each.name, each.args) for each in calls]


def kinds(events):
    """The types of the events, without the deltas, which depend on timing."""
    return [each.type for each in events if each.type != "delta"]
