"""Cancellation, closing and stray exceptions that come at a bad moment."""

import asyncio
import threading

import anyio
import pytest

from agentkit_client import AgentError, AgentRuntime, RuntimeClosedError, tool
from agentkit_client.testing import call, say
from tests.support.tools import collect, our_tasks, recorder

pytestmark = pytest.mark.stub_only


class Stray(BaseException):
    pass


STRAYS = [Stray(), SystemExit(3), asyncio.CancelledError(), BaseExceptionGroup("all", [Stray()])]


def held(reached, released):
    async def fault(request, handler):
        reply = await handler(request)
        reached.set()
        await released.wait()
        return reply

    return fault


async def test_the_tools_of_a_cancelled_start_are_served(server, runtime, make_agent):
    refund, calls = recorder()
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    begun, released = anyio.Event(), anyio.Event()
    server.inject("decide", held(begun, released))
    start = asyncio.create_task(runtime.start(agent, "go"))
    await begun.wait()
    start.cancel()
    await asyncio.wait([start])
    released.set()

    [run] = await collect(runtime.runs(agent=agent.name))
    result = await (await runtime.attach(run.execution_id)).wait_for_result(timeout=9)
    assert (result.ok, calls) == (True, ["1"])


async def test_a_start_that_returns_during_closing_leaves_nobody_waiting(server, make_agent, gate):
    begun, released = anyio.Event(), anyio.Event()

    async def start_late():
        with pytest.raises(RuntimeClosedError):
            await runtime.run(make_agent(gate.step(say("never"))), "go", timeout=9)
        gate.open()

    async def release_on_close():
        with pytest.raises(RuntimeClosedError):
            await busy.wait_for_result()
        released.set()

    async with AgentRuntime(server.url, shutdown_grace=20) as runtime:
        busy = await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
        await gate.reached.wait()
        server.inject("start", held(begun, released))
        waiters = asyncio.gather(start_late(), release_on_close())
        await begun.wait()
    await waiters


async def test_cancelling_the_exit_ends_the_grace_and_leaves_nothing(server, make_agent, gate):
    started = asyncio.Future()

    async def use():
        async with AgentRuntime(server.url, shutdown_grace=999) as runtime:
            agent = make_agent(call("gate"), say("ok"), tools=[gate.tool])
            started.set_result(await runtime.start(agent, "go"))
            await gate.reached.wait()

    user = asyncio.create_task(use())
    with pytest.raises(RuntimeClosedError):
        await (await started).wait_for_result()
    user.cancel()
    await asyncio.wait([user])
    assert (user.cancelled(), our_tasks()) == (True, [])


async def test_cancelling_the_runtimes_tasks_reaches_waiters_as_an_error(server, make_agent, gate):
    async with AgentRuntime(server.url) as runtime:
        handle = await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
        await gate.reached.wait()
        for task in our_tasks():
            task.cancel()
        with pytest.raises(RuntimeClosedError, match="cancelled"):
            await handle.wait_for_result(timeout=9)
    assert our_tasks() == []


@pytest.mark.parametrize("stray", STRAYS, ids=lambda stray: type(stray).__name__)
async def test_whatever_a_tool_raises_is_that_calls_error(runtime, make_agent, stray):
    async def on_loop():
        raise stray

    def on_thread():
        raise stray

    agent = make_agent(call("on_loop"), call("on_thread"), say("ok"), tools=[on_loop, on_thread])
    result = await runtime.run(agent, "go", timeout=9)
    assert [each.error.split(":")[0] for each in result.tool_calls] == [type(stray).__name__] * 2


@pytest.mark.parametrize("stray", STRAYS, ids=lambda stray: type(stray).__name__)
async def test_whatever_on_pause_raises_is_that_items_error(runtime, make_agent, stray):
    async def on_pause(handle, pause):
        raise stray

    agent = make_agent(
        lambda request: call("refund", order_id="1") if request.prompt == "pauses" else say("ok"),
        tools=[recorder(approval_required=True)[0]],
    )
    first, second = await collect(runtime.map(agent, ["pauses", "ends"], on_pause=on_pause))
    assert (type(first.error), first.error.__cause__, second.result.ok) == (AgentError, stray, True)


async def test_a_retry_does_not_overlap_a_thread_that_timed_out(runtime, make_agent):
    released, entries = threading.Event(), []

    @tool(timeout=0.05, retries=2)
    def slow():
        entries.append(released.is_set())
        released.wait(60)

    result = await runtime.run(make_agent(call("slow"), say("ok"), tools=[slow]), "go")
    released.set()
    assert (result.tool_calls[0].error, entries) == (
        "TimeoutError: no result after 0.05 s",
        [False],
    )
