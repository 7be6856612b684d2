"""An answer reaches the pause that it was meant for, once, or the caller is told."""

import asyncio

import anyio
import pytest
from aiohttp import web

from agentkit_client import AgentAPIError, AgentConnectionError, AgentRuntime, NotWaitingError
from agentkit_client.testing import call, faults, say
from tests.support.tools import recorder

pytestmark = pytest.mark.stub_only

FIRST, SECOND = {"order_id": "1"}, {"order_id": "2"}


@pytest.fixture
async def paused(runtime, make_agent):
    """A run at the first of two approvals: its handle, that pause, and the calls made."""
    refund, calls = recorder(approval_required=True)
    steps = call("refund", **FIRST), call("refund", **SECOND), say("ok")
    handle = await runtime.start(make_agent(*steps, tools=[refund]), "go")
    return handle, await handle.wait_until_waiting(), calls


async def next_call(handle):
    return (await handle.wait_until_waiting()).tool_calls[0].args


@pytest.mark.parametrize(
    ("fault", "applied"), [(faults.lost_reply(), True), (faults.reset(), False)]
)
async def test_an_approval_of_unknown_fate_is_not_repeated(server, paused, fault, applied):
    handle, first, calls = paused
    server.inject("respond", fault)
    with pytest.raises(AgentConnectionError):
        await handle.approve()
    assert server.hits["respond"] == 1

    # Trying again is safe either way.
    if applied:
        with pytest.raises(NotWaitingError):
            await handle.approve(pause=first)
    else:
        await handle.approve(pause=first)
    assert (await next_call(handle), calls) == (SECOND, ["1"])


async def test_an_approval_that_the_server_accepts_and_drops(server, paused):
    handle, _, calls = paused
    server.inject("respond", faults.status(200))
    await handle.approve()
    assert (await next_call(handle), calls, server.hits["respond"]) == (SECOND, ["1"], 2)


async def test_an_approval_that_never_takes_effect_is_an_error(server, paused):
    handle, _, calls = paused
    server.inject("respond", faults.status(200), times=None)
    with pytest.raises(AgentAPIError, match="still open"):
        await handle.approve()
    assert (await next_call(handle), calls, server.hits["respond"]) == (FIRST, [], 2)


async def test_a_record_that_lags_does_not_repeat_an_approval(server, paused):
    handle, _, calls = paused
    records = []

    async def lagging(request, handler):
        records.append((await handler(request)).body)
        return web.Response(body=records[0], content_type="application/json")

    server.inject("execution", lagging, times=None)
    await handle.approve()
    server.heal()
    assert (await next_call(handle), calls, server.hits["respond"]) == (SECOND, ["1"], 1)


async def test_a_slow_look_does_not_carry_an_approval_to_the_next_pause(server, paused):
    handle, first, calls = paused
    looked, overtaken = anyio.Event(), anyio.Event()

    async def slow_reply(request, handler):
        reply = await handler(request)
        looked.set()
        await overtaken.wait()
        return reply

    async with AgentRuntime(server.url) as elsewhere:
        other = await elsewhere.attach(handle.execution_id)
        server.inject("status", slow_reply)
        late = asyncio.create_task(handle.approve(pause=first))
        await looked.wait()
        await other.approve(pause=first)
        assert await next_call(other) == SECOND
        overtaken.set()
        with pytest.raises(NotWaitingError):
            await late
    assert (await next_call(handle), calls, server.hits["respond"]) == (SECOND, ["1"], 1)
