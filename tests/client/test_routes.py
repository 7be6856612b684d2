"""The contract that the stub shares with the real server, through `AgentClient`."""

import uuid

import pytest

from agentkit_client import (
    AgentAPIError,
    AgentNotFoundError,
    AgentRequest,
    DefinitionError,
    RespondBody,
    Status,
)
from agentkit_client.testing import call, say
from agentkit_client.wire import AgentConfig, ServerEvent, ToolConfig
from tests.support import canned
from tests.support.database import skip_on_a_cluster, until_pause_settles
from tests.support.search_index import listed
from tests.support.tools import Gate, collect

pytestmark = pytest.mark.conductor_only

GUARDED = ToolConfig(name="unserved", input_schema={"type": "object"}, approval_required=True)


@pytest.fixture
def client(runtime):
    return runtime.client


@pytest.fixture
def define(server):
    def define(*steps, **fields):
        name = f"raw_{uuid.uuid4().hex[:8]}"
        return AgentConfig(name=name, model=server.model.add(steps), **fields)

    return define


async def start(client, config):
    return (await client.start_agent(AgentRequest(agent_config=config, prompt="go"))).execution_id


@pytest.fixture
async def paused(runtime, define):
    execution_id = await start(runtime.client, define(call("unserved", n=1), tools=[GUARDED]))
    handle = await runtime.attach(execution_id)
    await handle.wait_until_waiting()
    yield execution_id
    await handle.cancel()


async def test_the_life_of_a_definition(client, define):
    config = define(say("ok"), tools=[GUARDED])
    request = AgentRequest(agent_config=config)
    assert (await client.compile_agent(request)).required_workers == ["unserved"]
    deployed = await client.deploy_agent(request)
    assert (deployed.agent_name, deployed.execution_id) == (config.name, None)
    assert config.name in [agent.name for agent in await client.list_agents()]
    assert (await client.get_agent(config.name, 1))["model"] == config.model
    await client.delete_agent(config.name)
    with pytest.raises(AgentNotFoundError):
        await client.get_agent(config.name)


async def test_a_finished_run_in_every_view(server, client, define):
    skip_on_a_cluster(server, "it reads one node's own events")
    execution_id = await start(client, define(say("hi")))
    events = await collect(client.stream_sse(execution_id))
    assert [(event.id, event.type) for event in events] == [(1, "thinking"), (2, "done")]
    assert await collect(client.stream_sse(execution_id, last_event_id=1)) == events[1:]

    status = await client.get_agent_status(execution_id)
    assert (status.is_complete, status.output["result"]) == (True, "hi")
    assert (await client.get_execution(execution_id)).token_usage.total_tokens == 15
    assert (await client.get_full_execution(execution_id)).aggregate_token_usage.total_tokens == 15


async def test_a_rejection(server, client, paused):
    await until_pause_settles(server, paused)
    status = await client.get_agent_status(paused)
    assert (status.is_waiting, status.pending_tool.tool_calls[0].args["n"]) == (True, 1)
    await client.respond(paused, RespondBody(approved=False, reason="No"))
    await collect(client.stream_sse(paused))

    status = await client.get_agent_status(paused)
    assert (status.status, status.reason_for_incompletion) == (Status.COMPLETED, "No")
    with pytest.raises(AgentAPIError, match="No pending HUMAN task") as raised:
        await client.respond(paused, {"approved": True})
    assert raised.value.status == 500


async def test_a_pushed_event_reaches_a_handle(server, runtime, client, paused):
    skip_on_a_cluster(server, "a pushed event stays on its node")
    await client.push_event(paused, ServerEvent(type="thinking", content="Weighing it up"))
    async for event in (await runtime.attach(paused)).stream():
        if event.type == "thinking" and event.text:
            break
    assert event.text == "Weighing it up"


async def test_a_cancelled_run_stays_as_it_is(client, paused):
    await client.cancel_agent(paused, "First")
    await client.cancel_agent(paused, "Second")
    with pytest.raises(AgentAPIError) as raised:
        await client.resume_agent(paused)
    assert raised.value.status == 409
    assert (await client.get_agent_status(paused)).reason_for_incompletion == "First"


