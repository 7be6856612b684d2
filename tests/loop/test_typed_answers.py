import dataclasses
import enum
from typing import Literal

import pydantic
import pytest

from agentkit_client import Agent, DefinitionError, OutputError
from agentkit_client.testing import call, say
from tests.support.tools import recorder


class Mood(enum.Enum):
    CALM = "serene"
    ANGRY = "furious"


class Ticket(pydantic.BaseModel):
    topic: Literal["billing", "shipping"]
    mood: Mood


GOOD, BAD = say({"topic": "billing", "mood": "serene"}), say({"topic": "other", "mood": "serene"})


@pytest.mark.parametrize("tools", [[], [recorder()[0]]])
async def test_the_model_is_shown_the_whole_schema(runtime, make_agent, sent, tools):
    agent = make_agent(GOOD, output_type=Ticket, tools=tools, instructions="Sort it.")
    assert (await runtime.run(agent, "go")).output.mood is Mood.CALM
    (request,) = sent(agent)
    assert request.instructions.startswith("Sort it.")
    assert all(word in request.instructions for word in ("billing", "shipping", "furious"))


async def test_an_answer_that_does_not_fit_is_not_ok_in_a_map_either(runtime, make_agent):
    agent = make_agent(BAD, output_type=Ticket)
    (outcome,) = [each async for each in runtime.map(agent, ["go"])]
    assert (outcome.error, outcome.result.ok) == (None, False)


async def test_the_model_is_told_what_does_not_fit(runtime, make_agent, sent):
    steps = call("refund", order_id="1"), say("No idea"), BAD, GOOD
    agent = make_agent(*steps, tools=recorder()[0], output_type=Ticket, output_retries=2)
    result = await runtime.run(agent, "go")
    assert (result.ok, result.output.topic, result.token_usage.total_tokens) == (
        True,
        "billing",
        60,
    )
    assert "topic" in sent(agent)[-1].messages[-1][1]


async def test_the_last_misfit_is_the_result(runtime, make_agent, make_team, sent):
    agent = make_agent(BAD)
    team = make_team("sequential", agent, output_type=Ticket, output_retries=1)
    result = await runtime.run(team, "go")
    assert (result.ok, "other" in result.text, len(sent(agent))) == (False, True, 2)
    with pytest.raises(OutputError, match="topic"):
        _ = result.output


def test_retries_need_a_type():
    with pytest.raises(DefinitionError, match="needs an output_type"):
        Agent(name="untyped", model="openai/gpt-4o", output_retries=1)


@pytest.mark.file_only
async def test_a_provider_lets_the_model_leave_out_an_optional_field(runtime, make_agent, sent):
    class Contact(pydantic.BaseModel):
        name: str
        phone: str = "unknown"

    agent = make_agent(say({"name": "Ada", "phone": None}), output_type=Contact)
    assert (await runtime.run(agent, "go")).output == Contact(name="Ada")
    fields = sent(agent)[0].body["text"]["format"]["schema"]["properties"]
    assert (fields["name"]["type"], fields["phone"]["anyOf"][1]) == ("string", {"type": "null"})


@pytest.mark.file_only
async def test_any_exception_from_a_types_own_check_is_a_misfit(runtime, make_agent):
    @dataclasses.dataclass
    class Count:
        n: int

        def __post_init__(self):
            assert self.n > 0

    agent = make_agent(say({"n": 0}), say({"n": 1}), output_type=Count, output_retries=1)
    assert (await runtime.run(agent, "go")).output == Count(1)
