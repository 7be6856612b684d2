import asyncio

import msgspec
import pytest

from agentkit_client import (
    Agent,
    AgentPausedError,
    AgentRuntime,
    DefinitionError,
    NotWaitingError,
    OutputError,
    Pause,
    Status,
    TokenUsage,
)
from agentkit_client.testing import call, say
from tests.support.tools import approve, collect, kinds, recorder, shown

REFUND_ONCE = (call("refund", order_id="42"), say("Refunded"))
REFUND_TWICE = (call("refund", order_id="1"), call("refund", order_id="2"), say("Refunded"))


@pytest.fixture
def refunds():
    return recorder(approval_required=True)


async def test_approve_runs_the_tool_once(runtime, make_agent, refunds):
    refund, calls = refunds
    agent = make_agent(*REFUND_ONCE, tools=[refund])
    handle = await runtime.start(agent, "Refund order 42")

    pause = await handle.wait_until_waiting(timeout=60)
    assert (pause.kind, pause.agent_name) == ("approval", agent.name)
    assert pause.root_id == pause.execution_id == handle.execution_id
    assert shown(pause.tool_calls) == [("refund", {"order_id": "42"})]
    assert calls == []

    await handle.approve("Checked the order")
    assert await handle.wait_until_waiting(timeout=60) is None
    result = await handle.wait_for_result()
    assert calls == ["42"]
    assert (result.ok, result.text) == (True, "Refunded")
    assert [(c.name, c.args, c.result) for c in result.tool_calls] == [
        ("refund", {"order_id": "42"}, "done 42")
    ]
    assert result.token_usage == TokenUsage(20, 10, 30)


async def test_reject_never_runs_the_tool(runtime, make_agent, refunds):
    refund, calls = refunds
    handle = await runtime.start(make_agent(*REFUND_ONCE, tools=[refund]), "go")
    await handle.wait_until_waiting()
    await handle.reject("Too much money")

    result = await handle.wait_for_result()
    assert (result.rejected, result.ok, result.reason) == (True, False, "Too much money")
    assert (result.text, result.tool_calls, calls) == ("", [], [])
    with pytest.raises(OutputError, match="Too much money"):
        _ = result.output


async def test_a_double_click_leaves_the_next_pause_open(server, runtime, make_agent, refunds):
    refund, calls = refunds
    handle = await runtime.start(make_agent(*REFUND_TWICE, tools=[refund]), "go")
    first = await handle.wait_until_waiting()
    await handle.approve()
    onlooker = await runtime.attach(handle.execution_id)
    second = await onlooker.wait_until_waiting()

    with pytest.raises(NotWaitingError):
        await handle.approve()
    async with AgentRuntime(server.url) as elsewhere:
        fresh = await elsewhere.attach(handle.execution_id)
        with pytest.raises(NotWaitingError, match=first.id):
            await fresh.approve(pause=first.id)

    assert await onlooker.pauses() == [second]
    assert calls == ["1"]


async def test_two_runtimes_answer_at_once(server, runtime, make_agent, refunds):
    refund, calls = refunds
    handle = await runtime.start(make_agent(*REFUND_ONCE, tools=[refund]), "go")
    pause = await handle.wait_until_waiting()
    async with AgentRuntime(server.url) as elsewhere:
        rival = await elsewhere.attach(handle.execution_id)
        outcomes = await asyncio.gather(
            handle.approve(pause=pause), rival.approve(pause=pause), return_exceptions=True
        )

    assert {type(each) for each in outcomes} == {type(None), NotWaitingError}
    assert (await handle.wait_for_result()).ok
    assert calls == ["42"]


async def test_one_approval_covers_the_whole_turn(runtime, make_agent, refunds):
    refund, calls = refunds
    both = [call("refund", order_id="1"), call("refund", order_id="2")]
    handle = await runtime.start(make_agent(both, say("ok"), tools=[refund]), "go")
    assert len((await handle.wait_until_waiting()).tool_calls) == 2
    await handle.respond({"approved": True})
    await handle.wait_for_result()
    assert sorted(calls) == ["1", "2"]


async def test_an_approval_is_not_answered_with_free_text(runtime, make_agent, refunds):
    handle = await runtime.start(make_agent(*REFUND_ONCE, tools=[refunds[0]]), "go")
    pause = await handle.wait_until_waiting()
    with pytest.raises(DefinitionError, match="approve"):
        await handle.respond("yes please")
    assert await handle.pauses() == [pause]


