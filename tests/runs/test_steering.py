import anyio
import pytest

from agentkit_client import (
    AgentRunError,
    AgentTimeoutError,
    Budget,
    NotWaitingError,
    Op,
    Plan,
    RegexGuardrail,
    Status,
    Step,
    UnsupportedError,
)
from agentkit_client.testing import call, say
from tests.support.tools import collect


@pytest.fixture
def agent(make_agent, gate):
    return make_agent(call("gate"), say("finished"), tools=[gate.tool])


@pytest.fixture
async def handle(runtime, agent, gate):
    """A run that is inside its tool."""
    handle = await runtime.start(agent, "go")
    await gate.reached.wait()
    yield handle
    gate.open()


async def test_a_signal_reaches_the_next_turn(server, agent, handle, gate):
    await handle.signal("The customer is at ${HOME}")
    gate.open()
    await handle.wait_for_result()
    assert "The customer is at ${HOME}" in server.model.requests_to(agent.model)[1].text
    with pytest.raises(UnsupportedError, match="ended"):
        await handle.signal("too late")


async def test_stop_ends_the_run_after_its_turn(server, agent, handle, gate):
    await handle.stop()
    gate.open()
    result = await handle.wait_for_result()
    assert (result.status, result.ok, result.text) == (Status.COMPLETED, False, "")
    assert result.tool_calls[0].result == "passed"
    assert len(server.model.requests_to(agent.model)) == 1


@pytest.mark.on_server
async def test_an_agent_without_tools_refuses_stop_and_signal(runtime, make_agent, gate):
    handle = await runtime.start(make_agent(gate.step(say("ok"))), "go")
    with pytest.raises(UnsupportedError, match="stop"):
        await handle.stop()
    with pytest.raises(UnsupportedError, match="signal"):
        await handle.signal("hurry")


async def test_cancel_ends_the_run_with_its_reason(handle):
    await handle.cancel("Wrong & costly #1")
    with pytest.raises(AgentRunError, match="Wrong & costly #1") as raised:
        await handle.wait_for_result()
    assert raised.value.result.status is Status.TERMINATED
    assert await handle.wait_until_waiting() is None


async def test_steering_a_finished_run_leaves_its_result(handle, gate):
    gate.open()
    await handle.wait_for_result()
    await handle.cancel()
    await handle.stop()
    with pytest.raises(UnsupportedError, match="ended"):
        await handle.suspend()
    with pytest.raises(NotWaitingError):
        await handle.approve()
    assert (await handle.status()).status is Status.COMPLETED


async def test_a_suspended_run_waits_for_resume(server, agent, handle, gate):
    with pytest.raises(UnsupportedError, match="not suspended"):
        await handle.resume()
    await handle.suspend()
    gate.open()
    with pytest.raises(AgentTimeoutError):
        await handle.wait_until_waiting(timeout=1)
    status = await handle.status()
    assert (status.status, status.pauses) == (Status.PAUSED, [])
    assert len(server.model.requests_to(agent.model)) == 1

    await handle.resume()
    assert (await handle.wait_for_result()).text == "finished"


async def test_giving_up_on_a_wait_leaves_the_run_alone(handle, gate):
    with pytest.raises(AgentTimeoutError, match=handle.execution_id) as raised:
        await handle.wait_for_result(timeout=0.1)
    assert raised.value.execution_id == handle.execution_id
    with anyio.move_on_after(0.01):
        await handle.wait_for_result()
    async for _ in handle.stream():
        break

    gate.open()
    assert (await collect(handle.stream()))[-1].result.ok
    assert gate.entries == 1


async def test_giving_up_on_a_stream_leaves_the_run_alone(runtime, agent, gate):
    with pytest.raises(AgentTimeoutError, match="gave up on run") as raised:
        await collect(runtime.stream(agent, "go", timeout=2))
    gate.open()
    handle = await runtime.attach(raised.value.execution_id)
    assert (await handle.wait_for_result()).text == "finished"


async def test_a_stream_that_ends_in_time_is_whole(runtime, agent, gate):
    gate.open()
    assert (await collect(runtime.stream(agent, "go", timeout=60)))[-1].result.text == "finished"


async def test_a_call_is_streamed_while_it_runs(handle):
    async for event in handle.stream():
        if event.type == "tool_call":
            break
    assert event.name == "gate"


async def test_each_signal_arrives_once_and_in_order(agent, sent, handle, gate):
    for number in range(3):
        await handle.signal(f"signal {number}")
    gate.open()
    result = await handle.wait_for_result()
    assert sent(agent)[1].messages[-1] == ("user", "signal 0\n\nsignal 1\n\nsignal 2")
    assert [each.content for each in result.history[1:-1]] == [f"signal {n}" for n in range(3)]


async def test_a_signal_during_the_last_reply_is_not_lost(runtime, make_agent, gate):
    agent = make_agent(gate.step(say("First")), lambda request: say(request.messages[-1][1]))
    handle = await runtime.start(agent, "go")
    await gate.reached.wait()
    await handle.signal("One more thing")
    gate.open()
    assert (await handle.wait_for_result()).text == "One more thing"


async def test_a_signal_while_the_answer_is_reviewed_is_not_lost(runtime, make_agent):
    review = RegexGuardrail("First", on_fail="human")
    agent = make_agent(say("First"), lambda asked: say(asked.messages[-1][1]), guardrails=review)
    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    await handle.signal("One more thing")
    await handle.approve()
    assert (await handle.wait_for_result()).text == "One more thing"


async def test_a_plan_makes_no_call_after_a_stop(runtime, make_agent, gate):
    plan = Plan([Step("both", [Op("gate", {}), Op("gate", {})])])
    agent = make_agent(strategy="plan_execute", tools=gate.tool)
    handle = await runtime.start(agent, "go", plan=plan)
    await gate.reached.wait()
    await handle.stop()
    gate.open()
    result = await handle.wait_for_result(check=False)
    assert (result.ok, result.finish_reason, gate.entries) == (False, "TOOL_CALLS", 1)


async def test_a_signal_during_a_members_last_reply_arrives(runtime, make_agent, make_team, gate):
    speaker = make_agent(gate.step(say("Hello")), lambda request: say(request.messages[-1][1]))
    handle = await runtime.start(make_team("swarm", speaker, make_agent()), "go")
    await gate.reached.wait()
    await handle.signal("In French")
    gate.open()
    assert (await handle.wait_for_result()).text == "In French"


@pytest.mark.parametrize("limit", ["stop", "budget"])
async def test_a_signal_that_no_turn_can_follow_costs_no_answer(runtime, make_agent, gate, limit):
    budget = Budget(model_calls=1) if limit == "budget" else None
    handle = await runtime.start(make_agent(gate.step(say("Whole")), budget=budget), "go")
    await gate.reached.wait()
    await handle.signal("Wrap up")
    if limit == "stop":
        await handle.stop()
    gate.open()
    assert (await handle.wait_for_result()).text == "Whole"
