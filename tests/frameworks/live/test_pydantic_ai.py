"""pydantic-ai agents, step by step."""

import contextlib
import dataclasses
import enum
import json
import time
import uuid

import pydantic
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers.openai import OpenAIProvider

import agentkit_client
from agentkit_client import AgentRuntime, Approve, DefinitionError, Deny
from agentkit_client.testing import call, fail, reply, say
from tests.support.database import holds_text
from tests.support.tools import collect, kinds, shown


class Receipt(pydantic.BaseModel):
    amount: int


@dataclasses.dataclass
class Shop:
    looked: list = dataclasses.field(default_factory=list)
    paid: list = dataclasses.field(default_factory=list)


@pytest.fixture
async def define(server):
    provider = OpenAIProvider(base_url=server.model.url, api_key="scripted")

    def define(*steps, **fields):
        model = OpenAIChatModel(server.model.add(steps).partition("/")[2], provider=provider)
        agent = Agent(model, name=f"clerk_{uuid.uuid4().hex[:8]}", deps_type=Shop, **fields)

        @agent.tool
        def look(ctx: RunContext[Shop], order: str) -> str:
            ctx.deps.looked.append(order)
            if not order.isdigit():
                raise ModelRetry("An order is a number")
            return f"order {order}"

        @agent.tool(requires_approval=True)
        async def pay(ctx: RunContext[Shop], amount: int) -> str:
            ctx.deps.paid.append(amount)
            return f"paid {amount}"

        return agent

    yield define
    await provider.client.close()


def requests_of(server, agent):
    return server.model.requests_to(agent.model.model_name)


async def test_its_steps_stream_and_its_output_has_its_type(server, define):
    looking = reply("Let me see.", call("look", order="x"), call("look", order="7"))
    agent = define(looking, call("final_result", amount=7), output_type=Receipt)
    async with AgentRuntime(server.url, deps=Shop()) as runtime:
        *events, done = await collect(runtime.stream(agent, "go"))
    assert "".join(each.text for each in events if each.type == "delta") == "Let me see."
    assert sorted(kinds(events)) == [
        "text",
        *["thinking"] * 2,
        *["tool_call"] * 2,
        *["tool_result"] * 2,
    ]
    assert (done.result.output, done.result.token_usage.total_tokens) == (Receipt(amount=7), 30)
    outcomes = {each.result or each.error for each in done.result.tool_calls}
    assert outcomes == {"An order is a number", "order 7"}


async def test_an_approval_outlives_its_process_and_nothing_is_repeated(server, define):
    payments = [call("pay", amount=70), call("pay", amount=5)]
    agent, shop = define(call("look", order="7"), payments, say("Paid")), Shop()
    async with AgentRuntime(server.url, deps=shop) as first:
        pause = await (await first.start(agent, "go")).wait_until_waiting()
    assert shown(pause.tool_calls) == [("pay", {"amount": 70}), ("pay", {"amount": 5})]

    async with AgentRuntime(server.url, deps=shop) as second:
        handle = await second.attach(pause.root_id, agent=agent)
        large, small = (each.id for each in pause.tool_calls)
        await handle.decide({large: Approve(args={"amount": 60}), small: Deny("Twice")})
        result = await handle.wait_for_result()
    assert (result.text, shop, len(requests_of(server, agent))) == ("Paid", Shop(["7"], [60]), 3)
    assert result.tool_calls[1].args == {"amount": 60}
    assert "Twice" in requests_of(server, agent)[-1].text


async def test_a_rejection_ends_it(runtime, define):
    shop, agent = Shop(), define(call("pay", amount=70), say("Never"))
    result = await runtime.run(agent, "go", deps=shop, on_pause=lambda each, _: each.reject("No"))
    assert (result.rejected, result.reason, result.text, shop.paid) == (True, "No", "", [])


async def test_a_failed_run_is_retried_from_its_step(runtime, define):
    shop, agent = Shop(), define(call("look", order="7"), fail("No credit"), say("Done"))
    handle = await runtime.start(agent, "go", deps=shop)
    assert "No credit" in (await handle.wait_for_result(check=False)).reason
    await handle.retry()
    assert ((await handle.wait_for_result()).text, shop.looked) == ("Done", ["7"])


