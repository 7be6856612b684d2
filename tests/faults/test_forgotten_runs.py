"""A busy server can end a task and never take the step after it.

That takes a race for the run's lock. These tests write its outcome into the server's database.
"""

import pytest
from aiohttp import web

from agentkit_client import AgentRuntime, Limits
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
