"""Asking a model: settings, retries, fallback, keys, files, cost and a full context."""

import base64
import logging
from decimal import Decimal
from typing import Literal

import msgspec
import pydantic
import pytest
from aiohttp import web

from agentkit_client import Agent, Budget, DefinitionError, File, Tool, UnsupportedError
from agentkit_client.models import Fallback, OpenAIChat, Retries, UserMessage
from agentkit_client.testing import ScriptedModel, call, fail, reply, say
from tests.support.database import holds_text
from tests.support.tools import approve, collect, recorder

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
REFUND = call("refund", order_id="1")


async def test_thinking_goes_back_across_a_pause_and_is_streamed(runtime, make_for_provider, sent):
    refund, _ = recorder(approval_required=True)
    agent = make_for_provider(reply(REFUND, thinking="Is it due?"), say("Done"), tools=refund)
    events = await collect(runtime.stream(agent, "go", on_pause=approve))
    assert "".join(each.text for each in events if each.type == "thought") == "Is it due?"
    assert sent(agent)[-1].calls[0].thinking == "Is it due?"


@pytest.mark.file_only
@pytest.mark.parametrize("provider", ["openai", "grok", "gemini", "azure", "ollama"])
async def test_only_the_settings_that_were_asked_for_are_sent(runtime, make_agent, sent, provider):
    agent = make_agent(say("Hi"), provider=provider)
    await runtime.run(agent, "go")
    await runtime.run(agent.replace(temperature=0.3, reasoning_effort="low", max_tokens=77), "go")
    plain, tuned = (each.body for each in sent(agent))
    added = {key: value for key, value in tuned.items() if plain.get(key) != value}
    assert not [key for key in plain if key.startswith(("temp", "max_", "reasoning", "top_"))]
    assert all(word in str(added) for word in ("0.3", "low", "77"))


@pytest.mark.file_only
async def test_extra_fields_pass_through_and_a_tuple_is_adapted(run):
    def move(to: tuple[int, int], anything: list) -> None: ...

    async with ScriptedModel([say("Hi")]) as served:
        await run(OpenAIChat("m", base_url=served.url, extra={"top_k": 20}), tools=move)
    fields = served.requests[0].tools["move"]["parameters"]["properties"]
    assert served.requests[0].body["top_k"] == 20
    assert all("items" in each and "prefixItems" not in each for each in fields.values())


@pytest.mark.file_only
async def test_a_rate_limit_that_speaks_of_tokens_cuts_nothing(runtime, make_agent, sent):
    def fetch() -> str:
        return "x" * 5000

    agent = make_agent(call("fetch"), fail("Too many tokens", status=429), tools=fetch)
    events = await collect(runtime.stream(agent, "go", check=False))
    assert [len(each.tool_results[0]) for each in sent(agent)[1:]] == [5000] * 4
    assert "shortened" not in [each.type for each in events]


@pytest.mark.file_only
@pytest.mark.parametrize(("retry_after", "attempts"), [(0, 2), (3600, 1)])
async def test_one_retry_policy_and_a_true_count(run, retry_after, attempts):
    async with ScriptedModel([fail("down", status=500, retry_after=retry_after)]) as served:
        result = await run(OpenAIChat("m", base_url=served.url, retries=Retries(attempts=2)))
    assert (len(served.requests), f"after {attempts} attempt" in result.reason) == (attempts, True)


async def test_a_fallback_goes_on_with_the_calls_so_far(server, runtime, make_agent):
    refund, calls = recorder()
    first = server.model.add([reply(REFUND, thinking="Hm"), fail()], provider="anthropic")
    second = server.model.add([lambda request: say(request.calls[0].result)])
    agent = make_agent(tools=refund).replace(model=Fallback(first, second))
    result = await runtime.run(agent, "go")
    assert (result.text, calls) == ("done 1", ["1"])
    assert [each.model for each in result.model_usage] == [first, second]


async def test_a_tenants_key_is_used_and_kept_nowhere(
    server, runtime, make_agent, provider, caplog
):
    caplog.set_level(logging.DEBUG)
    keys = {"acme": f"sk-{make_agent().name}"}

    def quote_the_key(request):
        message = f"Incorrect key: {request.headers['Authorization'].split()[1]}"
        return web.json_response({"error": {"message": message}}, status=401)

    served = await provider(quote_the_key)

    def model(context):
        return OpenAIChat("m", base_url=served.url, api_key=keys[context.private["tenant"]])

    agent = make_agent().replace(model=model)
    events = await collect(runtime.stream(agent, "go", private={"tenant": "acme"}, check=False))
    assert "Incorrect key: " in events[-1].result.reason
    assert keys["acme"] not in msgspec.json.encode(events).decode() + caplog.text
    assert not await holds_text(server, keys["acme"])


async def test_a_tools_image_is_sent_as_an_image(runtime, make_for_provider, sent):
    def scan() -> list:
        return ["The receipt:", File(PNG, "image/png")]

    agent = make_for_provider(call("scan"), say("Seen"), tools=scan)
    await runtime.run(agent, "go")
    last, encoded = sent(agent)[-1], base64.b64encode(PNG).decode()
    assert (encoded in str(last.body), encoded in last.text) == (True, False)


