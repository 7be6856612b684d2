import anyio
import pytest

from agentkit_client import AgentRuntime, Limits
from agentkit_client.testing import call, faults, say
from tests.support.tools import Gate, recorder


async def health_when(runtime, condition, timeout=2):
    while not condition(health := await runtime.health(timeout)):  # noqa: ASYNC110 (as a probe does)
        await anyio.sleep(0.05)
    return health


async def test_health_counts_runs_pauses_and_tools(runtime, make_agent):
    gate, refund = Gate(), recorder(approval_required=True)[0]
    await runtime.start(make_agent(call("gate"), say("ok"), tools=[gate.tool]), "go")
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    paused = await runtime.start(agent, "go")
    await gate.reached.wait()
    await paused.wait_until_waiting()
    health = await health_when(runtime, lambda health: health.running_tools == 1)
    assert (health.ok, health.runs, health.open_pauses) == (True, 2, 1)
    gate.open()
    await paused.approve()
    health = await health_when(runtime, lambda health: not (health.runs or health.running_tools))
    assert (health.open_pauses, health.missing_workers) == (0, {})


@pytest.mark.on_server
async def test_a_missing_worker_is_named_even_in_capitals(server, make_agent, caplog):
    agent = make_agent(call("SQL", order_id="1"), say("ok"), tools=[recorder("SQL")[0]])
    async with AgentRuntime(server.url, limits=Limits(stall_after=0.2, max_streams=0)) as runtime:
        await runtime.deploy(agent)
        handle = await runtime.start(agent.name, "go")
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: handle.wait_for_result(check=False))
            health = await health_when(runtime, lambda health: health.missing_workers)
            status = await handle.status()
            await handle.cancel()
    assert (health.ok, health.missing_workers) == (True, {"SQL": [handle.execution_id]})
    assert status.holdup.startswith("no worker has taken 'SQL'")
    assert "'SQL', which no worker has taken" in caplog.text


@pytest.mark.stub_only
@pytest.mark.parametrize(
    ("route", "fault", "problem"),
    [
        ("*", faults.status(503), "503"),
        ("*", faults.mute(), "did not answer within 0.5 s"),
        ("poll", faults.status(403), "are refused"),
        ("poll", faults.status(503), "cannot poll for runs"),
    ],
)
async def test_health_names_the_problem_while_it_lasts(server, make_agent, route, fault, problem):
    agent = make_agent(say("ok"), tools=[recorder()[0]])
    async with AgentRuntime(server.url, agents=[agent]) as runtime:
        server.inject("poll", faults.status(503) if route == "*" else fault, times=None)
        server.inject(route, fault, times=None)
        health = await health_when(runtime, lambda health: problem in "".join(health.problems), 0.5)
        assert not health.ok
        server.heal()
        assert (await health_when(runtime, lambda health: health.ok)).problems == []


async def test_an_agent_that_nobody_serves_is_named(server, make_agent, caplog):
    agent = make_agent(say("ok"), tools=[recorder()[0]])
    async with AgentRuntime(server.url, limits=Limits(stall_after=0.2)) as runtime:
        await runtime.deploy(agent)
        handle = await runtime.start(agent.name, "go")
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: handle.wait_for_result(check=False))
            health = await health_when(runtime, lambda health: health.missing_workers)
            status = await handle.status()
            await handle.cancel()
    assert (health.ok, health.missing_workers) == (True, {agent.name: [handle.execution_id]})
    assert status.holdup == f"no worker has taken it up: serve agent {agent.name!r}"
    assert agent.name in caplog.text
