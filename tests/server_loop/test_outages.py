"""A server that fails for everybody, and a record that is bad for one."""

import asyncio

import anyio
import pytest
from aiohttp import web

from agentkit_client import AgentError, AgentRuntime, HttpOptions, Limits
from agentkit_client.testing import call, faults, say
from tests.support.tools import Gate, recorder

pytestmark = pytest.mark.stub_only


async def start_many(runtime, agent, count):
    handles = [await runtime.start(agent, "go") for _ in range(count)]
    return asyncio.gather(*(each.wait_for_result() for each in handles), return_exceptions=True)


async def test_checks_that_hang_leave_room_for_leases(server, make_agent, gate):
    slow = Gate()
    http, limits = HttpOptions(max_connections=5), Limits(max_streams=0)
    async with AgentRuntime(server.url, http=http, limits=limits, shutdown_grace=0) as runtime:
        await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
        await gate.reached.wait()
        server.inject("execution", faults.mute(), times=None)
        waiting = await start_many(runtime, make_agent(slow.step(say("ok"))), 20)
        updates = server.hits["update"]
        with anyio.fail_after(20):  # the checks would time out after 30 s
            await server.until(lambda: server.hits["update"] == updates + 1)
            await server.until(lambda: server.hits["summary"])
    await waiting


async def test_a_long_outage_reaches_every_waiter(server, make_agent, gate):
    limits = Limits(checks_per_second=2, outage_timeout=0.5, max_streams=0)
    async with AgentRuntime(server.url, limits=limits) as runtime:
        results = await start_many(runtime, make_agent(gate.step(say("ok"))), 20)
        server.inject("*", faults.status(503), times=None)
        assert {error.status for error in await results} == {503}


async def test_an_unreadable_record_fails_its_own_run_only(server, runtime, make_agent, gate):
    async def garble(request, handler):
        if request.match_info["id"] != bad.execution_id:
            return await handler(request)
        task = {"taskType": "LLM_CHAT_COMPLETE", "referenceTaskName": "llm"}
        task["outputData"] = {"toolCalls": [7]}
        return web.json_response({"status": "COMPLETED", "tasks": [task]})

    good = asyncio.create_task(runtime.run(make_agent(gate.step(say("fine"))), "go"))
    serving = asyncio.create_task(runtime.serve(make_agent(say("ok"), tools=[recorder()[0]])))
    await gate.reached.wait()
    bad = await runtime.start(make_agent(say("ok")), "go")
    server.inject("execution", garble, times=None)
    with pytest.raises(AgentError, match=f"cannot read the record of run {bad.execution_id}"):
        await bad.wait_for_result()
    gate.open()
    assert ((await good).text, serving.done()) == ("fine", False)
    serving.cancel()
    await asyncio.wait([serving])


async def test_the_search_for_lost_calls_reads_every_page(server, make_agent):
    """Calls that another SDK's workers hold fill the first pages."""

    async def crowded(request, handler):
        start, size = int(request.query["start"]), int(request.query["size"])
        if "refund" not in request.query["query"]:
            return await handler(request)
        others = [{"taskId": "foreign"}] * (1000 - start)
        rest = request.clone(rel_url=request.rel_url.update_query(start=0))
        return web.json_response({"results": others[:size]}) if others else await handler(rest)

    async def foreign_task(request, handler):
        task = {"taskId": "foreign", "workflowInstanceId": "theirs", "workerId": "java-1"}
        is_foreign = request.path.endswith("/foreign")
        return web.json_response(task) if is_foreign else await handler(request)

    async def lose_the_call(request, handler):
        reply = await handler(request)
        if reply.body != b"[]" and not lost:
            lost.append(reply)
            return web.json_response([])
        return reply

    lost, (refund, calls) = [], recorder()
    for route, fault in [("search", crowded), ("task", foreign_task), ("poll", lose_the_call)]:
        server.inject(route, fault, times=None)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with (
        AgentRuntime(server.url, agents=[agent], limits=Limits(stall_after=0.2)),
        AgentRuntime(server.url, limits=Limits(stall_after=600)) as caller,
    ):
        assert (await caller.run(agent.name, "go", timeout=20)).ok
    assert (len(lost), calls) == (1, ["1"])
