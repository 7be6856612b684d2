import asyncio
import itertools

import anyio
import pytest

from agentkit_client import (
    AgentAPIError,
    AgentAuthError,
    AgentBusyError,
    AgentConnectionError,
    AgentError,
    AgentRuntime,
    AgentTimeoutError,
    HttpOptions,
    Limits,
)
from agentkit_client.testing import call, faults, say
from tests.support.canned import json_reply
from tests.support.tools import approve, recorder

pytestmark = pytest.mark.stub_only

TRANSIENT = {
    "429": faults.status(429),
    "502": faults.status(502),
    "503": faults.status(503),
    "reset": faults.reset(),
    "cut": faults.cut(),
    "lost reply": faults.lost_reply(),
}


@pytest.fixture
def refunding(make_agent):
    """An agent with one approval and one call, and the calls that were made."""
    refund, calls = recorder(approval_required=True)
    return make_agent(call("refund", order_id="1"), say("ok"), tools=[refund]), calls


async def runs_of(runtime, agent):
    return (await runtime.client.list_executions(agent_name=agent.name)).total_hits


@pytest.mark.parametrize("fault", TRANSIENT)
async def test_a_run_outlives_faults_on_every_safe_route(server, runtime, refunding, fault):
    agent, calls = refunding
    for route in ("start", "stream", "execution", "status", "poll", "update"):
        server.inject(route, TRANSIENT[fault], times=2)
    result = await runtime.run(agent, "go", idempotency_key="k", on_pause=approve)
    assert (result.ok, calls, await runs_of(runtime, agent)) == (True, ["1"], 1)


@pytest.mark.parametrize(
    ("fault", "runs"), [("502", 0), ("503", 0), ("reset", 0), ("cut", 1), ("lost reply", 1)]
)
@pytest.mark.on_server
async def test_a_start_of_unknown_fate_is_not_repeated(server, runtime, make_agent, fault, runs):
    agent = make_agent(say("ok"))
    await runtime.client.list_agents()  # so that the start goes over a reused connection
    server.inject("start", TRANSIENT[fault])
    with pytest.raises(AgentError, match="agent/start") as raised:
        await runtime.start(agent, "go")
    assert getattr(raised.value, "maybe_applied", True)
    assert (server.hits["start"], await runs_of(runtime, agent)) == (1, runs)


@pytest.mark.on_server
async def test_losing_the_race_for_a_new_name_needs_no_retry_to_spare(server, make_agent):
    agent = make_agent(say("ok"))
    for route in ("start", "deploy"):
        server.inject(route, json_reply({"message": "Workflow with a.1 already exists!"}, 500))
    async with AgentRuntime(server.url, agents=[agent], http=HttpOptions(retries=0)) as runtime:
        assert ((await runtime.run(agent, "go")).ok, await runs_of(runtime, agent)) == (True, 1)


async def test_a_throttled_start_is_repeated_after_the_time_asked_for(server, runtime, make_agent):
    server.inject("start", faults.status(429, retry_after=0.5))
    began = anyio.current_time()
    assert (await runtime.run(make_agent(say("ok")), "go")).ok
    assert anyio.current_time() - began >= 0.5


@pytest.mark.parametrize(
    ("fault", "error", "attempts"),
    [
        (faults.status(503), AgentBusyError, 4),
        (faults.status(429, retry_after=3600), AgentBusyError, 1),
        (faults.status(400), AgentAPIError, 1),
        (faults.status(403), AgentAuthError, 1),
    ],
)
async def test_retries_are_bounded(server, runtime, fault, error, attempts):
    server.inject("agents", fault, times=None)
    with pytest.raises(error) as raised:
        await runtime.client.list_agents()
    assert server.hits["agents"] == attempts
    assert "<html>" not in str(raised.value)


@pytest.mark.parametrize("served", [False, True], ids=["watched", "started elsewhere"])
@pytest.mark.on_server
async def test_a_lost_poll_reply_strands_nothing(server, make_agent, served):
    refund, calls = recorder()
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    lost = []

    async def lose_the_first_task(request, handler):
        reply = await handler(request)
        if lost or reply.body == b"[]":
            return reply
        lost.append(reply)
        return await faults.reset()(request, handler)

    server.inject("poll", lose_the_first_task, times=None)
    worker = AgentRuntime(server.url, agents=[agent] * served, limits=Limits(stall_after=0.5))
    async with worker, AgentRuntime(server.url, limits=Limits(stall_after=999)) as client:
        result = await (client.run(agent.name, "go") if served else worker.run(agent, "go"))
    assert (result.ok, calls, len(lost)) == (True, ["1"], 1)


async def test_a_lost_reply_to_a_completion_repeats_nothing(server, runtime, refunding):
    agent, calls = refunding
    lost = itertools.count()

    async def lose_completions(request, handler):
        unlucky = b"COMPLETED" in await request.read() and next(lost) < 3
        return await (faults.lost_reply()(request, handler) if unlucky else handler(request))

    server.inject("update", lose_completions, times=None)
    assert (await runtime.run(agent, "go", on_pause=approve)).ok
    assert (calls, next(lost) > 0) == (["1"], True)


