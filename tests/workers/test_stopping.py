"""Calls that end early: the run is cancelled, the time is up, or the runtime closes."""

import threading
import time

import anyio
import pytest

from agentkit_client import AgentRuntime, Limits, ToolContext, tool
from agentkit_client.testing import call, say
from tests.support.tools import Gate


class Chore:
    """A `def` tool that works until its context says to stop."""

    def __init__(self, **options):
        self.begun, self.stopped = threading.Event(), threading.Event()
        self.tool = tool(self._work, name="chore", **options)

    def _work(self, context: ToolContext) -> str:
        if self.stopped.is_set():
            return "whole"
        self.begun.set()
        give_up = time.monotonic() + 60
        while not context.cancelled and time.monotonic() < give_up:
            time.sleep(0.01)
        self.stopped.set()
        return "half"


async def happened(event):
    return await anyio.to_thread.run_sync(event.wait, 30)


@pytest.mark.parametrize("in_a_team", [False, True])
async def test_cancelling_from_elsewhere_stops_the_tools(server, runtime, make_agent, in_a_team):
    begun, cancelled, chore = anyio.Event(), anyio.Event(), Chore()

    async def wait():
        begun.set()
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    agent = make_agent([call("wait"), call("chore")], say("ok"), tools=[wait, chore.tool])
    if in_a_team:
        agent = make_agent(agents=[agent], strategy="sequential")
    handle = await runtime.start(agent, "go")
    await begun.wait()
    assert await happened(chore.begun)
    assert not chore.stopped.is_set()
    async with AgentRuntime(server.url) as elsewhere:
        await (await elsewhere.attach(handle.execution_id)).cancel()
    await cancelled.wait()
    assert await happened(chore.stopped)
    assert (await handle.wait_for_result(check=False)).status == "TERMINATED"


@pytest.mark.stub_only
async def test_a_thread_past_its_timeout_is_asked_to_stop(runtime, make_agent):
    chore = Chore(timeout=0.2, retries=1)
    result = await runtime.run(make_agent(call("chore"), say("ok"), tools=[chore.tool]), "go")
    assert result.tool_calls[0].error == "TimeoutError: no result after 0.2 s"
    assert await happened(chore.stopped)


@pytest.mark.stub_only
async def test_a_thread_that_stops_for_closing_is_run_again(server, runtime, make_agent):
    chore = Chore()
    agent = make_agent(call("chore"), say("ok"), tools=[chore.tool])
    async with AgentRuntime(server.url, shutdown_grace=0) as closing:
        started = await closing.start(agent, "go")
        assert await happened(chore.begun)
    result = await (await runtime.attach(started.execution_id, agent=agent)).wait_for_result()
    assert result.tool_calls[0].result == "whole"


@pytest.mark.stub_only
async def test_the_wait_for_a_thread_counts_towards_the_timeout(server, make_agent):
    chore, entries = Chore(), []
    quick = tool(lambda: entries.append(1), name="quick", timeout=0.1)
    async with AgentRuntime(server.url, limits=Limits(max_threads=1), shutdown_grace=0) as runtime:
        await runtime.start(make_agent(call("chore"), say("ok"), tools=[chore.tool]), "go")
        assert await happened(chore.begun)
        result = await runtime.run(make_agent(call("quick"), say("ok"), tools=[quick]), "go")
    error = "TimeoutError: no result after 0.1 s: no thread was free"
    assert (result.tool_calls[0].error, entries) == (error, [])


@pytest.mark.parametrize("wraps", [False, True])
async def test_a_tool_that_awaits_a_run_at_closing_is_handed_back(
    server, runtime, make_agent, wraps
):
    gate = Gate()
    expert = make_agent(gate.step(say("42")))

    async def consult():
        try:
            return (await current.run(expert, "go")).text
        except Exception as error:
            if wraps:
                raise LookupError("no expert") from error
            raise

    agent = make_agent(call("consult"), say("ok"), tools=[consult])
    async with AgentRuntime(server.url) as current:
        started = await current.start(agent, "go")
        await gate.reached.wait()
    current = runtime
    gate.open()
    result = await (await runtime.attach(started.execution_id, agent=agent)).wait_for_result()
    assert [(each.result, each.error) for each in result.tool_calls] == [("42", None)]
