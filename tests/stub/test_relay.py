"""The stub with its own relay."""

import anyio
import pytest

from agentkit_client import Agent, AgentRuntime, RegexGuardrail
from agentkit_client.testing import StubServer, call, fail, raw_call, reply, say
from tests.support.tools import recorder


@pytest.fixture
async def stub():
    async with StubServer(relay=True) as stub:
        yield stub


@pytest.fixture
async def runtime(stub):
    async with AgentRuntime(stub.url, relay=stub.relay_url) as runtime:
        yield runtime


def until_seen(text, seen):
    """A reply that goes on after its first word only once that has been seen."""

    async def pace(number):
        if number:
            await seen.wait()

    return reply(text, pace=pace)


async def test_deltas_come_before_the_answer_and_arguments_stay_exact(stub, runtime):
    (refund, calls), seen, deltas = recorder(), anyio.Event(), []
    asking = [call("refund", order_id="[1] and [2]"), raw_call("refund", '{"order_id": "4')]
    model = stub.model.add([fail(status=503), asking, until_seen("All done", seen)])
    async for event in runtime.stream(Agent(name="clerk", model=model, tools=refund), "go"):
        if event.type == "delta" and event.text:
            deltas.append((event.agent_name, event.turn, event.text))
            seen.set()
    assert (deltas[0], event.result.text, calls) == (
        ("clerk", 2, "All"),
        "All done",
        ["[1] and [2]"],
    )
    assert "one JSON object" in stub.model.requests_to(model)[-1].tool_results[1]


async def test_text_below_a_guardrail_is_held(stub, runtime):
    seen, writers = anyio.Event(), set()
    inner = Agent(name="inner", model=stub.model.add([say("Not yet checked")]))
    guarded = Agent(name="guarded", strategy="sequential", agents=[inner])
    last = Agent(name="last", model=stub.model.add([until_seen("The end", seen)]))
    team = guarded.replace(guardrails=RegexGuardrail("forbidden")) >> last
    async for event in runtime.stream(team, "go"):
        if event.type == "delta":
            writers.add(event.agent_name)
            seen.set()
    assert writers == {"last"}


async def test_the_stub_calls_no_other_relay(stub):
    async with (
        StubServer([say("Hello")]) as plain,
        AgentRuntime(plain.url, relay=stub.relay_url) as r,
    ):
        result = await r.run(Agent(name="greeter", model="openai/gpt-4o"), "Hi")
    assert (result.text, stub.model.requests) == ("Hello", [])
