import asyncio

import pytest

from agentkit_client import (
    AgentNotFoundError,
    AgentRunError,
    AgentRuntime,
    DefinitionError,
    Message,
    Status,
    ToolContext,
    UnsupportedError,
    tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import Gate, approve, collect, recorder


async def test_twenty_first_starts_at_once(runtime, make_agent):
    agent = make_agent(lambda request: say(f"re: {request.prompt}"))
    results = await asyncio.gather(*(runtime.run(agent, f"n{n}") for n in range(20)))
    assert [result.text for result in results] == [f"re: n{n}" for n in range(20)]


async def test_history_reaches_this_run_and_no_later_one(server, runtime, make_agent):
    agent = make_agent(say("noted"), tools=[recorder()[0]])
    first = await runtime.run(agent, "My name is Ada")
    second = await runtime.run(agent, "Who am I?", history=first.history)
    await runtime.run(agent, "Hello")

    _, continued, by_name = server.model.requests_to(agent.model)
    assert "My name is Ada" in continued.text
    assert "Ada" not in by_name.text
    assert second.history == [
        *first.history,
        Message("user", "Who am I?"),
        Message("assistant", "noted"),
    ]


async def test_dollar_braces_reach_the_model_unchanged(server, runtime, make_agent):
    refund, _ = recorder(description="Tool at ${HOME}")
    agent = make_agent(say("ok"), instructions="Rule at ${HOME} $${HOME}", tools=[refund])
    history = [{"role": "user", "content": "Earlier at ${HOME}"}]
    await runtime.run(agent, "Now at ${HOME}", history=history)

    [request] = server.model.requests_to(agent.model)
    assert request.instructions == "Rule at ${HOME} $${HOME}"
    assert request.tools["refund"]["description"] == "Tool at ${HOME}"
    assert "Earlier at ${HOME}" in request.text
    assert "Now at ${HOME}" in request.text


@pytest.mark.conductor_only
async def test_session_id_labels_the_run(runtime, make_agent):
    result = await runtime.run(make_agent(say("ok")), "go", session_id="s-1")
    assert (await runtime.client.get_execution(result.execution_id)).input["session_id"] == "s-1"


async def test_context_reaches_the_model_and_the_tools(server, runtime, make_agent):
    def plan_of(context: ToolContext) -> str:
        return context.state["plan"]

    agent = make_agent(call("plan_of"), say("ok"), tools=[plan_of])
    result = await runtime.run(agent, "go", context={"plan": "platinum"})
    assert result.tool_calls[0].result == "platinum"
    assert "platinum" in server.model.requests_to(agent.model)[0].text


@pytest.mark.live_only
@pytest.mark.on_server
async def test_media_that_the_server_will_not_fetch_fails_the_run(server, runtime, make_agent):
    picture = f"{server.model.url}/cat.png"
    with pytest.raises(AgentRunError, match="loopback address is blocked") as raised:
        await runtime.run(make_agent(say("a cat")), "What is this?", media=[picture])
    record = await runtime.client.get_execution(raised.value.result.execution_id)
    assert record.input["media"] == [picture]


async def test_credentials_reach_the_tool_that_declares_them(runtime, make_agent):
    @tool(credentials=["TEST_TOKEN"])
    def peek(context: ToolContext) -> dict:
        return dict(context.credentials)

    agent = make_agent(call("peek"), say("ok"), tools=[peek])
    result = await runtime.run(agent, "go", credentials=["TEST_TOKEN"])
    assert result.tool_calls[0].result == {"TEST_TOKEN": "s3cret-token"}


async def test_a_replay_joins_the_first_run_and_serves_its_tools(server, runtime, make_agent):
    refund, calls = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    async with AgentRuntime(server.url) as earlier:
        first = await earlier.start(agent, "go", idempotency_key="order-1")

    result = await runtime.run(agent, "go", idempotency_key="order-1", on_pause=approve)
    assert (result.execution_id, calls) == (first.execution_id, ["1"])
    other = await runtime.start(agent, "go", idempotency_key="order-2")
    assert other.execution_id != first.execution_id


async def test_a_replay_with_another_limit_or_model_is_the_same_run(server, runtime, make_agent):
    agent, other_model = make_agent(say("ok")), server.model.add([say("other")])
    first = await runtime.run(agent, "go", idempotency_key="k", max_duration=600)
    again = await runtime.run(agent, "go", idempotency_key="k", model=other_model)
    assert again.execution_id == first.execution_id


@pytest.mark.parametrize("tools", [[], [recorder()[0]]], ids=["bare", "with tools"])
async def test_max_duration_times_the_run_out(runtime, make_agent, tools):
    gate = Gate()
    agent = make_agent(gate.step(say("late")), tools=tools)
    with pytest.raises(AgentRunError) as raised:
        await runtime.run(agent, "go", max_duration=1)
    gate.open()
    assert raised.value.result.status is Status.TIMED_OUT


async def test_model_applies_to_one_start_only(server, runtime, make_agent):
    agent, other = make_agent(say("own")), server.model.add([say("other")])
    await runtime.deploy(agent)
    assert (await runtime.run(agent, "go", model=other)).text == "other"
    assert (await runtime.run(agent.name, "go", model=other)).text == "other"
    assert (await runtime.run(agent.name, "go")).text == "own"


async def test_version_selects_a_deployed_agent(runtime, make_agent):
    agent = make_agent(say("ok"))
    [deployed] = await runtime.deploy(agent)
    assert (await runtime.run(deployed.name, "go", version=1)).ok
    with pytest.raises(AgentNotFoundError):
        await runtime.start(deployed.name, "go", version=7)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"plan": {"steps": [{"id": "a"}]}}, UnsupportedError, "plan"),
        ({"credentials": ["TEST_TOKEN"]}, UnsupportedError, "TEST_TOKEN"),
        ({"version": 1}, DefinitionError, "by its name"),
        ({"model": "gpt-4o"}, DefinitionError, "provider/model"),
        ({"max_duration": 0}, DefinitionError, "max_duration"),
        ({"idempotency_key": " "}, DefinitionError, "blank"),
        ({"history": ["hello"]}, DefinitionError, "history"),
        ({"sesion_id": "typo"}, DefinitionError, "sesion_id"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
async def test_a_refused_argument_leaves_no_run(runtime, make_agent, options, error, cause):
    agent = make_agent(say("ok"))
    with pytest.raises(error, match=cause):
        await runtime.start(agent, "go", **options)
    assert await collect(runtime.runs(agent=agent.name)) == []


@pytest.mark.on_server
async def test_max_duration_by_name_needs_a_deployed_timeout(runtime, make_agent):
    agent = make_agent(say("ok"))
    await runtime.deploy(agent)
    with pytest.raises(UnsupportedError, match="no timeout"):
        await runtime.start(agent.name, "go", max_duration=5)


async def test_plan_compiles_and_stores_nothing(runtime, make_agent):
    agent = make_agent(tools=[recorder()[0]])
    compiled = await runtime.plan(agent)
    assert (compiled.workflow_def["name"], compiled.required_workers) == (agent.name, ["refund"])
    with pytest.raises(AgentNotFoundError, match=agent.name):
        await runtime.start(agent.name, "go")


@pytest.mark.stub_only
@pytest.mark.parametrize("depth", [101, 2000])
async def test_context_that_is_nested_too_deep_is_refused(runtime, make_agent, depth):
    def look() -> None: ...

    context = {}
    for _ in range(depth - 1):
        context = {"in": context}
    with pytest.raises(DefinitionError, match="context is nested more than 100 levels"):
        await runtime.start(make_agent(say("Hi"), tools=[look]), "go", context=context)
