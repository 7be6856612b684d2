"""What the stub must get right beyond the tests of each feature, which run on it too."""

import pytest

from agentkit_client import (
    Agent,
    AgentAPIError,
    AgentRunError,
    AgentRuntime,
    RegexGuardrail,
    Status,
    http_tool,
)
from agentkit_client.testing import StubServer, call, delegate, fail, say
from tests.support.tools import recorder


@pytest.mark.stub_only
@pytest.mark.parametrize("in_a_team", [False, True])
async def test_the_stub_refuses_what_it_would_not_run(runtime, make_agent, in_a_team):
    agent = make_agent(tools=http_tool("http://127.0.0.1/orders", name="orders"))
    with pytest.raises(AgentAPIError, match=r"does not run http tools .* use LocalConductor"):
        await runtime.start(make_agent(agents=[agent]) if in_a_team else agent, "go")


@pytest.mark.stub_only
async def test_delegating_to_a_stranger_fails_the_run(runtime, make_agent):
    with pytest.raises(AgentRunError, match="no member 'stranger'"):
        await runtime.run(make_agent(delegate("stranger", [say("hi")])), "go")


async def test_delegating_never_skips_a_teams_guardrail():
    member = Agent(name="member", model="openai/x")
    team = Agent(name="team", model="openai/x", agents=[member], guardrails=RegexGuardrail("hi"))
    script = [delegate(member.name, [say("hi")])]
    async with StubServer(script) as stub, AgentRuntime(stub.url) as runtime:
        with pytest.raises(AgentAPIError, match=r"delegate\(\) in a team with guardrails"):
            await runtime.start(team, "go")


@pytest.mark.parametrize("strategy", ["handoff", "sequential", "parallel", "swarm", "round_robin"])
@pytest.mark.parametrize("from_a_function", [False, True])
async def test_delegate_steps_take_the_place_of_any_strategy(strategy, from_a_function):
    refund, calls = recorder()
    both = [delegate("b", [call("refund", order_id="1"), say("B")]), delegate("a", [say("A")])]
    members = [Agent(name="a", model="openai/x"), Agent(name="b", model="openai/x", tools=refund)]
    model = {"model": "openai/x"} if strategy in ("handoff", "parallel") else {}
    team = Agent(name="team", agents=members, strategy=strategy, **model)
    script = [(lambda request: both) if from_a_function else both, say("All done")]
    async with StubServer(script) as stub, AgentRuntime(stub.url) as runtime:
        result = await runtime.run(team, "go")
    assert (result.text, result.sub_results, calls) == ("All done", {"a": "A", "b": "B"}, ["1"])


async def test_a_swarm_with_no_model_starts_by_name(server, make_agent):
    second = make_agent(say("Mine"))
    first = make_agent(lambda request: call(*request.tools, message="Yours"))
    team = Agent(name=f"team_{first.name}", strategy="swarm", agents=[first, second])
    async with AgentRuntime(server.url, agents=[team]) as runtime:
        assert (await runtime.run(team.name, "go")).text == "Mine"


async def test_a_failed_model_call_is_tried_again(runtime, make_agent):
    result = await runtime.run(make_agent(fail("busy", status=503), say("Hello")), "go")
    assert (result.ok, result.text) == (True, "Hello")


@pytest.mark.stub_only  # the real server takes 14 s to give up
async def test_a_retry_goes_on_from_the_step_that_failed(server, runtime, make_agent):
    refund, calls = recorder()
    replies = [say("Done"), *[fail("down", status=503)] * 4]
    agent = make_agent(call("refund", order_id="1"), lambda request: replies.pop(), tools=refund)
    failed = await runtime.run(agent, "go", check=False)
    assert (failed.status, len(replies)) == (Status.FAILED, 1)

    await runtime.client.retry_execution(failed.execution_id)
    handle = await runtime.attach(failed.execution_id, agent=agent)
    assert ((await handle.wait_for_result()).text, calls) == ("Done", ["1"])
