"""Runtimes reading from the relay. A tool holds the run open while the test plays the model."""

import contextlib
from types import SimpleNamespace

import aiohttp
import anyio
import pytest
from aiohttp import web

from agentkit_client import Agent, AgentRuntime, DefinitionError, HttpOptions
from agentkit_client.testing import call, reply, say
from tests.relay.support import PROVIDERS, answering, ask, relay_for


@contextlib.asynccontextmanager
async def open_run(stub, relay, answer="Done", **options):
    """A run that has called a tool, and answers once `handle.finish` is set."""
    finish = anyio.Event()

    async def wait() -> str:
        await finish.wait()
        return "over"

    agent = Agent(name="writer", model=stub.model.add([call("wait"), say(answer)]), tools=[wait])
    async with AgentRuntime(stub.url, relay=relay.url, **options) as runtime:
        handle = await runtime.start(agent, "Write")
        handle.finish = finish
        try:
            yield handle
        finally:
            finish.set()


async def next_delta(events):
    async for event in events:
        if event.type == "delta":
            return event
    return None


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_piece_arrives_before_the_next_is_written(stub, provider):
    seen = anyio.Semaphore(1)
    step = reply("One two three", pace=lambda number: seen.acquire())
    model = stub.model.add([step], provider=provider)
    async with (
        relay_for(stub) as relay,
        open_run(stub, relay) as handle,
        contextlib.aclosing(handle.stream()) as events,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(lambda: ask(relay, model, run=handle.execution_id))
        for word in ("One", " two", " three"):
            delta = await next_delta(events)
            assert (delta.text, delta.agent_name, delta.attempt) == (word, "writer", 1)
            seen.release()


async def test_only_this_runs_shown_text_arrives(stub):
    model = stub.model.add([say("another's"), say("held"), say("a stranger's"), say("shown")])
    async with relay_for(stub) as relay, open_run(stub, relay) as handle:
        await ask(relay, model, run="another")
        await ask(relay, model, run=handle.execution_id, text="held")
        await ask(relay, model, run=handle.execution_id, marked=False)
        await ask(relay, model, run=handle.execution_id)
        async with contextlib.aclosing(handle.stream()) as events:
            assert (await next_delta(events)).text == "shown"


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_retry_shows_even_if_it_brings_no_text(stub, restarted):
    model = stub.model.add([reply("Half an answer", hang_up_after=1), call("look")])
    async with contextlib.AsyncExitStack() as first, contextlib.AsyncExitStack() as second:
        relay = await first.enter_async_context(relay_for(stub))
        port = int(relay.url.rpartition(":")[2])
        async with open_run(stub, relay) as handle, contextlib.aclosing(handle.stream()) as events:
            await ask(relay, model, run=handle.execution_id)
            draft = await next_delta(events)
            if restarted:
                await first.aclose()
                relay = await second.enter_async_context(relay_for(stub, port=port))
            await ask(relay, model, run=handle.execution_id)
            retry = await next_delta(events)
    assert [(each.text, each.attempt) for each in (draft, retry)] == [("Half", 1), ("", 2)]


async def test_a_long_answer_pushes_no_event_out_and_repeats_nothing(stub):
    answer = " ".join(f"w{number}" for number in range(20_000))
    model = stub.model.add([reply(answer, pace=lambda number: anyio.lowlevel.checkpoint())])
    async with relay_for(stub) as relay, open_run(stub, relay, answer) as handle:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: ask(relay, model, run=handle.execution_id))
            async with contextlib.aclosing(handle.stream()) as events:
                await next_delta(events)
            async with contextlib.aclosing(handle.stream()) as events:  # on a new connection
                while not (await next_delta(events)).text.endswith("w19999"):
                    pass
        handle.finish.set()
        late = [event async for event in handle.stream()]
    assert [event.text for event in late if event.type in ("delta", "text")] == [answer] * 2
    assert {"tool_call", "tool_result"} <= {event.type for event in late}


@pytest.mark.parametrize(
    ("drafts", "answer", "expected"),
    [
        ([], "Hello Ada", "Hello Ada"),
        (["Hello Ada\n"], "Hello Ada", "Hello Ada\n"),
        (["Hello"], "Hello Ada", "Hello Ada"),
        (["Hello", "Hello Ada"], "Hello Ada", "Hello Ada"),
        (["Hello Ada and", "Hello Ada"], "Hello Ada", "Hello Ada and\n\nHello Ada"),
        (["Let me look.", "Found it"], "Found it", "Let me look.\n\nFound it"),
        (['```json\n{"a":  1}\n```'], {"a": 1}, '```json\n{"a":  1}\n```'),
    ],
)
async def test_text_ends_with_the_whole_answer_once(stub, drafts, answer, expected):
    model = stub.model.add(map(say, drafts))
    async with relay_for(stub) as relay, open_run(stub, relay, answer) as handle:
        async with contextlib.aclosing(handle.stream()) as events:
            for _ in drafts:
                await ask(relay, model, run=handle.execution_id)
            while drafts and (delta := await next_delta(events)):
                if delta.attempt == len(drafts):
                    break
        handle.finish.set()
        assert "".join([piece async for piece in handle.text()]) == expected


async def test_conductor_decides_who_may_read(stub):
    async def guard(request):
        if request.headers.get("Authorization") != "Bearer alice":
            return web.json_response({"message": "not yours"}, status=403)
        async with aiohttp.request("GET", stub.url.removesuffix("/api") + request.path) as answer:
            return web.json_response(await answer.json(), status=answer.status)

    async with (
        answering(guard) as url,
        relay_for(stub, conductor=url.removesuffix("/v1")) as relay,
        open_run(stub, relay, http=HttpOptions(token=lambda: "alice")) as handle,
    ):
        await ask(relay, stub.model.add([say("Private")]), run=handle.execution_id)
        async with contextlib.aclosing(handle.stream()) as events:
            assert (await next_delta(events)).text == "Private"
        for run, token, status in [(handle.execution_id, "bob", 403), ("unknown", "alice", 404)]:
            address, login = f"{relay.url}/runs/{run}/deltas", {"Authorization": f"Bearer {token}"}
            async with aiohttp.request("GET", address, headers=login) as refused:
                assert refused.status == status


async def test_a_relay_that_is_down_is_reported_once_and_the_answer_arrives(stub, caplog):
    tries = []

    async def down(request):
        tries.append(request.path)
        if len(tries) == 3:
            handle.finish.set()
        return web.Response(status=503)

    async with answering(down) as url, open_run(stub, SimpleNamespace(url=url)) as handle:
        assert [piece async for piece in handle.text()] == ["Done"]
    assert caplog.text.count("until the relay is back") == 1


def test_a_wrong_address_names_its_setting(monkeypatch):
    monkeypatch.setenv("AGENTKIT_RELAY_URL", "ftp://127.0.0.1")
    with pytest.raises(DefinitionError, match="AGENTKIT_RELAY_URL"):
        AgentRuntime()
    AgentRuntime(relay="")
