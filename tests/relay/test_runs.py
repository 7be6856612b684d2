"""Runs on the real server whose model calls go through the relay."""

import asyncio
import contextlib
import json
import os
import sys
import uuid

import anyio
import anyio.lowlevel
import pytest

from agentkit_client import Agent, AgentRuntime, RegexGuardrail, Strategy
from agentkit_client.relay import Relay
from agentkit_client.testing import call, fail, raw_call, reply, say
from tests.relay.support import PROVIDERS, relay_for

pytestmark = pytest.mark.live_only
each_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture
async def runtime(server):
    async with relay_for(server) as relay, AgentRuntime(server.url, relay=relay.url) as runtime:
        yield runtime


def was_relayed(server, agent):
    return [bool(each.body.get("stream")) for each in server.model.requests_to(agent.model)]


def drafts_in(events):
    drafts = {}
    for event in events:
        if event.type == "delta":
            key = event.agent_name, event.turn, event.attempt
            drafts[key] = drafts.get(key, "") + event.text
    return drafts


@each_provider
async def test_a_run_with_a_tool(server, runtime, provider):
    saved, seen = [], anyio.Event()

    async def save(text: str = "DEFAULT") -> str:
        saved.append(text)
        return "saved"

    async def after_the_first_word(number):
        if number:
            await seen.wait()

    text = '[1] is the first citation [2]\n{"a":  1}, ${workflow.input} [3]'
    calls = call("save", text=text), raw_call("save", '{"text": "tm')
    script = [reply("Saving.", *calls), reply("It is saved.", pace=after_the_first_word)]
    model = server.model.add(script, provider=provider)
    agent = Agent(name=f"a_{uuid.uuid4().hex}", model=model, instructions="Be brief.", tools=[save])
    events = []
    async for event in runtime.stream(agent, "Save it"):
        events.append(event)
        if event.type == "delta" and event.turn == 2:
            seen.set()

    assert (saved, events[-1].result.text) == ([text], "It is saved.")
    drafts = drafts_in(events)
    assert drafts.keys() == {(agent.name, 1, 1), (agent.name, 2, 1)}
    assert "It is saved.".startswith(drafts[agent.name, 2, 1])
    _, last = server.model.requests_to(model)
    assert (last.instructions, last.messages) == ("Be brief.", [("user", "Save it")])
    assert last.calls[0].arguments == {"text": text}
    assert "one JSON object" in last.calls[1].result
    marks = json.dumps(last.body).count("cache_control")
    assert marks == (2 if provider == "anthropic" else 0)


@each_provider
async def test_a_bad_ending_is_never_the_answer(server, runtime, provider):
    async def delete(folder: str = "ALL") -> str:
        raise AssertionError("it ran")

    async def ending(*steps):
        model = server.model.add(steps, provider=provider)
        agent = Agent(name=f"a_{uuid.uuid4().hex}", model=model, tools=[delete])
        return await runtime.run(agent, "go", check=False)

    cut, refused, retried, denied = await asyncio.gather(
        ending(reply(call("delete"), finish="length")),
        ending(reply("I will not.", finish="refusal")),
        ending(reply("Half", finish="failed"), say("Whole")),
        ending(fail("wrong key", status=401)),
    )
    assert not any(each.ok for each in (cut, refused, denied))
    assert (cut.finish_reason, cut.tool_calls) == ("MAX_TOKENS", [])
    assert (refused.finish_reason, refused.text) == ("CONTENT_FILTER", "I will not.")
    assert (retried.text, "wrong key" in denied.reason) == ("Whole", True)


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("openai", '{"a": 1}\n{"a": 2}'),
        ("grok", "null"),
        ("anthropic", "```json\n{}\n```\nUse it."),
    ],
)
async def test_an_answer_that_begins_with_json_stays_whole(server, runtime, provider, answer):
    model = server.model.add([say(answer)], provider=provider)
    handle = await runtime.start(Agent(name=f"a_{uuid.uuid4().hex}", model=model), "go")
    assert "".join([piece async for piece in handle.text()]) == answer
    assert (await handle.wait_for_result()).text == answer


