"""A plan's calls pass the same gate as a model's."""

import json

import pytest

from agentkit_client import (
    Approve,
    Deny,
    GuardrailResult,
    Op,
    Plan,
    Ref,
    Step,
    ToolCall,
    ToolContext,
    guardrail,
)
from agentkit_client.testing import call, say
from tests.support.search_index import listed_pause
from tests.support.tools import collect, shown


@pytest.fixture
def make_planned(make_agent):
    return lambda *tools, **fields: make_agent(strategy="plan_execute", tools=tools, **fields)


def paying(*amounts):
    return Step("pay", [Op("pay", args={"amount": each}) for each in amounts], parallel=True)


async def test_a_rule_and_an_edit(runtime, make_planned, payments):
    def double(paid: list[str]) -> float:
        return 2 * float(paid[1].split()[1])

    plan = Plan(
        [
            paying(5, 500),
            Step("double", [Op("double", args={"paid": Ref("pay")})], depends_on=["pay"]),
            Step("more", [Op("pay", args={"amount": Ref("double")})], depends_on=["double"]),
        ]
    )
    agent = make_planned(payments.tool(approval_required=lambda amount: amount > 100), double)
    handle = await runtime.start(agent, "go", plan=plan)
    pause = await listed_pause(runtime, handle, agent)
    (asked,) = pause.tool_calls
    assert (pause.agent_name, asked.args) == (agent.name, {"amount": 500})
    assert [each async for each in runtime.pauses(agent=agent.name)] == [pause]
    await handle.decide({asked.id: Approve(args={"amount": 40, "method": "wire"})}, by="alice")

    result = await handle.wait_for_result()
    assert sorted(payments.made) == [(5, "card", None), (40, "wire", "alice"), (80, "card", None)]
    edited = ToolCall("pay", {"amount": 40, "method": "wire"}, "paid 40", id=asked.id)
    assert edited in result.tool_calls
    assert [each.tool_call.id for each in result.decisions] == [asked.id]


async def test_a_person_approves_what_a_guardrail_has_fixed(runtime, make_planned, payments):
    def cap(text):
        amount = json.loads(text)["amount"]
        fixed = json.dumps({"amount": amount / 2, "method": "wire"})
        return GuardrailResult(False, "too much", fixed)

    async def approve(handle, pause):
        assert shown(pause.tool_calls) == [("pay", {"amount": 250, "method": "wire"})]
        await handle.approve(by="alice")

    agent = make_planned(payments.tool(guardrails=guardrail(cap, on_fail="fix")))
    plan = Plan([paying(500)])
    *events, done = await collect(
        runtime.stream(agent, "go", plan=plan, on_pause=approve, check=False)
    )
    assert (payments.made, done.result.ok, len(done.result.decisions)) == (
        [(250, "wire", "alice")],
        True,
        1,
    )
    assert next(each for each in events if each.type == "guardrail").message == "too much"


async def test_the_fallback_is_told_of_a_denial(runtime, make_agent, make_planned, payments, sent):
    fallback = make_agent(say("I did not pay"))

    async def deny(handle, pause):
        await handle.decide({pause.tool_calls[0].id: Deny("Paid already")})

    agent = make_planned(payments.tool(), fallback=fallback)
    result = await runtime.run(agent, "go", plan=Plan([paying(5)]), on_pause=deny)
    assert (result.text, result.rejected, payments.made) == ("I did not pay", False, [])
    assert "a person denied it. Their reason: Paid already" in sent(fallback)[0].text


@pytest.mark.parametrize(("amount", "why"), [("lots", "'amount'"), (5, "approved it in time")])
async def test_an_invalid_or_expired_call_fails_the_plan(
    runtime, make_planned, payments, amount, why
):
    agent = make_planned(payments.tool(approval_timeout=1))
    handle = await runtime.start(agent, "go", plan=Plan([paying(amount)]))
    result = await handle.wait_for_result(check=False)
    assert (result.status, payments.made) == ("FAILED", [])
    assert (why in result.reason, result.tool_calls[0].args) == (True, {"amount": amount})


async def test_an_agent_that_a_plan_calls_has_the_runs_data(runtime, make_agent, make_planned):
    seen = []

    def look(context: ToolContext) -> str:
        seen.append((context.state, context.private, context.root_id))
        return "seen"

    callee = make_agent(call("look"), say("Done"), tools=[look]).as_tool(name="helper")
    plan = Plan([Step("ask", [Op("helper", args={"request": "Look"})])])
    given = {"context": {"shop": "north"}, "private": {"tenant": "acme"}}
    result = await runtime.run(make_planned(callee), "go", plan=plan, **given)
    assert seen == [(given["context"], given["private"], result.execution_id)]