async def test_polls_that_are_refused_reach_the_caller(server, runtime, make_agent):
    agent = make_agent(call("refund", order_id="1"), tools=recorder()[0])
    server.inject("poll", faults.status(401), times=None)
    with pytest.raises(AgentAuthError, match="poll"):
        await runtime.run(agent, "go")
    with pytest.raises(AgentAuthError, match="poll"):
        await runtime.serve(agent)


@pytest.mark.on_server
async def test_a_tool_that_nobody_serves_is_named(server, make_agent):
    agent = make_agent(call("refund", order_id="1"), tools=recorder()[0])
    async with AgentRuntime(server.url, limits=Limits(stall_after=0.5)) as runtime:
        await runtime.deploy(agent)
        with pytest.raises(AgentTimeoutError, match="no worker has taken 'refund'"):
            await runtime.run(agent.name, "go", timeout=2)


@pytest.mark.parametrize("route", ["start", "poll"])
async def test_a_timeout_does_not_wait_for_a_slow_reply(server, runtime, make_agent, route):
    answered, over = [], asyncio.Event()

    async def slow(request, handler):
        await over.wait()
        answered.append(request)
        return await handler(request)

    server.inject(route, slow, times=None)
    with pytest.raises(AgentTimeoutError, match=r"0\.5 s") as raised:
        await runtime.run(make_agent(say("ok")), "go", timeout=0.5)
    assert answered == []
    over.set()
    assert (raised.value.execution_id is None) == (route == "start")


async def test_a_long_outage_reaches_the_waiter_who_can_wait_again(server, make_agent):
    options = {"limits": Limits(outage_timeout=0.2), "http": HttpOptions(retries=0)}
    async with AgentRuntime(server.url, **options) as runtime:
        handle = await runtime.start(make_agent(say("ok")), "go")
        server.inject("*", faults.reset(), times=None)
        with pytest.raises(AgentConnectionError):
            await handle.wait_for_result()
        server.heal()
        assert (await handle.wait_for_result()).ok


async def test_cancellation_at_any_await_leaves_the_runtime_usable(server, runtime, refunding):
    agent, calls = refunding
    for steps in itertools.count():
        work = _Stepped(runtime.run(agent, "go", on_pause=approve), cancel_after=steps)
        [outcome] = await asyncio.gather(work.run(), return_exceptions=True)
        if not isinstance(outcome, asyncio.CancelledError):
            break
    assert outcome.ok
    assert steps > 5

    before = len(calls)
    assert (await runtime.run(agent, "go", on_pause=approve)).ok
    assert len(calls) > before


class _Stepped:
    """Cancels its own task at the nth point where a coroutine suspends."""

    def __init__(self, coroutine, cancel_after):
        self._steps = coroutine.__await__()
        self._left = cancel_after

    async def run(self):
        return await self

    def __await__(self):
        return self

    def __next__(self):
        suspension = next(self._steps)
        if self._left == 0:
            asyncio.current_task().cancel()
        self._left -= 1
        return suspension

    def throw(self, *error):
        return self._steps.throw(*error)


@pytest.mark.on_server
async def test_a_tool_that_another_process_defines_at_once(server, runtime, refunding):
    on_postgres = 'ERROR: duplicate key value violates unique constraint "meta_task_def_pkey"'
    server.inject("task_definitions", json_reply({"message": on_postgres}, status=500))
    assert (await runtime.run(refunding[0], "go", on_pause=approve)).ok
    assert server.hits["task_definitions"] == 2


@pytest.mark.parametrize("fault", TRANSIENT)
async def test_a_start_that_may_be_lost_is_repeated_and_gives_one_run(
    server, runtime, make_agent, fault
):
    agent = make_agent(say("ok"))
    await runtime.run(agent, "first")
    server.inject("start", TRANSIENT[fault])
    assert ((await runtime.run(agent, "go")).ok, await runs_of(runtime, agent)) == (True, 2)


async def test_a_poll_without_a_reply_does_not_hold_up_closing(server, make_agent):
    server.inject("poll", faults.mute(), times=None)
    agent = make_agent(say("ok"), tools=[recorder()[0]])
    with anyio.move_on_after(20) as closing:  # the poll itself would time out after 30 s
        async with AgentRuntime(server.url, agents=[agent], shutdown_grace=0):
            await server.until(lambda: server.hits["poll"])
    assert not closing.cancel_called


async def test_an_outage_is_logged_once_and_costs_no_run(server, runtime, make_agent, gate, caplog):
    agent = make_agent(call("gate"), say("ok"), tools=[gate.tool])
    handles = [await runtime.start(agent, "go") for _ in range(10)]
    await server.until(lambda: gate.entries == 10)
    server.inject("*", faults.status(503), times=None)
    gate.open()
    await server.until(lambda: caplog.records)
    server.heal()
    assert [(await each.wait_for_result()).ok for each in handles] == [True] * 10
    (lost,) = (each for each in caplog.messages if "is back" not in each)
    assert ("is lost" in lost, "503" in lost, gate.entries) == (True, True, 10)