async def test_a_stream_that_breaks_off_is_retried_in_view(runtime, make_agent):
    retry_seen = anyio.Event()
    second = reply("A whole answer", pace=lambda number: retry_seen.wait())
    agent, events = make_agent(reply("Half an answer", hang_up_after=2), second), []
    async for event in runtime.stream(agent, "go"):
        events.append(event)
        if event.type == "delta" and event.attempt == 2:
            retry_seen.set()
    assert drafts_in(events)[agent.name, 1, 1] == "Half an"
    assert events[-1].result.text == "A whole answer"


@contextlib.asynccontextmanager
async def relay_process(server, port):
    command = [sys.executable, "-m", "agentkit_client.cli", "relay", "--port", str(port)]
    command += ["--upstream", f"openai={server.model.url}", "--url", server.url]
    async with await anyio.open_process(command, env=os.environ) as process:
        try:
            yield (await process.stdout.receive()).decode().strip().partition("=")[2]
        finally:
            process.kill()


async def test_a_killed_relay_costs_a_retry(server, make_agent):
    retry_seen = anyio.Event()

    async def never_finish(number):
        if number:
            await anyio.sleep_forever()

    second = reply("A whole answer", pace=lambda number: retry_seen.wait())
    agent, attempts = make_agent(reply("Half an answer", pace=never_finish), second), []
    async with contextlib.AsyncExitStack() as first, contextlib.AsyncExitStack() as rest:
        url = await first.enter_async_context(relay_process(server, 0))
        runtime = await rest.enter_async_context(AgentRuntime(server.url, relay=url))
        async for event in runtime.stream(agent, "go"):
            if event.type == "delta":
                attempts.append(event.attempt)
                if event.attempt == 1:
                    await first.aclose()
                    await rest.enter_async_context(relay_for(server, port=int(url.split(":")[2])))
                else:
                    retry_seen.set()
    assert (attempts[:2], event.result.text) == ([1, 2], "A whole answer")


async def streamed(server, runtime, agent):
    """The drafts of a run. A step after it gives the last of them time to arrive."""
    arrived, events = anyio.Event(), []
    closing = reply(
        "The end", pace=lambda number: arrived.wait() if number else anyio.lowlevel.checkpoint()
    )
    last = Agent(name="last", model=server.model.add([closing]))
    team = Agent(name=f"t_{uuid.uuid4().hex}", agents=[agent, last], strategy=Strategy.SEQUENTIAL)
    async for event in runtime.stream(team, "go"):
        events.append(event)
        if event.type == "delta" and event.agent_name == "last":
            arrived.set()
    return {name: text for (name, _, _), text in drafts_in(events).items() if name != "last"}


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("shape", ["tool", "team", "swarm member"])
async def test_text_below_an_output_guardrail_is_held(server, runtime, make_agent, shape, guarded):
    rules = {"guardrails": [RegexGuardrail(["forbidden"], on_fail="raise")] * guarded}
    inner = make_agent(say("Inner words"), name="inner")
    expected = {inner.name: "Inner words"}
    if shape == "tool":
        agent = make_agent(call(inner.name, request="go"), say("Outer"), tools=[inner], **rules)
        expected[agent.name] = "Outer"
    elif shape == "team":
        agent = make_agent(say(inner.name), say("DONE"), say("In sum"), agents=[inner], **rules)
        expected[agent.name] = "In sum"
    else:
        members = [inner.replace(**rules), make_agent(say("Unused"))]
        agent = Agent(name="swarm", agents=members, strategy=Strategy.SWARM)
    assert await streamed(server, runtime, agent) == ({} if guarded else expected)
    assert was_relayed(server, inner) == [True]


async def test_only_a_start_that_asks_goes_through_the_relay(server, runtime, make_agent):
    agent = make_agent(say("Hello"))
    async with AgentRuntime(server.url, agents=[agent]) as plain:
        for each in (runtime, plain):
            assert (await each.run(agent.name, "go")).text == "Hello"
    assert was_relayed(server, agent) == [True, False]


async def test_an_agents_own_address_must_be_an_upstream(server, make_agent):
    agent = make_agent(say("Hello"), base_url=server.model.url)
    for upstream, allowed in [(server.model.url + "/", True), ("openai=" + server.url, False)]:
        async with (
            Relay([upstream], conductor=server.url, port=0) as relay,
            AgentRuntime(server.url, relay=relay.url) as runtime,
        ):
            result = await runtime.run(agent, "go", check=False)
        assert result.text == "Hello" if allowed else "--upstream" in result.reason
    assert was_relayed(server, agent) == [True]