@pytest.mark.file_only
async def test_a_model_that_takes_no_images_gets_a_note(runtime, make_agent, sent):
    agent = make_agent(say("Sorry"), provider="deepseek")
    await runtime.run(agent, "What is it?", media=File(PNG, "image/png"))
    assert "this model cannot take image/png" in sent(agent)[0].prompt


@pytest.mark.file_only
async def test_cost_counts_the_cache_and_bounds_a_run(run):
    step = reply(REFUND, tokens=(1_000_000, 0), cached_tokens=1_000_000)
    async with ScriptedModel([step]) as served:
        known, unknown = (OpenAIChat(name, base_url=served.url) for name in ("gpt-4o", "ours"))
        bounded = await run(known, tools=recorder()[0], budget=Budget(cost=2))
        unpriced = await run(unknown, tools=recorder()[0], max_turns=1)
        unbounded = await run(unknown, tools=recorder()[0], budget=Budget(cost=2))
    assert (bounded.finish_reason, bounded.cost, unpriced.cost) == ("BUDGET", Decimal("2.5"), None)
    assert "prices of 'openai/ours' are not known" in unbounded.reason


@pytest.mark.file_only
@pytest.mark.parametrize(
    "own_way", [None, lambda messages: [messages[0], UserMessage("It was long")]]
)
async def test_a_full_context_is_visible_and_loses_no_text(runtime, make_agent, sent, own_way):
    def fetch() -> str:
        return "x" * 5000

    full = fail("maximum context length exceeded")
    agent = make_agent(call("fetch"), full, say("Done"), tools=fetch, on_full_context=own_way)
    *events, done = await collect(runtime.stream(agent, "go"))
    assert [each.type for each in events].count("shortened") == 1
    assert done.result.tool_calls[0].result == fetch()
    told = sent(agent)[-1].tool_results
    assert told == [] if own_way else "because the context was full" in told[0]


@pytest.mark.file_only
async def test_a_photo_does_not_keep_results_from_being_shortened(runtime, make_agent):
    def fetch() -> str:
        return "x" * 5000

    agent = make_agent(call("fetch"), fail("maximum context length"), say("Done"), tools=fetch)
    assert (await runtime.run(agent, "go", media=PNG + bytes(600_000))).text == "Done"


@pytest.mark.file_only
@pytest.mark.parametrize("record", [msgspec.Struct, pydantic.BaseModel])
async def test_a_file_within_a_result_is_no_text(runtime, make_agent, sent, record):
    class Scan(record):
        pages: list

    def scan() -> Scan:
        return Scan(pages=[File(PNG, "image/png")])

    await runtime.run(agent := make_agent(call("scan"), say("Done"), tools=scan), "go")
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in str(sent(agent)[-1].body)
    assert '{"pages":["[A file of type image/png' in sent(agent)[-1].tool_results[0]


@pytest.mark.file_only
async def test_a_base_url_is_sent_no_other_providers_key(server, runtime, make_agent):
    agent = make_agent(base_url=server.model.url)
    with pytest.raises(DefinitionError, match="keys of several providers"):
        await runtime.start(agent.replace(model=Fallback(agent.model, "anthropic/claude")), "go")
    with pytest.raises(DefinitionError, match="keys of several providers"):
        await runtime.start(agent.replace(model=lambda context: "anthropic/claude"), "go")
    with pytest.raises(UnsupportedError, match="may be another provider's"):
        await runtime.start(agent, "go", model="anthropic/claude")


@pytest.mark.file_only
async def test_a_choice_of_schemas_and_a_list_of_numbers_are_adapted(runtime, make_agent, sent):
    class Rating(msgspec.Struct):
        stars: Literal[1, 2]

    ways = [
        {"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "url")
    ]
    find = Tool.from_schema(lambda arguments: "", {"anyOf": ways}, name="find")
    await runtime.run(agent := make_agent(say({"stars": 1}), tools=find, output_type=Rating), "go")
    (request,) = sent(agent)
    offered, answer = request.tools["find"]["parameters"], request.body["text"]["format"]["schema"]
    assert ("anyOf" in offered, list(offered["properties"])) == (False, ["id", "url"])
    assert answer["properties"]["stars"] == {"type": "integer", "enum": [1, 2]}


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("media", "shown"),
    [
        (File("5 €".encode("cp1252"), "text/csv; charset=windows-1252"), "5 €"),
        (File("5 €".encode("utf-16"), 'text/plain;charset="UTF-16"'), "5 €"),
        (File(b"5", "text/plain; charset=binary"), "charset=binary is unknown"),
        ("https://files.example/a.json", "was left out"),
        ("https://files.example/a.doc", "was left out"),
        ("https://files.example/a.pdf", "was left out"),
        ("https://files.example/photo.php?id=1", "image_url"),
    ],
)
async def test_media_go_in_a_form_that_can_work(runtime, media, shown):
    async with ScriptedModel([say("Hi")]) as served:
        agent = Agent(name="reader", model=OpenAIChat("m", base_url=served.url))
        await runtime.run(agent, "go", media=[media])
    assert shown in str(served.requests[0].body)
