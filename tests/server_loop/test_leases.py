"""Polls and leases when the server is slow, silent or asked for many queues."""

import anyio
import pytest
from aiohttp import web

from agentkit_client import AgentRuntime
from agentkit_client.testing import call, faults, say
from tests.support.tools import recorder

pytestmark = pytest.mark.stub_only


def outlast_the_lease(server, *, hold_the_offer, on_update=None):
    """Refuse updates until a poll finds the task again; its reply awaits `hold_the_offer`."""
    offered_again = anyio.Event()

    async def update(request, handler):
        if not offered_again.is_set():
            return await faults.status(503)(request, handler)
        return await (on_update(request, handler) if on_update else handler(request))

    async def poll(request, handler):
        reply = await handler(request)
        if reply.body != b"[]":
            offered_again.set()
            await hold_the_offer()
        return reply

    server.inject("update", update, times=None)
    server.inject("poll", poll, times=None)


async def test_the_lease_is_kept_while_a_result_is_on_its_way(server, runtime, make_agent):
    refund, calls = recorder()
    reporting, renewed = anyio.Event(), anyio.Event()

    async def hold_the_result_until_a_renewal(request, handler):
        if b"COMPLETED" in await request.read():
            reporting.set()
            await renewed.wait()
        elif reporting.is_set():
            renewed.set()
        return await handler(request)

    server.inject("update", hold_the_result_until_a_renewal, times=None)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    assert ((await runtime.run(agent, "go", timeout=9)).ok, calls) == (True, ["1"])


async def test_a_renewal_without_a_reply_does_not_cost_the_lease(server, runtime, make_agent, gate):
    handle = await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
    await gate.reached.wait()
    server.inject("update", faults.mute())
    updates = server.hits["update"]
    with anyio.fail_after(10):  # the length of a lease
        await server.until(lambda: server.hits["update"] == updates + 2)
    gate.open()
    assert ((await handle.wait_for_result()).ok, gate.entries) == (True, 1)


async def test_no_renewal_crosses_a_result_that_is_not_overdue(server, runtime, make_agent, gate):
    """The real server would reopen the task, and the model would call the tool again."""
    handle = await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
    await gate.reached.wait()
    statuses = []

    async def be_slow(request, handler):
        statuses.append((await request.json())["status"])
        return await faults.delay(2.5)(request, handler)  # renewals are two seconds apart

    server.inject("update", be_slow, times=None)
    gate.open()
    assert (await handle.wait_for_result()).ok
    assert statuses[statuses.index("COMPLETED") :] == ["COMPLETED"]


async def test_a_result_waits_for_a_renewal_that_is_overdue(server, runtime, make_agent, gate):
    """The server carries it out even if we have given up on it, and would reopen the task."""
    handle = await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
    await gate.reached.wait()
    order, overtaken = [], anyio.Event()

    async def hold_one_renewal(request, handler):
        gate.open()
        await overtaken.wait()
        await anyio.sleep(1)  # a result that did not wait would come in this time
        order.append("the slow renewal")
        return await handler(request)

    async def note_the_update(request, handler):
        order.append((await request.json())["status"])
        overtaken.set()
        return await handler(request)

    server.inject("update", hold_one_renewal)
    server.inject("update", note_the_update, times=None)
    assert (await handle.wait_for_result()).ok
    assert order[order.index("the slow renewal") :][-1] == "COMPLETED"
    assert order.count("COMPLETED") == 1


async def test_a_late_result_follows_a_new_lease_and_the_poll_under_way(
    server, runtime, make_agent, gate
):
    """When an outage ends, all three are due at once. On the real server they would collide."""
    order, renewed = [], anyio.Event()

    async def note_the_update(request, handler):
        order.append((await request.json())["status"])
        reply = await handler(request)
        renewed.set()
        return reply

    async def until_well_after_a_renewal():
        await renewed.wait()
        await anyio.sleep(1)  # a slow reply, which a result that did not wait would overtake
        order.append("offer")

    handle = await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
    await gate.reached.wait()
    outlast_the_lease(server, hold_the_offer=until_well_after_a_renewal, on_update=note_the_update)
    gate.open()
    assert ((await handle.wait_for_result()).ok, gate.entries) == (True, 1)
    before_the_result = order[: order.index("COMPLETED")]  # a routine renewal may fall anywhere
    assert (before_the_result[0], "offer" in before_the_result) == ("IN_PROGRESS", True)
    assert order[-1] == "COMPLETED"


async def test_a_call_offered_again_as_its_late_result_arrives_runs_once(
    server, runtime, make_agent, gate
):
    """An outage outlasts the lease, and then a poll and the result cross."""
    reported = anyio.Event()
    agent = make_agent(call("gate"), call("gate"), say("ok"), tools=[gate.tool])
    handle = await runtime.start(agent, "go")
    await gate.reached.wait()
    outlast_the_lease(server, hold_the_offer=reported.wait)
    gate.open()
    async for event in handle.stream():
        if event.type == "tool_result":
            reported.set()
    assert (len(event.result.tool_calls), gate.entries) == (2, 2)


@pytest.mark.parametrize("while_reporting", [False, True])
async def test_a_call_that_a_busy_server_offers_twice_runs_once(
    server, make_agent, while_reporting
):
    """The second claim may have overwritten the result, so that is sent again."""
    offers, results, reported, polled_on = [], [], anyio.Event(), anyio.Event()

    async def offer_twice(request, handler):
        if len(offers) == 1:
            await reported.wait()
            if not while_reporting:
                await run.wait_for_result()
            offers.append(offers[0])
            return web.Response(body=offers[0], content_type="application/json")
        if offers:
            polled_on.set()
        reply = await handler(request)
        if reply.body != b"[]":
            offers.append(reply.body)
        return reply

    async def note_results(request, handler):
        reply = await handler(request)
        if (update := await request.json())["status"] == "COMPLETED":
            reported.set()
            if while_reporting:
                await polled_on.wait()
            results.append(update)
        return reply

    server.inject("poll", offer_twice, times=None)
    server.inject("update", note_results, times=None)
    refund, calls = recorder()
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with AgentRuntime(server.url, agents=[agent]) as runtime:
        run = await runtime.start(agent, "go")
        await polled_on.wait()
    assert (calls, results) == (["1"], [results[0]] * 2)
