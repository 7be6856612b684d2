"""An `Agent`'s text, passed on while the model writes it."""

import asyncio
import json

import pytest

from agentkit_client.testing import call, reply, say
from tests.agentkit.support import Held, invoke, parts_of, pieces
from tests.support.tools import collect, recorder

STEPS = (
    reply("Looking.", call("refund", order_id="1")),
    reply("Half of", hang_up_after=1),
    say("Done"),
)


async def test_our_client_gets_each_delta_once_across_a_pause(serve, connect, make_agent):
    agent = make_agent(*STEPS[::2], tools=recorder(approval_required=True)[0])
    handle = await (await connect(await serve(agent), app=agent.name)).start("go")
    events = []
    async for event in handle.stream():
        events.append(event)
        if event.type == "waiting":
            await handle.approve()
    assert [(e.turn, e.text) for e in events if e.type == "delta"] == [(1, "Looking."), (2, "Done")]
    assert (pieces(events), events[-1].result.ok) == (["Done"], True)
    assert "".join(await collect(handle.text())) == "Looking.\n\nDone"


async def test_adk_clients_get_partial_events_that_are_not_stored(serve, http, make_agent):
    agent = make_agent(*STEPS, tools=recorder()[0])
    url = await serve(agent)
    lines = (await (await invoke(http, url, user_id="u", session_id="s")).read()).splitlines()
    events = (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
    told = [
        (parts_of([each], "text"), each.get("partial"), each.get("interrupted"))
        for each in events
        if any(parts_of([each], "text")) or "interrupted" in each
    ]
    assert told == [
        (["Looking."], True, None),
        (["Looking."], None, None),
        (["Half"], True, None),
        ([], None, True),
        (["Done"], True, None),
        (["Done"], None, None),
    ]
    stored = await (await http.get(f"{url}/apps/{agent.name}/users/u/sessions/s")).json()
    assert parts_of(stored["events"], "text") == ["hi", "Done"]


@pytest.mark.parametrize("mode", ["stream", "server"])
async def test_a_word_arrives_before_the_next_is_written(serve, connect, make_agent, mode):
    turns = asyncio.Semaphore(1)
    agent = make_agent(reply("One two three", pace=lambda number: turns.acquire()))
    handle = await (await connect(await serve(agent, mode))).start("go")
    words = []
    async for word in handle.text():
        words.append(word)
        turns.release()
    assert words == ["One", " two", " three"]


@pytest.mark.parametrize(
    ("mode", "expected"), [("basic", ["first second"]), ("stream", ["first ", "second"])]
)
async def test_a_functions_text_arrives_as_its_mode_allows(host, connect, mode, expected):
    handle = await (await connect(await host(Held(), mode))).start("hi")
    assert await collect(handle.text()) == expected
