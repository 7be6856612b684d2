"""The pages whose code the stub can run."""

import json
import re

import anyio
import pytest
from aiohttp.test_utils import TestServer

from agentkit_client import Agent, tool
from agentkit_client.agentkit import create_app
from agentkit_client.testing import call, fail, say
from tests.docs import pages

pytestmark = pytest.mark.stub_only


async def never_answers(request):
    await anyio.sleep_forever()


async def test_the_readme_prints_what_it_shows(play_apart):
    shown = re.search(r"```text\n(.*?)```", pages.read("../README.md"), re.DOTALL)[1]
    assert (await play_apart("../README.md")).printed == shown.splitlines()


@pytest.mark.parametrize(("typed", "outcome"), [("y", "Refunded"), ("n", "The operator said no")])
async def test_quick_start(play_apart, typed, outcome):
    turns = [call("look_up", order_id="42"), call("refund", order_id="42", amount=19.5), "Refunded"]
    page = await play_apart("index.md", {"order 42": turns}, typed=f"{typed}\n")
    asked = "Allow [ToolCall(name='refund', args={'order_id': '42', 'amount': 19.5})]? [y/n]"
    assert page.printed == [f"{asked} {outcome}"]
    assert "teapot" in page.sent[1].tool_results[0]


async def test_connecting(play):
    answer, listed = (await play("connecting.md")).printed
    assert answer == "Hello"
    assert re.fullmatch(r"[\w-]{36} COMPLETED", listed)


async def test_runs(play):
    cities = ("Oslo", "Bergen", "Rome", "Lima", "Quito")
    replies = {f"{city}?": [call("forecast", city=city), f"Dry in {city}"] for city in cities}
    page = await play("runs.md", replies | {"Atlantis?": [fail("sunk")], "travel": [never_answers]})
    assert re.fullmatch(r"2 run \S+ ended FAILED: .*sunk.*", page.printed.pop(5))
    assert page.printed == [
        "Dry in Oslo 30",
        "forecast {'city': 'Oslo'} Sun in Oslo",
        "False BUDGET",
        "0 Dry in Rome",
        "1 Dry in Lima",
        "Dry in Quito",
        "TERMINATED The customer left",
    ]


async def test_conversations(play):
    page = await play("conversations.md", {"order?": [call("list_orders"), "An anvil"]})
    assert page.printed == [
        "user: My name is Ada",
        "assistant: Hello",
        "user: What is my name?",
        "assistant: Hello",
        "['user', 'assistant', 'user', 'assistant']",
        "['anvil'] {'tenant': 'acme'}",
    ]


async def test_releases(play):
    assert (await play("releases.md")).printed == ["[(3, 0), (2, 0), (1, 0)]"]


async def test_events(play):
    page = await play("events.md", {"left?": [call("count_stock", item="teapot"), "Three"]})
    assert page.printed == [
        "calling count_stock {'item': 'teapot'}",
        "got 3",
        "Three",
        str(["thinking", "tool_call", "tool_result", "thinking", "text", "done"]),
    ]


async def test_pauses(play):
    both = [call("pay", invoice=each, amount=250) for each in ("B1", "B2")]
    replies = {"A7": [call("pay", invoice="A7", amount=250), "Settled"], "B2": [both, "", "Done"]}
    page = await play("pauses.md", replies)
    assert page.printed == [
        "Approve pay(invoice='A7', amount=250)?",
        "Paid 250 for A7, approved by alice",
        "pay(invoice='B1', amount=250) approved as pay(invoice='B1', amount=120) by alice",
        "pay(invoice='B2', amount=250) denied by alice: That one was paid in May",
        "Left for later",
        "Paid 250 for A7, approved by bob",
        "Already answered",
    ]


async def test_workers(play):
    page = await play("workers.md", {"balance?": [call("balance"), "Ten"]})
    assert page.printed == ["Ada has 10 euros", "Bo has 10 euros", "5.0"]


async def test_errors(play):
    page = await play("errors.md", {"trilogy": [never_answers], "haiku": ["Old pond"]})
    assert page.printed == ["TERMINATED Too slow", "True Old pond"]


async def test_deployment(play):
    page = await play("deployment.md", {"P1?": [call("track", parcel="P1"), "Leeds"]})
    assert page.printed == ["P1 is in Leeds"]


async def test_tools(play, server, runtime):
    clerk = (await play("tools.md")).names.clerk
    model = server.model.add([call("convert", amount=10, currency="GBP"), say("Eight")])
    assert (await runtime.run(clerk, "Convert", model=model)).tool_calls[0].result == 8


async def test_testing(play):
    assert (await play("testing.md")).names.result.text == "Hello"


async def test_tracing(play_apart):
    span = json.loads("\n".join((await play_apart("tracing.md")).printed))
    assert span["name"] == "invoke_agent greeter"
    assert span["attributes"]["gen_ai.usage.input_tokens"] == 10


async def test_agentkit_client(play, server, monkeypatch):
    def reply(request):
        if request.prompt != "Refund order 42":
            return say("Hi. ")
        return say(request.tool_results[0]) if request.tool_results else call("refund")

    refund = tool(lambda: "Refunded", name="refund", approval_required=True)
    hosted = Agent(name="hosted", model=server.model.add([reply]), tools=[refund])
    async with TestServer(create_app(hosted, "server")) as host:
        monkeypatch.setenv("AGENTKIT_URL", str(host.make_url("/")))
        *answers, state, sessions, asked, refunded = (await play("agentkit-client.md")).printed
    assert "".join(answers) == "Hi. " * 5
    assert state == "{'plan': 'pro', 'language': 'de'} 2"
    assert sessions.count("Session(") == 2
    assert asked == "[ToolCall(name='refund', args={})]"
    assert "Refunded" in refunded


async def test_agentkit_host(play):
    assert (await play("agentkit-host.md")).printed == ["HELLO THERE "]
