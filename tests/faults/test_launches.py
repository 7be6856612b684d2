"""The server runs a child again if it fails before its parent has it on record."""

import uuid

import aiohttp
import pytest
from aiohttp import web

from agentkit_client import AgentRuntime, Op, Plan, ServerProfile, Step, tool
from agentkit_client.testing import call, faults, say
from tests.support.database import execute, undo_launch
from tests.support.gateway import gateway
from tests.support.tools import recorder

READ = "SELECT json_data FROM task WHERE task_id = :id"
WRITE = "UPDATE task SET json_data = :data WHERE task_id = :id"
CHARGES = []


async def charge():
    CHARGES.append("charged")
    raise ConnectionError("the bank hung up")


async def never_recorded(request, handler):
    return web.json_response({"taskId": "1", "workflowInstanceId": "1", "status": "SCHEDULED"})


@pytest.fixture
def refunding(make_agent):
    """An agent that calls a tool in each of two turns, and the calls."""
    refund, calls = recorder()
    steps = call("refund", order_id="1"), call("refund", order_id="2"), say("Refunded")
    return make_agent(*steps, tools=[refund]), calls


@pytest.mark.live_only
async def test_a_plan_that_fails_before_it_is_on_record_runs_once(server, runtime, make_agent):
    async def launch():
        while True:
            for task in (await runtime.client.get_full_execution(run_id)).tasks:
                if task.sub_workflow_id:
                    return task.task_id

    async def read_before_the_late_write(request):
        async with aiohttp.request("GET", f"{server.url}/tasks/{task_id}") as reply:
            body = await reply.read()
        looks.append(len(CHARGES))
        if len(looks) == 2:
            await execute(server, WRITE, id=task_id, data=recorded)
        return web.Response(body=body)

    CHARGES.clear()
    charging, looks = tool(charge, name=f"charge_{uuid.uuid4().hex[:8]}"), []
    agent = make_agent(strategy="plan_execute", tools=[charging])
    await runtime.deploy(agent)
    plan = Plan([Step("only", Op(charging))])
    run_id = (await runtime.start(agent.name, "go", plan=plan)).execution_id
    task_id = await launch()
    [(recorded,)] = await execute(server, READ, id=task_id)
    await undo_launch(server, task_id)

    late = web.get(f"/api/tasks/{task_id}", read_before_the_late_write)
    async with gateway(server, [late]) as url, AgentRuntime(url) as worker:
        result = await (await worker.attach(run_id, agent=agent)).wait_for_result(check=False)
    assert (CHARGES, set(looks)) == (["charged"], {0})
    assert [each.error for each in result.tool_calls] == ["ConnectionError: the bank hung up"]


@pytest.mark.stub_only
@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_each_launch_above_a_call_is_checked_once(server, make_agent, refunding, depth):
    agent, calls = refunding
    for _ in range(depth):
        agent = make_agent(agents=[agent], strategy="sequential")
    async with AgentRuntime(server.url) as runtime:
        await runtime.run(agent, "go")
    assert (calls, server.hits["task"]) == (["1", "2"], depth)


@pytest.mark.stub_only
@pytest.mark.parametrize("fault", [never_recorded, faults.status(403)])
async def test_a_launch_that_cannot_be_confirmed_goes_on(
    server, runtime, make_agent, refunding, fault
):
    member, calls = refunding
    server.inject("task", fault, times=None)
    result = await runtime.run(make_agent(agents=[member], strategy="sequential"), "go")
    assert (result.text, calls) == ("Refunded", ["1", "2"])
    assert server.hits["task"] > 0


@pytest.mark.stub_only
async def test_a_server_without_the_fault_is_not_asked(server, make_agent, refunding):
    member, calls = refunding
    profile = ServerProfile(relaunches_failed_children=False)
    async with AgentRuntime(server.url, profile=profile) as runtime:
        await runtime.run(make_agent(agents=[member], strategy="sequential"), "go")
    assert (calls, server.hits["task"]) == (["1", "2"], 0)
