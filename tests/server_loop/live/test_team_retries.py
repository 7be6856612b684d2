"""A retried team goes on where it stopped, and calls no tool twice."""

import uuid

import pytest

from agentkit_client import Agent, AgentAPIError, UnsupportedError
from agentkit_client.testing import call, fail, say
from tests.support.tools import Gate, recorder


class Member:
    """An `agent` that pays. Until it is `mended`, its model then fails or waits at the `gate`."""

    def __init__(self, make_agent, fails=False):
        pay, self.payments = recorder(f"pay_{uuid.uuid4().hex[:8]}")
        self.gate, self.mended = Gate(), False

        def model(request):
            if self.payments and not self.mended:
                return fail() if fails else self.gate.step(say("too late"))
            has_paid = request.tool_results or "done 1" in request.text
            return say("paid") if has_paid else call(pay.name, order_id="1")

        self.agent = make_agent(model, tools=[pay])


@pytest.fixture
def member(make_agent):
    members = []
    yield lambda **options: members.append(Member(make_agent, **options)) or members[-1]
    for each in members:
        each.gate.open()


def team(strategy, *members, **fields):
    fields |= {"synthesize": False} if strategy == "parallel" else {}
    return Agent(
        name=f"team_{uuid.uuid4().hex[:8]}",
        agents=members,
        strategy=strategy,
        on_server=True,
        **fields,
    )


async def cancelled_at_the_gates(runtime, agent, *members):
    handle = await runtime.start(agent, "go")
    for each in members:
        await each.gate.reached.wait()
        each.mended = True
    await handle.cancel()
    assert not (await handle.wait_for_result(check=False)).ok
    return handle.execution_id


async def retried(runtime, execution_id, agent, **options):
    for _ in range(2):  # a busy server may still be writing the cancellation
        await runtime.client.retry_execution(execution_id, **options)
        handle = await runtime.attach(execution_id, agent=agent)
        if (await handle.wait_for_result(check=False)).status != "TERMINATED":
            break
    return await handle.wait_for_result()


async def test_a_nested_member_whose_model_failed(runtime, make_agent, member):
    payer = member(fails=True)
    turns = team("round_robin", payer.agent, make_agent(say("b")), max_turns=2)
    root = team("parallel", make_agent(say("a")) >> turns, make_agent(say("c")))
    failed = await runtime.run(root, "go", check=False)
    assert (failed.status, payer.payments) == ("FAILED", ["1"])

    payer.mended = True
    result = await retried(runtime, failed.execution_id, root)
    assert (payer.payments, len(result.tool_calls)) == (["1"], 1)
    assert "paid" in result.text


async def test_parallel_members_at_different_depths(runtime, make_agent, member):
    shallow, deep = member(), member()
    root = team("parallel", shallow.agent, deep.agent >> make_agent(say("last")))
    execution_id = await cancelled_at_the_gates(runtime, root, shallow, deep)
    assert "last" in (await retried(runtime, execution_id, root)).text
    assert shallow.payments == deep.payments == ["1"]
    with pytest.raises(AgentAPIError, match="no retryable tasks"):
        await runtime.client.retry_execution(execution_id)


@pytest.mark.live_only  # the stub drops a reply that comes after the end
async def test_a_member_whose_model_answered_after_the_end(runtime, member):
    other, late = member(), member()
    root = team("parallel", other.agent, late.agent)
    execution_id = await cancelled_at_the_gates(runtime, root, other, late)
    late.gate.open()
    tasks = (await runtime.client.get_execution(execution_id)).tasks
    late_id = [task.sub_workflow_id for task in tasks if task.sub_workflow_id][-1]
    while (await runtime.client.get_execution(late_id)).tasks[-1].status != "COMPLETED":
        pass  # no event follows the end of a run

    result = await retried(runtime, execution_id, root)
    assert list(result.sub_results.values()) == ["paid", "paid"]
    assert other.payments == late.payments == ["1"]


@pytest.mark.parametrize("shape", ["two nested teams", "an agent as a tool"])
async def test_a_retry_that_must_repeat_a_call_needs_consent(runtime, make_agent, member, shape):
    if shape == "two nested teams":
        members = member(), member()
        root = team("parallel", *(each.agent >> make_agent(say("ok")) for each in members))
    else:
        members = (member(),)
        inner = members[0].agent
        root = make_agent(call(inner.name, request="go"), say("ok"), tools=[inner])
    execution_id = await cancelled_at_the_gates(runtime, root, *members)
    with pytest.raises(UnsupportedError, match=f"{members[-1].agent.name}.*may_repeat"):
        await runtime.client.retry_execution(execution_id)
    assert (await runtime.client.get_agent_status(execution_id)).status.ended

    await retried(runtime, execution_id, root, may_repeat=True)
    assert members[-1].payments[:2] == ["1", "1"]
