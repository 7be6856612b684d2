import itertools

import pytest

from agentkit_client import AgentPausedError, AgentRunError, DefinitionError
from agentkit_client.testing import call, fail, say
from tests.support.tools import Gate, collect, recorder


def shout(request):
    return say(request.prompt.upper())


async def test_every_prompt_has_an_outcome(runtime, make_agent):
    steps = {"fails": fail("bad luck"), "pauses": call("refund", order_id="1")}
    agent = make_agent(
        lambda request: steps.get(request.prompt) or shout(request),
        tools=[recorder(approval_required=True)[0]],
    )
    prompts = ["one", "fails", " ", "pauses", "two"]
    outcomes = await collect(runtime.map(agent, prompts))

    assert [(each.index, each.prompt) for each in outcomes] == list(enumerate(prompts))
    errors = [each.error and type(each.error) for each in outcomes]
    assert errors == [None, AgentRunError, DefinitionError, AgentPausedError, None]
    assert [each.result and each.result.text for each in outcomes] == ["ONE", "", None, None, "TWO"]
    assert [bool(each.execution_id) for each in outcomes] == [True, True, False, True, True]


async def test_a_rerun_with_keys_resumes(server, runtime, make_agent):
    agent = make_agent(shout)
    first = await collect(runtime.map(agent, ["a", "b"], key=lambda index, prompt: prompt))
    again = await collect(runtime.map(agent, ["a", "b", "c"], key=lambda index, prompt: prompt))
    assert [each.execution_id for each in again[:2]] == [each.execution_id for each in first]
    assert len(server.model.requests_to(agent.model)) == 3


@pytest.mark.stub_only
async def test_prompts_are_read_only_as_there_is_room(runtime, make_agent):
    numbers = itertools.count()
    endless = (f"n{number}" for number in numbers)
    async for outcome in runtime.map(make_agent(shout), endless, concurrency=2, ordered=False):
        if outcome.index >= 5:
            break
    assert next(numbers) < 12


@pytest.mark.stub_only
async def test_unordered_outcomes_overtake_a_slow_run(runtime, make_agent):
    gate = Gate()
    agent = make_agent(lambda request: gate.step(shout) if request.prompt == "slow" else shout)

    async def prompts():
        yield "slow"
        yield "quick"

    texts = []
    async for outcome in runtime.map(agent, prompts(), ordered=False):
        texts.append(outcome.result.text)
        gate.open()
    assert texts == ["QUICK", "SLOW"]


@pytest.mark.stub_only
async def test_a_broken_source_raises_after_the_runs_under_way(runtime, make_agent):
    def prompts():
        yield "one"
        raise OSError("disk gone")

    outcomes = runtime.map(make_agent(shout), prompts())
    assert (await anext(outcomes)).result.text == "ONE"
    with pytest.raises(OSError, match="disk gone"):
        await anext(outcomes)


@pytest.mark.stub_only
async def test_one_string_is_not_mapped_letter_by_letter(runtime, make_agent):
    with pytest.raises(DefinitionError, match="one string"):
        runtime.map(make_agent(shout), "hello")
