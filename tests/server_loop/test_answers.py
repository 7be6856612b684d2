"""An answer reaches the pause that it was meant for, once, or the caller is told."""

import asyncio

import anyio
import pytest

from agentkit_client import AgentAPIError, AgentRuntime, NotWaitingError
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


def on_answers(fault, *, times=1):
    """Workers use the same route. Returns the fault for it, and the list of answers that came."""
    answers = []

    async def sorting(request, handler):
        output = (await request.json())["outputData"]
        if "approved" not in output:
            return await handler(request)
        answers.append(output)
        return await (fault(request, handler) if len(answers) <= times else handler(request))

    return sorting, answers


@pytest.mark.parametrize("fault", [faults.lost_reply(), faults.reset(), faults.status(200)])
async def test_an_answer_that_may_be_lost_is_repeated_and_counts_once(server, paused, fault):
    handle, _, calls = paused
    sorting, answers = on_answers(fault)
    server.inject("update", sorting, times=None)
    await handle.approve()
    assert (await next_call(handle), calls, len(answers)) == (SECOND, ["1"], 2)


async def test_an_approval_that_never_takes_effect_is_an_error(server, paused):
    handle, _, calls = paused
    sorting, answers = on_answers(faults.status(200), times=99)
    server.inject("update", sorting, times=None)
    with pytest.raises(AgentAPIError, match="still open"):
        await handle.approve()
    assert (await next_call(handle), calls, len(answers)) == (FIRST, [], 2)


async def test_an_answer_held_up_on_its_way_does_not_reach_the_next_pause(server, paused):
    handle, first, calls = paused
    sent, overtaken = anyio.Event(), anyio.Event()

    async def held_up(request, handler):
        sent.set()
        await overtaken.wait()
        return await handler(request)

    server.inject("update", on_answers(held_up)[0], times=None)
    late = asyncio.create_task(handle.reject(pause=first))
    await sent.wait()
    async with AgentRuntime(server.url) as elsewhere:
        other = await elsewhere.attach(handle.execution_id)
        await other.approve(pause=first)
        assert await next_call(other) == SECOND
    overtaken.set()
    with pytest.raises(NotWaitingError):
        await late
    assert (await next_call(handle), calls) == (SECOND, ["1"])


async def test_a_signal_that_the_server_overwrites_is_sent_again(server, runtime, paused):
    handle, _, _ = paused
    server.inject("signal", faults.status(200))
    await handle.signal("Hurry")
    run = await runtime.client.get_full_execution(handle.execution_id)
    assert (run.variables["_signal_injection"], server.hits["signal"]) == ("Hurry", 2)


async def test_a_route_that_a_gateway_forbids_is_named(server, paused):
    handle, _, calls = paused
    server.inject("update", on_answers(faults.status(403), times=99)[0], times=None)
    with pytest.raises(AgentAPIError, match="/api/tasks gave 403"):
        await handle.approve()
    assert (await next_call(handle), calls) == (FIRST, [])
