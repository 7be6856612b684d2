"""Arguments and results on their way through a server."""

import collections
import dataclasses
import threading
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import pytest
from pydantic import Field

from agentkit_client import OutputError, ToolContext
from agentkit_client.testing import call, say


@dataclasses.dataclass
class Cat:
    lives: int


class Dog(pydantic.BaseModel):
    tricks: Any


async def test_everyday_parameters(server, runtime, make_agent):
    received = []

    def adopt(
        pet: Cat | Dog,
        papers: Path,
        day: str | date,
        note: str = None,  # noqa: RUF013
        limit: int = Field(5, le=100),
    ):
        """Adopt a pet.

        Args:
            papers: Where the papers are kept.
        """
        received.append((pet, papers, day, note, limit))

    given = {"pet": {"tricks": ["sit"]}, "papers": "a/b", "day": "2030-01-02"}
    turn = [call("adopt", **given, note=None), call("adopt", **given, limit=500)]
    agent = make_agent(turn, say("ok"), tools=[adopt])
    await runtime.run(agent, "go")
    assert received == [(Dog(tricks=["sit"]), Path("a/b"), date(2030, 1, 2), None, 5)]
    told = server.model.requests_to(agent.model)[1].tool_results
    assert sum("less than or equal to 100" in each for each in told) == 1


async def test_a_tool_that_has_acted_is_never_said_to_have_failed(runtime, make_agent):
    circle = []
    circle.append(circle)
    lock = "(The call succeeded, but this value could not be sent: lock has no JSON form.)"
    cases = [
        ({np.int64(1): np.eye(1), "b": np.bool_(True)}, {"1": [[1.0]], "b": True}),
        ([np.float32(0.5), np.float64("nan"), np.str_("a")], [0.5, None, "a"]),
        (np.array(["2030-01-02"], dtype="datetime64[D]"), ["2030-01-02"]),
        ([Path("a/b"), collections.deque([1]), {"k": 1}.keys()], ["a/b", [1], ["k"]]),
        ({"caf\udce9": Path("\udce9 \U0001f600")}, {"caf\ufffd": "\ufffd \U0001f600"}),
        (Dog(tricks=[np.int8(1), "\ud800"]), {"tricks": [1, "\ufffd"]}),
        ({(1, 2): 3, None: 4}, {"[1,2]": 3, "null": 4}),
        ({"paid": True, "held": Cat(threading.Lock())}, {"paid": True, "held": {"lives": lock}}),
        (circle, "The call succeeded, but its result could not be sent: it contains itself"),
    ]

    def give(index: int, context: ToolContext):
        context.state["seen"] = np.arange(2)
        return cases[index][0]

    turn = [call("give", index=index) for index in range(len(cases))]
    agent = make_agent(turn, say("ok"), tools=[give])
    result = await runtime.run(agent, "go", context={"seen": [7, 7]})
    made = sorted(result.tool_calls, key=lambda each: each.args["index"])
    assert [(each.result, each.error) for each in made] == [(sent, None) for _, sent in cases]


async def test_an_answer_is_found_among_other_words_after_one_call(server, runtime, make_agent):
    replies = '<think>{"lives": 1}?</think>It is {"lives": 9}.', 'Or {"lives": 1}, {"lives": 9}'
    clear, torn = (make_agent(say(reply), output_type=Cat) for reply in replies)
    assert (await runtime.run(clear, "go")).output == Cat(9)
    undecided = await runtime.run(torn, "go", check=False)
    with pytest.raises(OutputError, match="2 different values"):
        _ = undecided.output
    assert [len(server.model.requests_to(each.model)) for each in (clear, torn)] == [1, 1]