async def test_run_without_on_pause_raises_and_the_run_stays_open(runtime, make_agent, refunds):
    refund, calls = refunds
    with pytest.raises(AgentPausedError) as raised:
        await runtime.run(make_agent(*REFUND_ONCE, tools=[refund]), "go")

    stored = msgspec.json.decode(msgspec.json.encode(raised.value.pause), type=Pause)
    assert stored == raised.value.pause
    handle = await runtime.attach(stored.root_id)
    status = await handle.status()
    assert (status.status, status.is_waiting) == (Status.RUNNING, True)
    await handle.approve(pause=stored)
    assert (await handle.wait_for_result()).ok
    assert calls == ["42"]


async def test_on_pause_is_awaited_for_each_pause(runtime, make_agent, refunds):
    refund, calls = refunds
    result = await runtime.run(make_agent(*REFUND_TWICE, tools=[refund]), "go", on_pause=approve)
    assert (result.ok, calls) == (True, ["1", "2"])


async def test_a_late_stream_shows_no_answered_pause(runtime, make_agent, refunds):
    result = await runtime.run(make_agent(*REFUND_ONCE, tools=[refunds[0]]), "go", on_pause=approve)
    events = await collect((await runtime.attach(result.execution_id)).stream())
    first_turn = ["thinking", "tool_call", "decision", "tool_result"]
    assert kinds(events) == [*first_turn, "thinking", "text", "done"]


def test_a_pause_stored_by_the_first_release_opens():
    stored = (
        '{"id":"e1:a_approval_human__1","execution_id":"e1","root_id":"r1","agent_name":"a",'
        '"kind":"approval","tool_calls":[{"name":"refund","args":{"order_id":"42"},"result":null,'
        '"error":null,"id":""}],"question":null,"response_schema":{"type":"object"},'
        '"response_ui_schema":null}'
    )
    pause = msgspec.json.decode(stored, type=Pause)
    assert msgspec.to_builtins(pause).items() >= msgspec.json.decode(stored).items()


@pytest.mark.parametrize("depth", [1, 2], ids=["child", "grandchild"])
async def test_a_descendants_pause_is_answered_at_the_root(runtime, make_agent, refunds, depth):
    refund, calls = refunds
    team = asker = make_agent(*REFUND_ONCE, tools=[refund])
    for level in range(depth):
        team = Agent(name=f"team{level}_{asker.name}", agents=[team], strategy="sequential")
    handle = await runtime.start(team, "go")

    pause = await handle.wait_until_waiting(timeout=60)
    assert (pause.agent_name, pause.root_id) == (asker.name, handle.execution_id)
    assert pause.execution_id != handle.execution_id
    await handle.approve()

    result = await handle.wait_for_result()
    assert (result.text, calls) == ("Refunded", ["42"])
    assert (len(result.tool_calls), result.token_usage.total_tokens) == (1, 30)


async def test_parallel_children_get_different_answers(runtime, make_agent, refunds):
    refund, calls = refunds
    yes = make_agent(call("refund", order_id="yes"), say("paid"), name="yes", tools=[refund])
    no = make_agent(call("refund", order_id="no"), say("paid"), name="no", tools=[refund])
    team = Agent(name=f"both_{yes.name}", agents=[yes, no], strategy="parallel", synthesize=False)
    handle = await runtime.start(team, "go")

    pauses = {}
    async for event in handle.stream():
        if event.type == "waiting":
            pauses[event.agent_name] = event.pause
        if len(pauses) == 2:
            break
    with pytest.raises(DefinitionError, match="several pauses"):
        await (await runtime.attach(handle.execution_id)).approve()
    await handle.reject("Not this one", pause=pauses[no.name])
    await handle.approve(pause=pauses[yes.name])

    result = await handle.wait_for_result()
    assert (calls, result.rejected, result.reason) == (["yes"], True, "Not this one")
    assert result.sub_results == {yes.name: "paid", no.name: ""}


@pytest.mark.live_only
async def test_an_answer_in_a_pauses_first_moment_is_not_lost(runtime, make_agent, refunds):
    refund, calls = refunds
    agent = make_agent(*REFUND_ONCE, tools=[refund])

    async def pounce():
        handle = await runtime.start(agent, "go")
        while not (await runtime.client.get_agent_status(handle.execution_id)).is_waiting:
            pass
        await handle.approve()
        return await handle.wait_for_result(timeout=60)

    assert all(result.ok for result in await asyncio.gather(*(pounce() for _ in range(10))))
    assert len(calls) == 10
