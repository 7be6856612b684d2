"""Finding runs, and taking failed ones up again."""

from datetime import UTC, datetime, timedelta

import pytest

from agentkit_client import Agent, AgentRuntime, DefinitionError, Status, UnsupportedError
from agentkit_client.testing import call, fail, say
from tests.support.search_index import listed
from tests.support.tools import collect, recorder


async def test_runs_are_found_by_agent_status_and_time(server, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("Done"), tools=[refund])
    await runtime.run(Agent(name=f"{agent.name}_2", model=server.model.add([say("Hi")])), "go")
    ended = await runtime.run(agent, "go", model=server.model.add([say("Hi")]))
    waiting = await runtime.start(agent, "go")
    await listed(runtime, 1, agent=agent.name, status=" completed")

    newer, older = await listed(runtime, 2, agent=f" {agent.name}\n", since=timedelta(hours=1))
    assert (newer.execution_id, newer.status, newer.ended_at) == (
        waiting.execution_id,
        "RUNNING",
        None,
    )
    assert (older.execution_id, older.agent_name) == (ended.execution_id, agent.name)
    assert older.started_at <= older.ended_at <= datetime.now(UTC)
    assert await collect(runtime.runs(agent=agent.name, status=Status.RUNNING)) == [newer]
    local = newer.started_at.astimezone().replace(tzinfo=None)
    assert await collect(runtime.runs(agent=agent.name, since=local)) == [newer]
    await waiting.cancel()


async def test_the_turns_of_one_conversation(runtime, make_agent):
    agent = make_agent(say("Hi"))
    ours, other = f"{agent.name}/it's 1", f"{agent.name}/it's 10"
    turns = [await runtime.conversation(agent, each).run("go") for each in (ours, other, ours)]
    found = await listed(runtime, 2, conversation=ours)
    assert [run.execution_id for run in found] == [turns[2].execution_id, turns[0].execution_id]


@pytest.mark.on_server
@pytest.mark.live_only
async def test_members_are_listed_only_on_request(runtime, make_agent, make_team):
    first, last = make_agent(say("One")), make_agent(say("Two"))
    team = make_team("sequential", first, last)
    result = await runtime.run(team, "go")
    member, *_ = await listed(runtime, 1, agent=last.name, members=True)
    assert member.parent_id == result.execution_id
    assert await collect(runtime.runs(agent=last.name)) == []


@pytest.mark.stub_only
async def test_no_run_is_skipped_when_earlier_ones_stop_matching(runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), tools=[refund])
    started = [(await runtime.start(agent, "go")).execution_id for _ in range(120)]
    cancelled = []
    async for run in runtime.runs(status="RUNNING"):
        await runtime.client.cancel_agent(run.execution_id)
        cancelled.append(run.execution_id)
    assert sorted(cancelled) == sorted(started)


@pytest.mark.stub_only
@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"agent": "x' AND status='FAILED"}, "is not an agent's name"),
        ({"status": "done"}, "status 'done' is none of RUNNING"),
        ({"since": "yesterday"}, "since must be a datetime"),
        ({"schedule": "a,b"}, "schedule name"),
        ({"name": "x"}, "has no argument 'name'"),
    ],
)
async def test_a_bad_filter_is_refused(runtime, wanted, message):
    with pytest.raises(DefinitionError, match=message):
        await anext(runtime.runs(**wanted))


async def test_retry_goes_on_from_the_failed_step_and_serves_the_tools_again(runtime, make_agent):
    refund, calls = recorder()
    is_down = True

    def model(request):
        if is_down and calls:
            return fail()
        return call("refund", order_id=str(len(calls) + 1)) if len(calls) < 2 else say("Done")

    handle = await runtime.start(make_agent(model, tools=[refund]), "go")
    failed = await handle.wait_for_result(check=False)
    assert (failed.status, calls) == (Status.FAILED, ["1"])

    is_down = False
    await handle.retry()
    *_, done = await collect(handle.stream())
    assert (done.result.text, done.execution_id, calls) == ("Done", failed.execution_id, ["1", "2"])
    with pytest.raises(UnsupportedError, match="is COMPLETED: it has no step to retry"):
        await handle.retry()


async def test_a_cancelled_run_is_retried_elsewhere_and_asks_again(server, runtime, make_agent):
    refund, calls = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("Done"), tools=[refund])
    async with AgentRuntime(server.url) as first:
        handle = await first.start(agent, "go")
        await handle.wait_until_waiting()
        with pytest.raises(UnsupportedError, match="is RUNNING"):
            await handle.retry()
        await handle.cancel()

    again = await runtime.attach(handle.execution_id, agent=agent)
    await again.retry()
    assert ((await again.wait_until_waiting()).kind, calls) == ("approval", [])
    await again.approve()
    assert ((await again.wait_for_result()).text, calls) == ("Done", ["1"])