async def test_a_conversation_keeps_its_calls_and_its_system_prompt(server, define):
    agent = define(call("look", order="7"), say("Found"), say("Seven"), system_prompt="Be brief")
    async with AgentRuntime(server.url, deps=Shop()) as runtime:
        chat = runtime.conversation(agent, "ada")
        await chat.run("Find 7")
        await chat.run("Which was it?")
    last = requests_of(server, agent)[-1]
    assert (last.instructions, [each.result for each in last.calls]) == ("Be brief", ["order 7"])
    assert [text for _, text in last.messages] == ["Find 7", "Found", "Which was it?"]


@pytest.mark.file_only
async def test_it_needs_a_name(runtime):
    with pytest.raises(DefinitionError, match="needs a name"):
        await runtime.start(Agent("test"), "go")


class Price(pydantic.BaseModel):
    cents: int = pydantic.Field(serialization_alias="Cents")
    code: pydantic.SecretStr

    @pydantic.field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


@pytest.mark.file_only
async def test_its_output_is_validated_once(runtime, define):
    agent = define(call("final_result", cents=5, code="X"), output_type=Price)
    assert (await runtime.run(agent, "go")).output == Price(cents=5, code="X")


@pytest.mark.file_only
async def test_an_answer_that_reached_its_limit_is_not_ok(runtime, define):
    result = await runtime.run(define(say("It is 12", cut_short=True)), "go", check=False)
    assert (result.ok, result.finish_reason) == (False, "MAX_TOKENS")


@pytest.mark.file_only
async def test_a_result_that_is_too_large_is_cut(server, runtime, define):
    agent = define(call("dump"), say("Done"))
    agent.tool_plain(name="dump")(lambda: "z" * 3_000_000)
    assert (await runtime.run(agent, "go")).text == "Done"
    assert "was left out" in requests_of(server, agent)[-1].tool_results[0]


@pytest.mark.file_only
async def test_a_comment_reaches_its_model_and_a_misfit_is_on_record(server, runtime, define):
    agent = define(call("pay", amount="all"), call("pay", amount=1), say("Paid"))
    result = await runtime.run(
        agent, "go", deps=Shop(), on_pause=lambda each, _: each.approve("Mind the limit")
    )
    assert [bool(each.error) for each in result.tool_calls] == [True, False]
    assert "Mind the limit" in requests_of(server, agent)[-1].text


@contextlib.asynccontextmanager
async def agents_asking(answer, key):
    """One of theirs and one of ours, both with a model of theirs."""

    async def handle(request):
        return answer()

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    async with TestServer(app) as served:
        provider = OpenAIProvider(base_url=str(served.make_url("/v1")), api_key=key)
        model = WrapperModel(OpenAIChatModel("m", provider=provider))
        yield Agent(model, name="theirs"), agentkit_client.Agent(name="ours", model=model)
        await provider.client.close()


@pytest.mark.file_only
async def test_a_key_that_the_provider_quotes_is_not_stored(server, runtime):
    key = f"sk-{uuid.uuid4().hex}"
    refusal = {"error": {"message": f"Incorrect key: {key}"}}
    async with agents_asking(lambda: web.json_response(refusal, status=401), key) as agents:
        for agent in agents:
            assert "Incorrect key: ***" in (await runtime.run(agent, "go", check=False)).reason
    assert not await holds_text(server, key)


@pytest.mark.file_only
async def test_a_stream_that_just_stops_is_no_answer(runtime):
    piece = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    piece["choices"] = [{"index": 0, "delta": {"role": "assistant", "content": "It is 12"}}]
    stream = {"text": f"data: {json.dumps(piece)}\n\n", "content_type": "text/event-stream"}
    async with agents_asking(lambda: web.Response(**stream), "any") as agents:
        for agent in agents:
            assert "cut off" in (await runtime.run(agent, "go", check=False)).reason


class Mood(enum.Enum):
    GLAD = "glad"


class Refund(Receipt):
    _made_at: float = pydantic.PrivateAttr(default_factory=time.time)


@pytest.mark.file_only
async def test_its_output_keeps_the_class_that_the_model_chose(runtime, define):
    glad = define(call("final_result", response="glad"), output_type=Mood)
    assert (await runtime.run(glad, "go")).output is Mood.GLAD
    either = define(call("final_result_Refund", amount=5), output_type=[Receipt, Refund])
    assert type((await runtime.run(either, "go")).output) is Refund
