"""A Conductor agent's text, passed on while the model writes it."""

import asyncio
import json

import pytest

from agentkit_client import AgentRuntime, DefinitionError
from agentkit_client.agentkit import create_app
from agentkit_client.testing import call, reply, say
from tests.agentkit.support import Held, echo, invoke, parts_of, pieces
from tests.relay.support import relay_for
from tests.support.canned import silence, sse
from tests.support.tools import collect, recorder

DRAFTS = [(1, 1, "Let me look."), (2, 1, "Half"), (2, 2, "It is")]  # turn, attempt, text


@pytest.fixture
async def relay(canned):
    """Gives every reader all the drafts, as the real one does."""

    async def deltas(request, handler):
        run = {"execution_id": request.path.split("/")[2], "agent_name": "", "offset": 0}
        drafts = (
            {"draft": text, "turn": turn, "attempt": attempt, "text": text, **run}
            for turn, attempt, text in DRAFTS
        )
        frames = (b"data: %s\n\n" % json.dumps(each).encode() for each in drafts)
        return await sse(*frames, then=silence)(request, handler)

    url, _ = await canned(deltas)
    return url


@pytest.fixture
def held_open(make_agent):
    """An agent whose run stays open until its event is set, and then asks for an approval."""
    seen = asyncio.Event()

    async def wait() -> str:
        return str(await seen.wait())

    def make(*steps):
        refund, _ = recorder(approval_required=True)
        return make_agent(call("wait"), *steps, say("It is done"), tools=[wait, refund]), seen

    return make


@pytest.mark.stub_only
async def test_our_client_gets_each_delta_once_across_a_pause(serve, connect, relay, held_open):
    agent, seen = held_open(call("refund", order_id="1"), call("wait"))
    handle = await (await connect(await serve(agent, relay=relay), app=agent.name)).start("go")
    events = []
    async for event in handle.stream():
        events.append(event)
        if event.type == "delta" and event.attempt == 2:
            seen.set()
        elif event.type == "waiting":
            await handle.approve()

    assert [(e.turn, e.attempt, e.text) for e in events if e.type == "delta"] == DRAFTS
    assert (pieces(events), events[-1].result.ok) == (["It is done"], True)
    assert "".join(await collect(handle.text())) == "Let me look.\n\nHalf\n\nIt is done"


@pytest.mark.stub_only
async def test_adk_clients_get_partial_events_that_are_not_stored(serve, http, relay, held_open):
    agent, seen = held_open()
    url = await serve(agent, relay=relay)
    stream = await invoke(http, url, user_id="u", session_id="s")
    lines = []
    async for line in stream.content:
        lines.append(line)
        if b"It is" in line:
            seen.set()

    events = (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
    told = [
        (parts_of([each], "text"), each.get("partial"), each.get("interrupted"))
        for each in events
        if parts_of([each], "text") or "interrupted" in each
    ]
    assert told == [
        (["Let me look."], True, None),
        (["Let me look."], None, None),
        (["Half"], True, None),
        ([], None, True),
        (["It is"], True, None),
        (["It is done"], None, None),
    ]
    stored = await (await http.get(f"{url}/apps/{agent.name}/users/u/sessions/s")).json()
    assert parts_of(stored["events"], "text") == ["hi", "It is done"]


@pytest.mark.live_only
@pytest.mark.parametrize("mode", ["stream", "server"])
async def test_a_word_arrives_before_the_next_is_written(server, serve, connect, make_agent, mode):
    turns = asyncio.Semaphore(1)
    agent = make_agent(reply("One two three", pace=lambda number: turns.acquire()))
    async with relay_for(server) as relay:
        handle = await (await connect(await serve(agent, mode, relay=relay.url))).start("go")
        words = []
        async for word in handle.text():
            words.append(word)
            turns.release()
    assert words == ["One", " two", " three"]


@pytest.mark.parametrize(
    ("mode", "expected"), [("basic", ["first second"]), ("stream", ["first ", "second"])]
)
async def test_text_works_without_a_relay(host, connect, mode, expected):
    handle = await (await connect(await host(Held(), mode))).start("hi")
    assert await collect(handle.text()) == expected


def test_a_relay_that_would_be_ignored_is_refused():
    for options in ({}, {"runtime": AgentRuntime()}):
        with pytest.raises(DefinitionError, match="relay="):
            create_app(echo, relay="http://127.0.0.1:1", **options)
