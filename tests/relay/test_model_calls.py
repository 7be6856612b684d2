"""The relay between a stand-in for Conductor and a provider."""

import json
import logging

import anyio
import pytest
from aiohttp import web

from agentkit_client import DefinitionError
from agentkit_client.relay import Relay
from agentkit_client.testing import call, fail, raw_call, reply, say
from tests.relay.support import PROVIDERS, answering, ask, events, relay_for

each_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture
async def relay(stub):
    async with relay_for(stub) as relay:
        yield relay


def arguments_in(answer):
    if "choices" in answer:
        calls = answer["choices"][0]["message"].get("tool_calls", [])
        return [json.loads(each["function"]["arguments"]) for each in calls]
    if "output" in answer:
        return [json.loads(each["arguments"]) for each in answer["output"] if "arguments" in each]
    return [each["input"] for each in answer["content"] if "input" in each]


def ending_of(answer):
    ending = answer["choices"][0] if "choices" in answer else answer
    return ending.get("finish_reason") or ending.get("status") or ending.get("stop_reason")


@each_provider
async def test_arguments_are_handed_over_as_written(stub, relay, provider):
    written = ['{"text": "[1] is the first citation [2]",  "n": 1.50}', '{"folder": "tm', "[1]", ""]
    model = stub.model.add([[raw_call("save", each) for each in written]], provider=provider)
    _, answer = await ask(relay, model)
    assert arguments_in(answer) == [{"__raw__": "=" + (each or "{}")} for each in written]


@each_provider
async def test_the_calls_of_a_reply_that_was_cut_short_are_dropped(stub, relay, provider):
    model = stub.model.add([reply(call("delete"), finish="length")], provider=provider)
    _, answer = await ask(relay, model)
    assert arguments_in(answer) == []
    assert ending_of(answer) in ("length", "incomplete", "max_tokens")


@each_provider
async def test_a_refusal_keeps_its_words(stub, relay, provider):
    model = stub.model.add([reply("I will not.", finish="refusal")], provider=provider)
    _, answer = await ask(relay, model)
    assert (ending_of(answer), "I will not." in str(answer)) == ("content_filter", True)


@each_provider
@pytest.mark.parametrize(
    ("step", "status", "cause"),
    [
        (reply("Half an answer", hang_up_after=2), 502, "failed"),
        (reply("Half an", finish="failed"), 502, "provider reported a failure"),
        (fail("secret prompt is too long", status=429), 429, "too long"),
    ],
)
async def test_a_failure_is_never_an_answer(stub, relay, provider, step, status, cause, caplog):
    with caplog.at_level(logging.DEBUG):
        answered, answer = await ask(relay, stub.model.add([step], provider=provider))
    assert (answered, cause in answer["error"]["message"]) == (status, True)
    assert f"failed with {status}" in caplog.text
    assert not any(each in caplog.text for each in ("secret", "Half", "Be brief", "sk-provider"))


@each_provider
@pytest.mark.parametrize(
    "stream", ["", "data: not JSON\n\n", 'data: {"choices": [], "type": 1}\n\n']
)
async def test_a_stream_that_ends_early_or_is_unreadable_fails(stub, provider, stream):
    async def handler(request):
        return web.Response(text=stream, content_type="text/event-stream")

    async with answering(handler) as url, relay_for(stub, url) as relay:
        assert (await ask(relay, f"{provider}/m"))[0] == 502


@each_provider
@pytest.mark.parametrize(("kind", "status"), [("overloaded_error", 502), ("invalid_prompt", 400)])
async def test_an_error_within_a_stream_is_retried_only_if_it_may_pass(
    stub, provider, kind, status
):
    async def handler(request):
        stream = events({"type": "error", "error": {"type": kind, "message": "Key sk-provider"}})
        return web.Response(text=stream, content_type="text/event-stream")

    async with answering(handler) as url, relay_for(stub, url) as relay:
        answered, answer = await ask(relay, f"{provider}/m")
    assert (answered, answer["error"]["message"].endswith("Key ***")) == (status, True)


async def test_a_server_that_cannot_stream_works_and_gets_conductors_key(stub):
    async def handler(request):
        message = {"role": "assistant", "content": request.headers["Authorization"]}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    async with answering(handler) as url, relay_for(stub, url) as relay:
        _, answer = await ask(relay, "grok/m")
    assert answer["choices"][0]["message"]["content"] == "Bearer sk-provider"


async def test_tokens_read_from_anthropics_cache_are_counted(stub):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 97}
    stream = events(
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 5, "input_tokens": None}},
        {"type": "message_stop"},
    )

    async def handler(request):
        return web.Response(text=stream, content_type="text/event-stream")

    async with answering(handler) as url, relay_for(stub, url) as relay:
        _, answer = await ask(relay, "anthropic/m")
    assert answer["usage"] == {"input_tokens": 1000, "output_tokens": 5}


async def test_a_call_that_conductor_gives_up_is_given_up(stub, relay):
    begun, given_up = anyio.Event(), anyio.Event()

    async def pace(number):
        try:
            begun.set()
            await anyio.sleep_forever()
        finally:
            given_up.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask, relay, stub.model.add([reply("Hello", pace=pace)]))
        await begun.wait()
        tasks.cancel_scope.cancel()
    await given_up.wait()


@each_provider
async def test_a_call_that_did_not_ask_for_the_relay_is_left_alone(stub, relay, provider, caplog):
    model = stub.model.add([call("save", text="x")], provider=provider)
    _, answer = await ask(relay, model, marked=False)
    assert arguments_in(answer) == [{"text": "x"}]
    assert "stream" not in stub.model.requests_to(model)[0].body
    assert "OPENAI_BASE_URL" in caplog.text


@pytest.mark.parametrize("upstream", ["anthropic", "0123456789abcdef"])
async def test_only_configured_upstreams_are_called(stub, upstream):
    model = stub.model.add([say("Hi")])
    async with Relay([f" OpenAI = {stub.model.url}/ "], conductor=stub.url, port=0) as relay:
        status, answer = await ask(relay, model, upstream=upstream)
        assert (status, "--upstream" in answer["error"]["message"]) == (403, True)
        assert stub.model.requests == []
        assert (await ask(relay, model))[0] == 200


@pytest.mark.parametrize(
    ("upstreams", "cause"),
    [
        ([], "needs an upstream"),
        (["gemini"], "'gemini' is not one of the providers"),
        (["openai=ftp://127.0.0.1"], "must look like"),
        (["openai=http://127.0.0.1:1", "openai=http://127.0.0.1:2"], "two upstreams"),
    ],
)
def test_a_wrong_upstream_is_named(upstreams, cause):
    with pytest.raises(DefinitionError, match=cause):
        Relay(upstreams)


async def test_a_taken_port_is_named(stub, relay):
    with pytest.raises(DefinitionError, match="cannot listen"):
        await relay_for(stub, port=int(relay.url.rpartition(":")[2])).__aenter__()
