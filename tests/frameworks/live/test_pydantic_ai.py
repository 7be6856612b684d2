"""pydantic-ai agents, step by step."""

import dataclasses
import uuid

import pydantic
import pytest
from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentkit_client import AgentRuntime, Approve, DefinitionError, Deny
from agentkit_client.testing import call, fail, reply, say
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
