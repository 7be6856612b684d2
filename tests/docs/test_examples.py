"""The pages whose code runs on a file."""

import re

import aiohttp
import anyio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import Agent, tool
from agentkit_client.agentkit import create_app
from agentkit_client.testing import call, fail, say
from tests.docs import pages
from tests.support.asgi import served

pytestmark = pytest.mark.file_only


async def never_answers(request):
    await anyio.sleep_forever()


async def test_the_readme_prints_what_it_shows(play_apart):
    shown = re.search(r"```text\n(.*?)```", pages.read("../README.md"), re.DOTALL)[1]
    turns = [call("refund", order_id="42", amount=249.5), "Order 42 is refunded."]
    assert (await play_apart("../README.md", {"order 42": turns})).printed == shown.splitlines()


async def test_runs(play):
    cities = ("Oslo", "Bergen", "Rome", "Lima", "Quito", "Paris", "Cairo")
    replies = {f"{city}?": [call("forecast", city=city), f"Dry in {city}"] for city in cities}
    page = await play("runs.md", replies | {"Atlantis?": [fail("sunk")], "travel": [never_answers]})
    assert re.fullmatch(r"2 run \S+ ended FAILED: .*sunk.*", page.printed.pop(8))
    assert page.printed == [
        "Dry in Oslo 30",
        "forecast {'city': 'Oslo'} Sun in Oslo",
        "Dry in Paris",
        "calling forecast {'city': 'Cairo'}",
        "Dry in Cairo",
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


async def test_errors(play):
    page = await play("errors.md", {"trilogy": [never_answers], "haiku": ["Old pond"]})
    assert page.printed == ["TERMINATED Too slow", "True Old pond"]


async def test_tools(play, server, runtime):
    clerk = (await play("tools.md")).names.clerk
    model = server.model.add([call("convert", amount=10, currency="GBP"), say("Eight")])
    assert (await runtime.run(clerk, "Convert", model=model)).tool_calls[0].result == 8


async def test_testing(play):
    assert (await play("testing.md")).names.result.text == "Hello"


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


async def test_deployment(play):
    replies = {"P1?": [call("track", parcel="P1"), "Leeds"], "balance?": [call("balance"), "Ten"]}
    assert (await play("deployment.md", replies)).printed == [
        "P1 is in Leeds",
        "Ada has 10 euros",
        "Bo has 10 euros",
        "5.0",
        "[(3, 0), (2, 0), (1, 0)]",
    ]


async def test_operations(play):
    turns = iter([fail("Bad key", status=401), say("A quiet day")])
    listed, *rest = (await play("operations.md", {"the day": [lambda _: next(turns)]})).printed
    assert " FAILED " in listed
    assert rest == ["A quiet day", "daily 0 9 * * MON-FRI True"]


async def test_stores(play):
    page = await play("stores.md")
    assert (page.printed, len(page.sent)) == (["[]"], 1)


async def test_models(play):
    assert (await play("models.md", {"tea": ["Steam"]})).printed == ["Steam 15"]


async def test_durable_tools(play):
    page = await play("durable-tools.md", {"order 7": [call("ship", order="7"), "Gone"]})
    assert page.printed == ["Label for 7 left at 09:14"]


async def test_front_ends(play):
    page = (await play("front-ends.md")).names
    message = {
        "id": "m",
        "role": "user",
        "content": "Hi",
        "parts": [{"type": "text", "text": "Hi"}],
    }
    body = {"id": "c", "threadId": "d", "runId": "r", "messages": [message]}
    other = web.Application()
    other.router.add_post("/", page.ag_ui)

    async with page.runtime, served(page.app, set()) as url, TestServer(other) as aiohttps:
        for method, address, sent, expected in [
            ("POST", f"{url}/api/chat", body, '"delta":"Hello"'),
            ("GET", f"{url}/api/chat/c/stream", None, '"delta":"Hello"'),
            ("GET", f"{url}/api/chat/c", None, '"text":"Hello"'),
            ("POST", aiohttps.make_url("/"), body, "RUN_FINISHED"),
        ]:
            async with aiohttp.request(method, address, json=sent) as reply:
                assert expected in await reply.text()


async def test_blocking(play_apart):
    replies = {"order 42": [call("refund", order_id="42"), "Refunded"]}
    page = await play_apart("blocking.md", replies, typed="y\n")
    assert page.printed == ["Approve refund(order_id='42')? [y/n] Refunded", "Hello", "Hello"]


async def test_agents(play, runtime):
    trip = '{"city": "Oslo", "nights": 2}'
    page = await play("agents.md", {"monad?": ["A burrito"], "functor?": ["A box"], "Go": [trip]})
    assert page.printed == ["A burrito", "before_agent  []", "after_model A box []"]
    assert (await runtime.run(page.names.travel_agent, "Go")).output == page.names.Trip("Oslo", 2)


async def test_teams_and_plans(play, runtime):
    page = await play("teams.md", {"short article": ["Article"], "weak points": ["Flaws"]})
    assert page.printed == ["Hello Article", "[writer]: Article"]
    assert [each.result for each in page.names.result.tool_calls] == [[3, 4], [5], 12]
    assert (await runtime.run(page.names.by_function, "A review, please")).text == "Flaws"
    for only_defined in ("desk", "by_agent", "swarm", "workshop", "planned_analyst"):
        await runtime.plan(getattr(page.names, only_defined))


async def test_guardrails(play, runtime):
    replies = {"Whom do I ask?": ["Ask ada@example.com"], "must be polite": ["no verdict"]}
    page = await play("guardrails.md", replies)
    assert page.sent == []
    result = await runtime.run(page.names.helpdesk, "Whom do I ask?", on_pause=page.names.on_pause)
    assert result.text == "We will get back to you."
