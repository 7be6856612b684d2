"""Runs and queues that are too many to ask about one by one."""

import asyncio

import pytest
from aiohttp import web

from agentkit_client import AgentRuntime, Limits
from agentkit_client.testing import call, faults, say
from tests.support.tools import collect, recorder


@pytest.mark.stub_only
async def test_paused_runs_are_not_checked_one_by_one(server, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with AgentRuntime(server.url, limits=Limits(max_streams=0)) as watching:
        handles = [await watching.start(agent, "go") for _ in range(60)]
        await asyncio.gather(*(handle.wait_until_waiting() for handle in handles))

        async def checks_during_two_searches():
            searches, checks = server.hits["search"], server.hits["workflow"]
            await server.until(lambda: server.hits["search"] >= searches + 2)
            return server.hits["workflow"] - checks

        while await checks_during_two_searches() > 10:  # one by one, there would always be 100
            pass
        with pytest.raises(TimeoutError, match="it is paused for approval"):
            await handles[49].wait_for_result(timeout=0)
        await (await runtime.attach(handles[50].execution_id)).approve()
        assert (await handles[50].wait_for_result(timeout=20)).ok


async def finds_nothing(request, handler):
    return web.json_response({"totalHits": 0, "results": []})


@pytest.mark.stub_only
@pytest.mark.parametrize("fault", [finds_nothing, faults.status(403)])
async def test_without_an_index_a_paused_run_is_still_followed(server, runtime, make_agent, fault):
    for route in ("search", "workflows"):
        server.inject(route, fault, times=None)
    refund, _ = recorder(approval_required=True)
    handle = await runtime.start(make_agent(call("refund", order_id="1"), tools=[refund]), "go")
    await handle.wait_until_waiting()
    async with AgentRuntime(server.url) as elsewhere:
        await (await elsewhere.attach(handle.execution_id)).cancel()
    assert (await handle.wait_for_result(check=False)).status == "TERMINATED"


def many_tools(make_agent, count=30):
    tools = [recorder(f"many_{n}")[0] for n in range(count)]
    steps = call("many_7", order_id="1"), call("many_29", order_id="2"), say("ok")
    return make_agent(*steps, tools=tools)


@pytest.mark.parametrize("is_served", [True, False], ids=["shared queues", "private queues"])
@pytest.mark.on_server
async def test_a_call_is_found_among_many_idle_queues(server, make_agent, is_served):
    agent = many_tools(make_agent)
    async with AgentRuntime(server.url, agents=[agent] if is_served else []) as runtime:
        result = await runtime.run(agent, "go", timeout=25)  # sooner than by the spot checks
    assert [each.result for each in result.tool_calls] == ["done 1", "done 2"]


@pytest.mark.stub_only
@pytest.mark.on_server
async def test_many_idle_queues_are_counted_rather_than_polled(server, make_agent):
    async with AgentRuntime(server.url, agents=[many_tools(make_agent)]):
        await server.until(lambda: server.hits["sizes"] == 4)
    assert server.hits["poll"] < 10


@pytest.mark.stub_only
@pytest.mark.on_server
async def test_queues_that_cannot_be_counted_are_polled(server, runtime, make_agent):
    server.inject("sizes", faults.status(404), times=None)
    agent = many_tools(make_agent)
    async with AgentRuntime(server.url, agents=[agent]):
        await server.until(lambda: server.hits["sizes"])
        assert (await runtime.run(agent.name, "go", timeout=25)).ok
    assert server.hits["poll"] >= 30


@pytest.mark.stub_only
@pytest.mark.on_server
async def test_results_from_the_record_count_towards_the_buffer(server, runtime, make_agent):
    async def grown(request, handler):
        reply = await handler(request)
        return web.Response(body=reply.body.replace(b'"done 1"', b'"%s"' % (b"x" * 2**20 * 12)))

    agent = make_agent([call("refund", order_id="1")] * 3, say("ok"), tools=[recorder()[0]])
    handle = await runtime.start(agent, "go")
    await handle.wait_for_result()
    server.inject("execution", grown, times=None)
    events = await collect((await runtime.attach(handle.execution_id)).stream())
    assert events[0].type == "gap"
    assert [len(event.result) for event in events if event.type == "tool_result"] == [
        12 * 2**20
    ] * 2
