"""Arguments, results and answers on their way through a run."""

import dataclasses
import threading
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
import pydantic
import pytest
from pydantic import Field

from agentkit_client import Approve, OutputError, Pause, Tool, ToolContext, tool
from agentkit_client._codec import to_text
from agentkit_client.testing import call, say

AMOUNT = Decimal("12345678901234567.89")  # a scripted call writes it as a JSON number


@dataclasses.dataclass
class Cat:
    lives: int


class Dog(pydantic.BaseModel):
    tricks: Any


@dataclasses.dataclass
class Refund:
    amount: Annotated[int, Field(le=500)]


class Node(pydantic.BaseModel):
    kids: list["Node"]


class Booking(pydantic.BaseModel, strict=True):
    day: date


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


@pytest.mark.parametrize("approval", [None, "plain", "edited", "stored and edited"])
async def test_a_decimal_keeps_every_digit(runtime, make_agent, approval):
    received = []

    @tool(approval_required=approval is not None)
    def pay(amount: Decimal, rate: float, to: str):
        received.append((amount, rate, to))

    async def answer(handle, pause):
        assert str(AMOUNT) in str(pause)
        if "stored" in approval:
            pause = msgspec.json.decode(msgspec.json.encode(pause), type=Pause)
        (asked,) = pause.tool_calls
        edit = asked.args | {"to": "Bo"} if "edited" in approval else None
        await handle.decide({asked.id: Approve(args=edit)})

    agent = make_agent(call("pay", amount=AMOUNT, rate=AMOUNT, to="Al"), say("ok"), tools=[pay])
    await runtime.run(agent, "go", on_pause=answer)
    assert received == [(AMOUNT, float(AMOUNT), "Bo" if "edited" in str(approval) else "Al")]


async def test_a_ready_schema_gets_a_float_that_is_passed_on_whole(runtime, make_agent):
    def forward(given):
        return [given["n"] * 0.5, to_text(given)]

    forwarding = Tool.from_schema(forward, {"properties": {"n": {"type": "number"}}})
    agent = make_agent(call("forward", n=AMOUNT), say("ok"), tools=[forwarding])
    (made,) = (await runtime.run(agent, "go")).tool_calls
    assert made.result == [float(AMOUNT) / 2, f'{{"n":{AMOUNT}}}']


async def test_the_model_reads_all_that_a_tool_returned(server, runtime, make_agent):
    frames = [pd.DataFrame({"sku": ["a", "b"]}), pd.DataFrame({"sku": ["c", "d"]})]
    cases = [
        (pd.concat(frames), '"index":[0,1,0,1],"columns":["sku"],"data":[["a"],["b"],["c"],["d"]]'),
        (b"in stock", "in stock"),
        (b"\x89PNG", '{"encoding":"base64","data":"iVBORw=="}'),
        ({"paid": True, "held": threading.Lock()}, '{"paid":true,"held":"(The call succeeded'),
    ]

    def give(index: int, context: ToolContext):
        context.state["seen"] = np.arange(2)
        return cases[index][0]

    turn = [call("give", index=index) for index in range(len(cases))]
    agent = make_agent(turn, say("ok"), tools=[give])
    result = await runtime.run(agent, "go", context={"seen": [7, 7]})
    assert [each.error for each in result.tool_calls] == [None] * len(cases)
    told = server.model.requests_to(agent.model)[1].tool_results
    for (_, expected), text in zip(cases, told, strict=True):
        assert expected in text


@pytest.mark.parametrize(
    ("output_type", "reply", "expected"),
    [
        (Cat, '<think>{"lives": 1}?</think>It is {"lives": 9}.', Cat(9)),
        (Refund, '{"amount": 500}', Refund(500)),
        (Node, '{"kids": [{"kids": []}]}', Node(kids=[Node(kids=[])])),
        (Cat | Dog, '{"tricks": ["sit"]}', Dog(tricks=["sit"])),
        (Booking, '{"day": "2027-03-01"}', Booking(day=date(2027, 3, 1))),
        (list[Decimal], f"[{AMOUNT}]", [AMOUNT]),
    ],
)
async def test_an_answer_arrives_as_its_type(
    server, runtime, make_agent, output_type, reply, expected
):
    agent = make_agent(say(reply), output_type=output_type)
    assert (await runtime.run(agent, "go")).output == expected
    assert len(server.model.requests_to(agent.model)) == 1


@pytest.mark.parametrize(
    ("output_type", "reply", "message"),
    [
        (Refund, '{"amount": 99999}', "less than or equal to 500"),
        (Cat, 'Or {"lives": 1}, {"lives": 9}', "2 different values"),
    ],
)
async def test_an_answer_that_does_not_fit_is_not_ok(
    runtime, make_agent, output_type, reply, message
):
    result = await runtime.run(make_agent(say(reply), output_type=output_type), "go", check=False)
    assert not result.ok
    with pytest.raises(OutputError, match=message):
        _ = result.output


async def test_the_text_parts_of_a_history_stay_apart(runtime, make_agent):
    parts = [{"type": "text", "text": "Order 12"}, {"type": "text", "text": "3 items"}]
    history = [{"role": "user", "content": parts}]
    result = await runtime.run(make_agent(say("ok")), "go", history=history)
    assert result.history[0].content == "Order 12\n3 items"


@pytest.mark.live_only
@pytest.mark.parametrize(
    ("output_type", "reply", "expected"),
    [
        (Node, '{"kids": [{"kids": []}]}', Node(kids=[Node(kids=[])])),
        (Cat | Dog, '{"tricks": ["sit"]}', Dog(tricks=["sit"])),
    ],
)
async def test_the_servers_loop_takes_the_same_types(
    runtime, make_agent, output_type, reply, expected
):
    def save(method: str, text: str, file: Path):
        return [method, text, str(file)]

    asked = call("save", method_="PUT", text='{"a":1}', file="[1]")  # the server parses both
    agent = make_agent(asked, say(reply), tools=[save], output_type=output_type, on_server=True)
    result = await runtime.run(agent, "go")
    (made,) = result.tool_calls
    assert (made.error, made.result, result.output) == (None, ["PUT", '{"a":1}', "[1]"], expected)
