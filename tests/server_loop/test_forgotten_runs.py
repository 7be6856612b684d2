"""A busy server can end a task and never take the step after it, or reopen a task that has ended.

That takes a race. These tests write its outcome into the server's database.
"""

import aiohttp
import anyio
import pytest
from aiohttp import web

from agentkit_client import AgentRuntime, Limits, Op, Plan, Status, Step
from agentkit_client.testing import call, fail, say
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
REOPEN_JOIN = """
    UPDATE task SET json_data = json_set(json_data, '$.status', 'IN_PROGRESS')
    WHERE task_id IN (SELECT task_id FROM workflow_to_task WHERE workflow_id = :id)
        AND json_data ->> 'taskType' = 'JOIN'
"""
END_CALL = """
    UPDATE task SET json_data = json_set(
        json_data, '$.status', :status, '$.outputData', json('{"result": "passed"}')
    )
    WHERE task_id IN (SELECT task_id FROM workflow_to_task WHERE workflow_id = :id)
"""
TELL_NO_PARENT = """
    UPDATE workflow SET json_data = json_remove(json_data, '$.parentWorkflowId')
    WHERE json_data ->> 'parentWorkflowId' = :id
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


@pytest.mark.parametrize("status", ["COMPLETED", "FAILED_WITH_TERMINAL_ERROR"])
async def test_a_plan_of_nothing_but_calls_gets_moving(server, runtime, make_agent, gate, status):
    agent = make_agent(strategy="plan_execute", tools=[gate.tool])
    handle = await runtime.start(agent, "go", plan=Plan([Step("only", Op("gate"))]))
    await gate.reached.wait()
    plan_id = (await runtime.client.get_execution(handle.execution_id)).tasks[-1].sub_workflow_id
    for statement in (END_CALL, FORGET):
        await execute(server, statement, id=plan_id, status=status)
    gate.open()
    result = await handle.wait_for_result(timeout=30, check=False)
    assert (result.ok, gate.entries) == (status == "COMPLETED", 1)


async def test_a_run_that_another_sdk_writes_by_hand_is_left_alone(server):
    async def post(path, **body):
        async with aiohttp.request("POST", server.url + path, json=body) as reply:
            return await reply.json(content_type=None)

    async def count_look(request):
        looks.append(request.match_info["id"])
        if len(looks) == 3:  # the first two have been acted on
            waiting.cancel()
        async with aiohttp.request(
            "GET", server.url + request.path_qs.removeprefix("/api")
        ) as reply:
            return web.Response(body=await reply.read())

    looks, waiting = [], anyio.CancelScope()
    run_id = (await post("/agent/execution", workflowName="by_hand"))["executionId"]
    step = {"taskDefName": "read", "referenceTaskName": "read", "type": "SIMPLE"}
    await post(f"/agent/{run_id}/tasks", **step)
    await execute(server, END_CALL, id=run_id, status="COMPLETED")
    async with (
        gateway(server, [web.get("/api/workflow/{id:[0-9a-f-]{36}}", count_look)]) as url,
        AgentRuntime(url, limits=Limits(stall_after=0.1)) as runtime,
    ):
        handle = await runtime.attach(run_id)
        with waiting:
            await handle.wait_for_result(check=False)
        assert (await runtime.client.get_execution(run_id)).status is Status.RUNNING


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


@pytest.mark.parametrize("ends_well", [True, False])
async def test_a_member_whose_end_its_team_has_missed(server, runtime, make_agent, gate, ends_well):
    member = make_agent(gate.step(say("Done") if ends_well else fail("out of credit")))
    handle = await runtime.start(make_agent(agents=[member], strategy="sequential"), "go")
    await gate.reached.wait()
    for statement in (TELL_NO_PARENT, FORGET):
        await execute(server, statement, id=handle.execution_id)
    gate.open()
    result = await handle.wait_for_result(timeout=60, check=False)
    assert (result.ok, gate.entries) == (ends_well, 1 if ends_well else 4)  # the server tries again
    assert ("Done" in result.text) if ends_well else ("out of credit" in result.reason)
