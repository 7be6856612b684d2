"""A busy server can end a task and never take the step after it, or reopen a task that has ended.

That takes a race. These tests write its outcome into the server's database.
"""

import aiohttp
import pytest
from aiohttp import web

from agentkit_client import AgentRuntime, Limits, tool
from agentkit_client.testing import call, say
from tests.support.database import execute, until_pause_settles
from tests.support.gateway import gateway
from tests.support.tools import recorder

pytestmark = pytest.mark.live_only

APPROVE = """
    UPDATE task
    SET json_data = json_set(
        json_data, '$.status', 'COMPLETED', '$.outputData', json('{"approved": true}')
    )
    WHERE task_id IN (SELECT task_id FROM workflow_to_task WHERE workflow_id = :id)
        AND json_data ->> 'taskType' = 'HUMAN'
"""
REOPEN_CALL = """
    UPDATE task
    SET json_data = json_set(
        json_data, '$.status', 'SCHEDULED', '$.outputData', json('{"lease": 2}')
    )
    WHERE task_id IN (SELECT task_id FROM workflow_to_task WHERE workflow_id = :id)
        AND json_data ->> 'taskType' = 'gate'
"""
REOPEN_JOIN = """
    UPDATE task SET json_data = json_set(json_data, '$.status', 'IN_PROGRESS')
    WHERE task_id IN (SELECT task_id FROM workflow_to_task WHERE workflow_id = :id)
        AND json_data ->> 'taskType' = 'JOIN'
"""
FORGET = "DELETE FROM queue_message WHERE message_id = :id"


async def approve_and_forget(server, execution_id):
    await until_pause_settles(server, execution_id)
    await execute(server, APPROVE, id=execution_id)


@pytest.fixture
def refunding(make_agent):
    refund, calls = recorder(approval_required=True)
    return make_agent(call("refund", order_id="42"), say("Refunded"), tools=[refund]), calls


@pytest.mark.parametrize("in_a_team", [False, True])
async def test_a_waiter_gets_it_moving(server, runtime, make_agent, refunding, in_a_team):
    agent, calls = refunding
    if in_a_team:
        agent = make_agent(agents=[agent], strategy="sequential")
    handle = await runtime.start(agent, "go")
    await approve_and_forget(server, (await handle.wait_until_waiting()).execution_id)
    assert ((await handle.wait_for_result(timeout=60)).text, calls) == ("Refunded", ["42"])


async def test_whoever_answers_gets_it_moving_before_leaving(server, refunding):
    async def respond(request):
        await approve_and_forget(server, request.match_info["id"])
        return web.Response()

    agent, calls = refunding
    async with (
        gateway(server, [web.post("/api/agent/{id}/respond", respond)]) as url,
        AgentRuntime(url, limits=Limits(stall_after=600)) as runtime,
    ):
        handle = await runtime.start(agent, "go")
        await handle.wait_until_waiting()
        await handle.approve()
        assert ((await handle.wait_for_result(timeout=60)).text, calls) == ("Refunded", ["42"])


async def test_a_join_that_a_stale_write_has_reopened(server, runtime, make_agent, gate):
    steps = call("refund", order_id="42"), gate.step(say("Refunded"))
    handle = await runtime.start(make_agent(*steps, tools=[recorder()[0]]), "go")
    await gate.reached.wait()
    for statement in (REOPEN_JOIN, FORGET):
        await execute(server, statement, id=handle.execution_id)
    gate.open()
    assert (await handle.wait_for_result(timeout=60)).text == "Refunded"


async def test_a_model_waits_for_a_call_that_was_reopened(server, runtime, make_agent, gate):
    async def task_of(kind, status=None):
        while True:
            for task in (await runtime.client.get_full_execution(handle.execution_id)).tasks:
                if task.task_type == kind and status in (None, task.status):
                    return task

    asking = tool(gate.tool.function, name="gate", approval_required=True)
    agent = make_agent(call("gate"), say("Done"), tools=[asking])
    handle = await runtime.start(agent, "go")
    await handle.approve("Only this once", pause=await handle.wait_until_waiting())
    await gate.reached.wait()
    await handle.suspend()
    gate.open()
    await task_of("JOIN", "COMPLETED")
    await execute(server, REOPEN_CALL, id=handle.execution_id)
    await handle.resume()

    await task_of("WAIT")
    again = {"taskId": (await task_of("gate")).task_id, "workflowInstanceId": handle.execution_id}
    again |= {"status": "COMPLETED", "outputData": {"result": "passed"}}
    async with aiohttp.request("POST", f"{server.url}/tasks", json=again):
        result = await handle.wait_for_result()
    _, second = server.model.requests_to(agent.model)
    assert (result.text, [each.result for each in result.tool_calls]) == ("Done", ["passed"])
    assert (len(second.tool_results), "passed" in second.tool_results[0]) == (1, True)
    assert "Only this once" in second.text