async def test_paging_over_executions(runtime, client, make_agent):
    agent = make_agent(say("ok"))
    ids = [(await runtime.run(agent, "go")).execution_id for _ in range(5)]
    page = await client.list_executions(agent_name=agent.name, size=2)
    assert (page.total_hits, len(page.results)) == (5, 2)
    found = await collect(client.iter_executions(agent_name=agent.name, page_size=2))
    assert [each.execution_id for each in found] == ids[::-1]
    assert (await client.list_executions(agent_name=agent.name, status="failed")).results == []


@pytest.mark.live_only
async def test_sorting_and_searching(runtime, client, make_agent):
    agent = make_agent(say("ok"))
    prompts = ["refund order 1", "order a refund", "O'Brien's refund order"]
    first, second, third = [(await runtime.run(agent, each)).execution_id for each in prompts]
    await listed(runtime, 3, agent=agent.name, status="COMPLETED")

    async def found(**filters):
        pages = client.iter_executions(agent_name=agent.name, page_size=2, **filters)
        return [each.execution_id for each in await collect(pages)]

    assert await found(sort="startTime") == [first, second, third]
    assert await found(sort=" end_time: desc") == [third, second, first]
    assert await found(sort="status:DESC") == [third, second, first]
    assert await found(sort="execution_id") == sorted([first, second, third])
    assert await found(free_text=" refund order\n") == [third, first]


@pytest.mark.stub_only
@pytest.mark.parametrize("sort", ["started", "executionTime:ASC", "startTime:up", ""])
async def test_an_order_that_the_server_would_ignore(client, sort):
    with pytest.raises(DefinitionError, match="startTime, endTime"):
        await client.list_executions(sort=sort)


@pytest.mark.stub_only
async def test_text_that_postgresql_refuses_is_sent_again_as_a_phrase(server, client):
    refusal = {"message": 'ERROR: syntax error in tsquery: "O\'Brien in C:\\"'}
    server.inject("*", canned.json_reply(refusal, 500))
    server.inject("*", canned.spy(seen := []))
    await client.list_executions(free_text="O'Brien in C:\\")
    assert [request.query["freeText"] for request, _ in seen] == [r"'O''Brien in C:\\'"]


@pytest.mark.stub_only
@pytest.mark.parametrize("field", ["agent_name", "status", "sort"])
async def test_a_filter_cannot_extend_the_servers_query(client, field):
    with pytest.raises(DefinitionError):
        await client.list_executions(**{field: "x' OR status = 'RUNNING"})


@pytest.mark.parametrize("method", ["retry_execution", "restart_execution"])
@pytest.mark.parametrize("by_key", [False, True])
@pytest.mark.on_server
async def test_an_ended_run_is_taken_up_again(runtime, client, make_agent, method, by_key):
    gate = Gate()

    async def slow_at_first(request):
        return say("second wind") if gate.entries else await gate.step(say("too late"))(request)

    agent = make_agent(slow_at_first)
    handle = await runtime.start(agent, "go", idempotency_key="once")
    await gate.reached.wait()
    await handle.cancel()
    assert not (await handle.wait_for_result(check=False)).ok

    await getattr(client, method)(handle.execution_id)
    while not (await client.get_agent_status(handle.execution_id)).status.ended:
        pass  # so that the status does not give the retry away
    if by_key:
        again = await runtime.start(agent, "go", idempotency_key="once")
    else:
        again = await runtime.attach(handle.execution_id)
    assert (await again.wait_for_result()).text == "second wind"
    gate.open()


@pytest.mark.live_only
async def test_inspect_plan(client, define):
    tool = ToolConfig(name="fetch", input_schema={"type": "object"})
    config = define(strategy="plan_execute", planner=define(), tools=[tool])

    def plan_of(name):
        return {"steps": [{"id": "a", "operations": [{"tool": name, "args": {}}]}]}

    assert (await client.inspect_plan(config, plan_of("fetch"))).error is None
    assert "missing" in (await client.inspect_plan(config, plan_of("missing"))).error
