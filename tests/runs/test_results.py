import dataclasses
import pickle

import msgspec
import pydantic
import pytest

from agentkit_client import AgentRunError, Message, OutputError, Status, TokenUsage
from agentkit_client.testing import call, fail, say
from tests.support.tools import collect, recorder


class CityStruct(msgspec.Struct):
    name: str
    people: int


@dataclasses.dataclass
class CityDataclass:
    name: str
    people: int


class CityModel(pydantic.BaseModel):
    name: str
    people: int


async def test_a_plain_answer(runtime, make_agent):
    result = await runtime.run(make_agent(say("Grüße 🌍")), "Hello")
    assert (result.status, result.ok, result.finish_reason) == (Status.COMPLETED, True, "STOP")
    assert result.text == result.output == "Grüße 🌍"
    assert result.token_usage == TokenUsage(10, 5, 15)
    assert result.history == [Message("user", "Hello"), Message("assistant", "Grüße 🌍")]


@pytest.mark.parametrize("kind", [CityStruct, CityDataclass, CityModel])
@pytest.mark.parametrize("wrapper", ["{}", "```json\n{}\n```"], ids=["bare", "fenced"])
async def test_typed_output(runtime, make_agent, kind, wrapper):
    answer = say(wrapper.format('{"name": "Oslo", "people": 7}'))
    result = await runtime.run(make_agent(answer, output_type=kind), "go")
    assert result.output == kind(name="Oslo", people=7)
    assert isinstance(result.text, str)


@pytest.mark.parametrize("kind", [CityStruct, CityModel])
async def test_an_answer_that_does_not_fit_keeps_its_text(runtime, make_agent, kind):
    result = await runtime.run(make_agent(say({"name": "Oslo"}), output_type=kind), "go")
    assert "Oslo" in result.text
    with pytest.raises(OutputError, match=kind.__name__):
        _ = result.output


async def test_prose_in_place_of_a_typed_answer_is_not_ok(runtime, make_agent):
    result = await runtime.run(make_agent(say("Oslo"), output_type=CityStruct), "go")
    assert (result.ok, result.text, result.token_usage.total_tokens) == (False, "Oslo", 15)
    with pytest.raises(OutputError, match="CityStruct"):
        _ = result.output


async def test_running_out_of_turns_is_not_ok_and_has_no_text(runtime, make_agent):
    refund, calls = recorder()
    agent = make_agent(call("refund", order_id="1"), tools=[refund], max_turns=2)
    result = await runtime.run(agent, "go")
    assert (result.ok, result.text, result.finish_reason) == (False, "", "TOOL_CALLS")
    assert len(result.tool_calls) == len(calls) == 2


async def test_an_answer_cut_by_the_token_limit_is_not_ok(runtime, make_agent):
    result = await runtime.run(make_agent(say("Once upon a", cut_short=True)), "go")
    assert (result.ok, result.text) == (False, "Once upon a")


async def test_a_failed_run_raises_with_its_reason(runtime, make_agent):
    handle = await runtime.start(make_agent(fail("no credit left")), "go")
    with pytest.raises(AgentRunError, match="no credit left") as raised:
        await handle.wait_for_result()
    with pytest.raises(AgentRunError):
        await collect(handle.stream())

    result = await handle.wait_for_result(check=False)
    assert result == raised.value.result == pickle.loads(pickle.dumps(raised.value)).result
    assert (result.status, result.ok, result.text) == (Status.FAILED, False, "")
    assert (await collect(handle.stream(check=False)))[-1].result == result

    await handle.cancel("Too late")
    assert (await handle.status()).status is Status.FAILED


async def test_content_stays_out_of_reprs_and_logs(runtime, make_agent, caplog):
    caplog.set_level("DEBUG")
    agent = make_agent(say("private answer"), instructions="private instructions")
    events = await collect(runtime.stream(agent, "private prompt"))
    assert "private" in events[-1].result.text
    assert "private" not in repr([agent, events, events[-1].result.history]) + caplog.text


async def test_a_pipeline_covers_its_members(runtime, make_agent):
    refund, _ = recorder()
    first = make_agent(call("refund", order_id="1"), say("facts"), name="first", tools=[refund])
    second = make_agent(say("story"), name="second")
    events = await collect(runtime.stream(first >> second, "go"))

    result = events[-1].result
    assert [event.target for event in events if event.type == "handoff"] == [
        first.name,
        second.name,
    ]
    assert (result.text, result.sub_results) == (
        "story",
        {first.name: "facts", second.name: "story"},
    )
    assert (len(result.tool_calls), result.token_usage.total_tokens) == (1, 45)


async def test_a_team_pauses_two_levels_down(runtime, make_agent):
    refund, calls = recorder(approval_required=True)
    clerk = make_agent(call("refund", order_id="1"), say("paid"), tools=[refund])
    desk = make_agent(say(clerk.name), say("DONE"), say("paid"), agents=[clerk])
    firm = make_agent(say(desk.name), say("DONE"), say("All done"), agents=[desk])
    handle = await runtime.start(firm, "go")
    assert (await handle.wait_until_waiting()).agent_name == clerk.name
    await handle.approve()
    result = await handle.wait_for_result()
    assert (result.text, result.sub_results, calls) == ("All done", {desk.name: "paid"}, ["1"])
