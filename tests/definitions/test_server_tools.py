"""The built-in tools, and agents as tools."""

import asyncio
import base64
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import (
    RegexGuardrail,
    UnsupportedError,
    audio_tool,
    human_tool,
    image_tool,
    message_tool,
    pdf_tool,
    search_tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import recorder


@pytest.fixture
async def service():
    """Answers every request with JSON, and keeps each in `.requests`."""
    requests = []

    async def handle(request):
        requests.append(SimpleNamespace(body=await request.json()))
        return web.json_response({"data": [{"b64_json": base64.b64encode(b"png").decode()}]})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(app) as server:
        yield SimpleNamespace(url=str(server.make_url("")), requests=requests)


@pytest.mark.both_loops
@pytest.mark.live_only
async def test_a_server_tool_that_fails_says_why(runtime, make_agent):
    search = search_tool("missing_db", "manuals", embedding_model="openai/embed")
    agent = make_agent(call("search_documents", query="x"), say("Sorry"), tools=search)
    (made,) = (await runtime.run(agent, "go")).tool_calls
    assert "Embeddings API failed with status 404" in made.error  # the scripted model has none


@pytest.mark.both_loops
async def test_a_human_tool_asks_a_question(runtime, make_agent, sent):
    agent = make_agent(call("ask_human", question="Which size?"), say("Done"), tools=human_tool())
    handle = await runtime.start(agent, "go")
    pause = await handle.wait_until_waiting()
    assert (pause.kind, pause.question) == ("question", "Which size?")
    await handle.respond("Large")
    await handle.wait_for_result()
    assert "Large" in sent(agent)[1].text


async def test_a_message_tool_waits_for_a_message_without_a_pause(runtime, make_agent, sent):
    agent = make_agent(call("wait_for_message"), say("Got it"), tools=message_tool())
    handle = await runtime.start(agent, "go")
    async for event in handle.stream():
        assert event.type != "waiting"
        if event.type == "tool_call":
            await handle.send("parcel", {"parcel": "arrived"})
    assert event.result.text == "Got it"
    assert "arrived" in sent(agent)[1].text


@pytest.mark.both_loops
async def test_an_agent_as_a_tool_has_its_own_tools_and_pauses(runtime, make_agent, sent):
    refund, calls = recorder(approval_required=True)
    clerk = make_agent(call("refund", order_id="42"), say({"refunded": ["42"]}), tools=refund)
    ask = clerk.as_tool(name="ask_clerk", description="Handles refunds.")
    boss = make_agent(call("ask_clerk", request="Refund 42"), say("Done"), tools=ask)
    handle = await runtime.start(make_agent(say("Hi")) >> boss, "A private matter")
    assert (await handle.wait_until_waiting()).agent_name == clerk.name
    await handle.approve()

    result = await handle.wait_for_result()
    assert [(each.name, each.result) for each in result.tool_calls] == [
        ("ask_clerk", {"refunded": ["42"]}),
        ("refund", "done 42"),
    ]
    assert (calls, sent(clerk)[0].prompt) == (["42"], "Refund 42")
    assert '{"refunded":["42"]}' in sent(boss)[1].tool_results[0]


async def test_agent_tools_of_one_name_stay_apart_and_a_failed_one_runs_once(
    runtime, make_agent, sent
):
    good = make_agent(say("Fine"))
    bad = make_agent(say("Darn"), guardrails=RegexGuardrail("Darn")).replace(name=good.name)
    bosses = [
        make_agent(call(good.name, request="go"), say("Done"), tools=each) for each in (good, bad)
    ]
    blocked = "guardrail 'regex' failed: it matches a blocked pattern"
    results = await asyncio.gather(*(runtime.run(boss, "go") for boss in bosses))
    assert [(each.tool_calls[0].result, each.tool_calls[0].error) for each in results] == [
        ("Fine", None),
        (None, f"The agent gave no answer: agent {bad.name!r}: {blocked}"),
    ]
    assert len(sent(bad)) == 1


@pytest.mark.both_loops
@pytest.mark.live_only
async def test_image_and_audio_tools_reach_their_provider(runtime, make_agent, service):
    tools = [
        image_tool("openai/painter", base_url=f"{service.url}/v1"),
        audio_tool("openai/speaker", voice="nova", base_url=f"{service.url}/v1"),
    ]
    steps = call("generate_image", prompt="A fox"), call("generate_audio", text="Hello")
    await runtime.run(make_agent(*steps, say("Done"), tools=tools), "go")
    image, audio = (request.body for request in service.requests)
    assert (image["model"], image["prompt"]) == ("painter", "A fox")
    assert (audio["model"], audio["input"], audio["voice"]) == ("speaker", "Hello", "nova")


@pytest.mark.file_only
async def test_what_needs_conductor_is_refused_on_a_file(runtime, make_agent):
    for agent in (make_agent(tools=pdf_tool()), make_agent(on_server=True)):
        with pytest.raises(UnsupportedError, match="needs a Conductor server"):
            await runtime.start(agent, "go")
    with pytest.raises(UnsupportedError, match="client needs a Conductor server"):
        _ = runtime.client
    assert [run async for run in runtime.runs()] == []
