"""Runs and queues that are too many to ask about one by one."""

import asyncio

import anyio
import pytest
from aiohttp import web

from agentkit_client import AgentRuntime, Limits
from agentkit_client.testing import call, faults, say
from tests.support.canned import heartbeats, sse, thought
from tests.support.tools import Gate, collect, recorder

# Routine checks are so rare that only the search index can tell of anything.
UNCHECKED = Limits(max_streams=0, checks_per_second=0.001)


async def spend_the_budget(runtime, make_agent):
    await runtime.run(make_agent(say("ok")), "go")


@pytest.mark.parametrize("in_a_team", [False, True])
async def test_the_index_tells_of_pauses_answers_and_ends(server, runtime, make_agent, in_a_team):
    refund, calls = recorder(approval_required=True)
    steps = call("refund", order_id="1"), call("refund", order_id="2"), say("never")
    agent = make_agent(*steps, tools=[refund])
    if in_a_team:
        team = make_agent(agents=[agent], strategy="sequential")
        agent = make_agent(agents=[team], strategy="sequential")
    async with AgentRuntime(server.url, limits=UNCHECKED) as watching:
        await spend_the_budget(watching, make_agent)
        handle = await watching.start(agent, "go")
        elsewhere, pauses = await runtime.attach(handle.execution_id), []
        async for event in handle.stream(check=False):
            if event.type == "waiting":
                pauses.append(event.pause)
                await (elsewhere.cancel() if calls else elsewhere.approve(pause=event.pause))
    assert (event.result.status, len(pauses), calls) == ("TERMINATED", 2, ["1"])


@pytest.mark.stub_only
async def test_paused_runs_are_not_checked_one_by_one(server, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with AgentRuntime(server.url, limits=Limits(max_streams=0)) as watching:
        handles = [await watching.start(agent, "go") for _ in range(100)]
        await asyncio.gather(*(handle.wait_until_waiting() for handle in handles))
        searches = server.hits["search"]
        await server.until(lambda: server.hits["search"] >= searches + 5)
        began, before = anyio.current_time(), server.hits["execution"]
        await server.until(lambda: server.hits["execution"] >= before + 8)
        assert anyio.current_time() - began > 1  # they would be checked 50 times a second
        with pytest.raises(TimeoutError, match="it is paused for approval"):
            await handles[49].wait_for_result(timeout=0)
        await (await runtime.attach(handles[50].execution_id)).approve()
        assert (await handles[50].wait_for_result(timeout=20)).ok


async def finds_nothing(request, handler):
    return web.json_response({"totalHits": 0, "results": []})


@pytest.mark.stub_only
@pytest.mark.parametrize("fault", [finds_nothing, faults.status(403)])
async def test_without_an_index_paused_runs_are_checked(server, runtime, make_agent, fault):
    for route in ("search", "workflows"):
        server.inject(route, fault, times=None)
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with AgentRuntime(server.url, limits=Limits(max_streams=0)) as watching:
        handles = [await watching.start(agent, "go") for _ in range(60)]
        await asyncio.gather(*(handle.wait_until_waiting() for handle in handles))
        await server.until(lambda: server.hits["search"])
        before = server.hits["execution"]
        with anyio.fail_after(30):  # at the rate for runs that the index looks after, 48 s
            await server.until(lambda: server.hits["execution"] >= before + 120)


@pytest.mark.stub_only
async def test_a_paused_run_gives_its_stream_to_one_that_moves(server, make_agent, gate):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with AgentRuntime(server.url, limits=Limits(max_streams=1)) as runtime:
        await (await runtime.start(agent, "go")).wait_until_waiting()
        moving = asyncio.create_task(runtime.run(make_agent(gate.step(say("ok"))), "go"))
        with anyio.fail_after(20):  # a paused run gives it up after 30 s anyway
            await server.until(lambda: server.hits["stream"] == 2)
        gate.open()
        assert (await moving).ok


@pytest.mark.stub_only
async def test_an_end_on_another_node_is_found_without_a_routine_check(server, make_agent):
    server.inject("stream", sse(thought(1, "on this node"), then=heartbeats), times=None)
    async with AgentRuntime(server.url, limits=Limits(checks_per_second=0.001)) as runtime:
        for text in "123":  # the budget has one turn
            assert (await runtime.run(make_agent(say(text)), "go", timeout=20)).text == text


@pytest.mark.stub_only
async def test_a_run_is_not_polled_while_the_index_is_first_to_know(
    server, runtime, make_agent, gate
):
    server.inject("stream", sse(thought(1, "on this node"), then=heartbeats))
    refund, _ = recorder(approval_required=True)
    pausing = make_agent(gate.step(call("refund", order_id="1")), tools=[refund])
    paused = await runtime.start(pausing, "go")
    await server.until(lambda: server.hits["execution"])
    gate.open()
    await paused.wait_until_waiting()
    await paused.cancel()
    await paused.wait_for_result(check=False)

    server.inject("stream", faults.status(404), times=None)
    held, began, before = Gate(), anyio.current_time(), server.hits.copy()
    running = asyncio.create_task(runtime.run(make_agent(held.step(say("ok"))), "go"))
    await server.until(lambda: (server.hits - before)["search"] >= 12)
    assert (server.hits - before)["execution"] <= (anyio.current_time() - began) / 5
    held.open()
    assert (await running).ok


def many_tools(make_agent, count=30):
    tools = [recorder(f"many_{n}")[0] for n in range(count)]
    steps = call("many_7", order_id="1"), call("many_29", order_id="2"), say("ok")
    return make_agent(*steps, tools=tools)


@pytest.mark.parametrize("is_served", [True, False], ids=["shared queues", "private queues"])
async def test_a_call_is_found_among_many_idle_queues(server, make_agent, is_served):
    agent = many_tools(make_agent)
    async with AgentRuntime(server.url, agents=[agent] if is_served else []) as runtime:
        result = await runtime.run(agent, "go", timeout=25)  # sooner than by the spot checks
    assert [each.result for each in result.tool_calls] == ["done 1", "done 2"]


@pytest.mark.stub_only
async def test_many_idle_queues_are_counted_rather_than_polled(server, make_agent):
    async with AgentRuntime(server.url, agents=[many_tools(make_agent)]):
        await server.until(lambda: server.hits["sizes"] == 4)
    assert server.hits["poll"] < 10


@pytest.mark.stub_only
async def test_queues_that_cannot_be_counted_are_polled(server, runtime, make_agent):
    server.inject("sizes", faults.status(404), times=None)
    agent = many_tools(make_agent)
    async with AgentRuntime(server.url, agents=[agent]):
        await server.until(lambda: server.hits["sizes"])
        assert (await runtime.run(agent.name, "go", timeout=25)).ok
    assert server.hits["sizes"] == 1


@pytest.mark.stub_only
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
