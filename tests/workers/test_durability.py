import os
import sys

import aiohttp
import anyio
import pytest

from agentkit_client import AgentRuntime, Limits
from agentkit_client.testing import call, say
from tests.support.tools import Gate, kinds
from tests.workers import other_process

LEASE_SECONDS = 10


def launch(role, server, agent):
    command = [sys.executable, other_process.__file__, role, server.url, agent.name, agent.model]
    return anyio.open_process(command, stderr=None)


async def test_another_process_takes_a_run_over(server, runtime, make_agent):
    scripted = make_agent(call("lookup", order_id="1"), call("refund", order_id="1"), say("Done"))
    async with await launch("start_and_exit", server, scripted) as starter:
        execution_id = (await starter.stdout.receive()).decode()
        assert await starter.wait() == 0

    agent = other_process.support_agent(scripted.name, scripted.model)
    handle, events = await runtime.attach(execution_id, agent=agent), []
    async for event in handle.stream():
        events.append(event)
        if event.type == "waiting":
            await handle.approve()

    so_far = ["thinking", "tool_call", "tool_result", "thinking", "tool_call", "waiting"]
    rest = ["decision", "tool_result", "thinking", "text", "done"]
    assert kinds(events) == so_far + rest
    assert [each.result for each in events[-1].result.tool_calls] == [starter.pid, os.getpid()]


async def test_a_killed_worker_is_replaced(server, runtime, make_agent):
    replaced = anyio.Event()

    async def work() -> str:
        replaced.set()
        return "by the replacement"

    agent = make_agent(call("work"), say("ok"), tools=[work])
    async with await launch("hang_in_a_tool", server, agent) as worker:
        execution_id = (await worker.stdout.receive()).decode()
        worker.kill()

    handle = await runtime.attach(execution_id, agent=agent)
    with anyio.fail_after(30):
        await replaced.wait()
    result = await handle.wait_for_result()
    assert result.tool_calls[0].result == "by the replacement"


@pytest.mark.live_only
async def test_a_tool_that_outlasts_its_lease_runs_once(server, runtime, make_agent, caplog):
    gate = Gate()
    agent = make_agent(call("gate"), say("ok"), tools=[gate.tool])
    handle = await runtime.start(agent, "go")
    async with AgentRuntime(server.url) as rival:
        await rival.attach(handle.execution_id, agent=agent)
        await gate.reached.wait()
        with pytest.raises(TimeoutError, match="'gate' is running"):
            await handle.wait_for_result(timeout=LEASE_SECONDS + 4)
        gate.open()
        assert (await handle.wait_for_result()).ok
    assert (gate.entries, caplog.text) == (1, "")


@pytest.mark.on_server
async def test_a_call_that_is_offered_to_a_second_process_runs_once(server, make_agent):
    gate = Gate()
    agent = make_agent(call("gate"), say("ok"), tools=[gate.tool])
    only_one = Limits(max_tool_calls=1)  # so that the first polls no more
    async with AgentRuntime(server.url, agents=[agent], limits=only_one) as first:
        handle = await first.start(agent.name, "go")
        await gate.reached.wait()
        tasks = (await first.client.get_full_execution(handle.execution_id)).tasks
        (task,) = [each for each in tasks if each.task_type == "gate"]
        # What the server's sweeper does if it looks between two steps of a renewal.
        offer = {"taskId": task.task_id, "workflowInstanceId": handle.execution_id}
        offer |= {"status": "IN_PROGRESS", "callbackAfterSeconds": 0}
        async with AgentRuntime(server.url, agents=[agent]) as second:
            while not (await second.health()).running_tools:
                async with aiohttp.request("POST", f"{server.url}/tasks", json=offer) as reply:
                    reply.raise_for_status()
            while (await second.health()).running_tools and gate.entries == 1:
                pass
            gate.open()
            assert ((await handle.wait_for_result()).ok, gate.entries) == (True, 1)
