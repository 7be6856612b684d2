"""From one stream, the relay assembles the same reply as the provider's own SDK."""

import json

import anthropic
import openai
from aiohttp import web

from agentkit_client.testing import raw_call, reply
from tests.relay.support import answering, ask, events, relay_for

HI = [{"role": "user", "content": "Hi"}]
STEP = reply(
    "Zoë, let me\ncheck both.",
    raw_call("weather", '{"city": "São Paulo", "days": [1, 2]}', id="call_a"),
    raw_call("time", "{}", id="call_b"),
    tokens=(31, 17),
)


def essence(value):
    """Without what is unset, and the ids that differ from one request to the next.

    Arguments are taken out of the wrapper in which the relay hands them to Conductor.
    """
    if isinstance(value, str) and value.startswith('{"__raw__"'):
        return json.loads(value)["__raw__"][1:]
    if isinstance(value, dict) and "__raw__" in value:
        return json.loads(value["__raw__"][1:])
    if isinstance(value, list):
        return [essence(each) for each in value]
    if isinstance(value, dict):
        kept = ((key, each) for key, each in value.items() if each is not None and key != "index")
        return {k: essence(v) for k, v in kept if k != "id" or v.startswith(("call_", "srvtoolu"))}
    return value


async def relayed(stub, model, url=None):
    async with relay_for(stub, url) as relay:
        _, answer = await ask(relay, model)
    return essence(answer)


async def test_responses(stub):
    model = stub.model.add([STEP])
    async with (
        openai.AsyncOpenAI(base_url=stub.model.url, api_key="key") as client,
        client.responses.stream(model=model, input=HI) as stream,
    ):
        theirs = essence((await stream.get_final_response()).to_dict(warnings=False))
    ours = await relayed(stub, model)
    assert (ours["output"], ours["usage"]) == (theirs["output"], theirs["usage"])
    assert len(ours["output"]) == 3


async def test_chat_completions(stub):
    model = stub.model.add([STEP], provider="grok")
    async with (
        openai.AsyncOpenAI(base_url=stub.model.url, api_key="key") as client,
        client.chat.completions.stream(model=model, messages=HI) as stream,
    ):
        theirs = essence((await stream.get_final_completion()).to_dict(warnings=False))
    ours = await relayed(stub, model)
    assert (ours["choices"], ours["usage"]) == (theirs["choices"], theirs["usage"])
    assert len(ours["choices"][0]["message"]["tool_calls"]) == 2


async def by_anthropic(url, model):
    async with (
        anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key="key") as client,
        client.messages.stream(model=model, messages=HI, max_tokens=99) as stream,
    ):
        return essence((await stream.get_final_message()).to_dict(warnings=False))


async def test_messages(stub):
    model = stub.model.add([STEP], provider="anthropic")
    ours = await relayed(stub, model)
    assert ours == await by_anthropic(stub.model.url, model.removeprefix("anthropic/"))
    assert len(ours["content"]) == 3


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
    yield {"type": "content_block_stop", "index": index}


async def test_messages_with_thoughts_a_search_and_a_citation(stub):
    heading = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    source = {"type": "web_search_result_location", "url": "u", "cited_text": "Oslo"}
    usage = {"input_tokens": 9, "output_tokens": 1}
    stream = events(
        {"type": "message_start", "message": heading | {"usage": usage}},
        {"type": "ping"},
        *block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "I should "},
            {"type": "thinking_delta", "thinking": "search."},
            {"type": "signature_delta", "signature": "signed"},
        ),
        *block(
            1,
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
            {"type": "input_json_delta", "partial_json": ""},
            {"type": "input_json_delta", "partial_json": '{"query": "cap'},
            {"type": "input_json_delta", "partial_json": 'ital"}'},
        ),
        *block(
            2,
            {"type": "text", "text": ""},
            {"type": "citations_delta", "citation": source},
            {"type": "text_delta", "text": "Oslo"},
        ),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", "stop_sequence": None},
            "usage": {"input_tokens": 40, "output_tokens": 12},
        },
        {"type": "message_stop"},
    )

    async def handler(request):
        return web.Response(text=stream, content_type="text/event-stream")

    async with answering(handler) as url:
        ours = await relayed(stub, "anthropic/m", url)
        assert ours == await by_anthropic(url, "m")
    assert ours["content"][0]["thinking"] == "I should search."
