import asyncio
import threading

import anyio
import pytest

from agentkit_client import AgentRuntime, RuntimeClosedError, ToolContext
from agentkit_client.testing import call, say
from tests.support.tools import Gate, our_tasks

SOONER_THAN_ANY_RESCUE = 9  # it bounds only the call: the server may stall on a later step


async def test_closing_and_reopening_strands_no_task(server, make_agent):
    calls = asyncio.Queue()

    async def refund(order_id: str):
        calls.put_nowait(order_id)

    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    for _ in range(3):
        async with AgentRuntime(server.url, agents=[agent]) as runtime:
            started = await runtime.start(agent.name, "go")  # its call meets the closing polls
        async with AgentRuntime(server.url, agents=[agent]) as runtime:
            handle = await runtime.attach(started.execution_id)
            assert await asyncio.wait_for(calls.get(), SOONER_THAN_ANY_RESCUE) == "1"
            assert (await handle.wait_for_result()).ok
    assert calls.empty()


async def test_a_tool_past_the_grace_is_handed_back(server, runtime, make_agent):
    begun, begun_again, call_ids = anyio.Event(), anyio.Event(), []

    async def work(context: ToolContext):
        call_ids.append(context.call_id)
        if not begun.is_set():
            begun.set()
            await anyio.sleep_forever()
        begun_again.set()
        return "second try"

    agent = make_agent(call("work"), say("ok"), tools=[work])
    async with AgentRuntime(server.url, shutdown_grace=0) as closing:
        started = await closing.start(agent, "go")
        await begun.wait()

    handle = await runtime.attach(started.execution_id, agent=agent)
    await asyncio.wait_for(begun_again.wait(), SOONER_THAN_ANY_RESCUE)
    [recorded] = (await handle.wait_for_result()).tool_calls
    assert (recorded.result, call_ids) == ("second try", [recorded.id] * 2)


async def test_closing_waits_for_a_def_tool(server, runtime, make_agent):
    begun, released, threads = threading.Event(), threading.Event(), []

    def work():
        threads.append(threading.current_thread())
        begun.set()
        return released.wait(60)

    async def release_on_close(handle):
        with pytest.raises(RuntimeClosedError):
            await handle.wait_for_result()
        released.set()

    agent = make_agent(call("work"), say("ok"), tools=[work])
    async with AgentRuntime(server.url, shutdown_grace=0) as closing:
        started = await closing.start(agent, "go")
        waiter = asyncio.create_task(release_on_close(started))
        await anyio.to_thread.run_sync(begun.wait)
    await waiter

    result = await (await runtime.attach(started.execution_id, agent=agent)).wait_for_result()
    assert (result.tool_calls[0].result, len(threads)) == (True, 1)


@pytest.mark.stub_only
async def test_nothing_is_left_behind(server, make_agent):
    gate = Gate()
    agent = make_agent(call("gate"), say("ok"), tools=[gate.tool])
    runtime = AgentRuntime(server.url, shutdown_grace=0)
    await asyncio.create_task(runtime.__aenter__())  # as a fixture does: in a task of its own
    await runtime.start(agent, "go")
    await gate.reached.wait()
    assert our_tasks() != []
    await asyncio.create_task(runtime.__aexit__(None, None, None))

    assert our_tasks() == []
    await server.until(lambda: server.open_streams == 0)
