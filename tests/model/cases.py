"""What a scripted model cannot show: that a real one understands what it is sent.

`make test-model` names this file, and sets MODEL_URL and MODEL_NAME. No other suite collects it.
"""

import functools
import os
from dataclasses import dataclass
from typing import Literal

import pytest

from agentkit_client import Agent, AgentRuntime, tool
from agentkit_client.models import Anthropic, OpenAI, OpenAIChat, Reply

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(params=[OpenAIChat, OpenAI, Anthropic])
def agent(request):
    """llama-server speaks all three formats."""
    model = request.param(
        os.environ["MODEL_NAME"], base_url=os.environ["MODEL_URL"], api_key="none"
    )
    return functools.partial(Agent, name="real", model=model, max_tokens=80)


@pytest.fixture
async def runtime(tmp_path):
    async with AgentRuntime(f"sqlite:///{tmp_path}/agents.db") as runtime:
        yield runtime


async def test_the_refund(runtime, agent):
    refunded, pauses = [], []

    @tool(approval_required=True)
    async def refund(order_id: str) -> str:
        """Refund an order."""
        refunded.append(order_id)
        return f"order {order_id} is refunded"

    async def approve(handle, pause):
        pauses.append(list(refunded))
        await handle.approve()

    result = await runtime.run(agent(tools=[refund]), "Refund order 42", on_pause=approve)
    assert (result.ok, pauses, refunded) == (True, [[]], ["42"]), result.text
    assert "42" in result.text


async def test_it_heeds_the_reminder_of_a_required_tool(runtime, agent):
    @tool
    async def log_visit() -> str:
        """Record the visit."""
        return "recorded"

    greeter = agent(tools=[log_visit], required_tools=["log_visit"], max_turns=6)
    events = [event async for event in runtime.stream(greeter, "Say hello.")]
    steps = [event.type for event in events if event.type in ("guardrail", "tool_call")]
    assert (steps[:2], events[-1].result.ok) == (["guardrail", "tool_call"], True)


async def test_a_coordinator_that_was_unclear_picks_a_member(runtime, agent):
    real, scripted = agent().model, [Reply(text="Let me see who could help with that.")]

    class UnclearAtFirst:
        name = real.name

        async def reply(self, request, context):
            return scripted.pop() if scripted else await real.reply(request, context)

    poet = agent(name="poet", instructions="Write poems.")
    calculator = agent(name="calculator", instructions="Do arithmetic.")
    desk = agent(model=UnclearAtFirst(), agents=[poet, calculator], max_turns=1, temperature=0)
    assert list((await runtime.run(desk, "What is 12 + 30?")).sub_results) == ["calculator"]


async def test_the_typed_answer(runtime, agent):
    @dataclass
    class Review:
        mood: Literal["pleased", "annoyed"]

    prompt = "Classify this review: I love this teapot, it is wonderful!"
    assert (await runtime.run(agent(output_type=Review), prompt)).output == Review("pleased")


async def test_it_remembers_a_name(runtime, agent):
    friend = agent()
    first = await runtime.run(friend, "My name is Ada. Say hi.")
    asking = runtime.stream(friend, "What is my name?", history=first.history)
    events = [event async for event in asking]
    answer, pieces = events[-1].result.text, [e.text for e in events if e.type == "delta"]
    assert "Ada" in answer
    assert "{" not in answer
    assert len(pieces) > 1
    assert answer == "".join(pieces)


async def test_it_knows_what_a_cancelled_turn_did(runtime, agent):
    @tool
    async def refund(order_id: str) -> str:
        """Refund an order."""
        return "70 euros were paid back"

    chat = runtime.conversation(agent(tools=[refund]), "ada")
    first = await chat.start("Refund order 42")
    async for event in first.stream(check=False):
        if event.type == "tool_result":
            await first.cancel()

    assert "70" in (await chat.run("How many euros were paid back?")).text
