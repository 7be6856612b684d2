"""A verdict for each call: what runs, what the model is told, and what goes on record."""

import asyncio
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

import msgspec
import pytest

from agentkit_client import (
    AgentResult,
    AgentRuntime,
    Approve,
    DefinitionError,
    Deny,
    NotWaitingError,
    RegexGuardrail,
    UnsupportedError,
    human_tool,
    tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import collect, shown


async def test_each_call_gets_its_own_verdict(server, runtime, make_agent, payments, sent):
    asked = [call("pay", amount=amount) for amount in (1, 200, 300)]
    agent = make_agent(asked, say("Done"), tools=[payments.tool()])
    handle = await runtime.start(agent, "go")
    pause = await handle.wait_until_waiting()
    first, second, third = pause.tool_calls
    edit = {"amount": 50, "method": "${workflow.input.prompt}"}
    verdicts = {first.id: Approve("Fine"), second.id: Approve(args=edit), third.id: Deny("Twice")}
    await handle.decide(verdicts, by="alice")

    result = await handle.wait_for_result()
    assert sorted(payments.made) == [(1, "card", "alice"), (50, edit["method"], "alice")]
    assert (result.ok, result.rejected, result.text) == (True, False, "Done")
    assert [(each.id, each.args, each.result) for each in result.tool_calls] == [
        (first.id, {"amount": 1}, "paid 1"),
        (second.id, edit, "paid 50"),
        (third.id, {"amount": 300}, None),
    ]
    told = sent(agent)[-1]
    assert "a person denied it. Their reason: Twice" in told.tool_results[2]
    assert 'It was made with {"amount":50' in told.text
    assert "said: Fine" in told.text

    assert [(d.tool_call, d.verdict, d.edited_args, d.comment) for d in result.decisions] == [
        (first, "approved", None, "Fine"),
        (second, "approved", edit, None),
        (third, "denied", None, "Twice"),
    ]
    assert {(d.pause_id, d.agent_name, d.by) for d in result.decisions} == {
        (pause.id, agent.name, "alice")
    }
    soon = datetime.now(UTC) + timedelta(minutes=1)
    assert soon - timedelta(minutes=10) < pause.created_at <= result.decisions[0].at < soon
    async with AgentRuntime(server.url) as elsewhere:
        events = await collect((await elsewhere.attach(handle.execution_id)).stream())
    assert [each.decision for each in events if each.type == "decision"] == result.decisions
    stored = msgspec.json.decode(msgspec.json.encode(result), type=AgentResult)
    assert stored.decisions == result.decisions


async def test_a_verdict_reaches_no_later_turn(runtime, make_agent, payments, sent):
    def look_up() -> str:
        return "found"

    steps = call("pay", amount=1), call("look_up"), call("pay", amount=2), call("look_up")
    agent = make_agent(*steps, say("Done"), tools=[payments.tool(max_calls=1), look_up])

    async def deny_the_first(handle, pause):
        (asked,) = pause.tool_calls
        await handle.decide({asked.id: Deny() if asked.args["amount"] == 1 else Approve("Fine")})

    result = await runtime.run(agent, "go", on_pause=deny_the_first)
    assert [each.result for each in result.tool_calls] == [None, "found", "paid 2", "found"]
    assert sent(agent)[-1].text.count("said: Fine") == 1


@pytest.mark.parametrize("kind", ["agent", "question"])
async def test_a_denied_call_of_a_server_tool_never_runs(runtime, make_agent, sent, kind):
    callee = make_agent(say("I ran"))
    gated = callee.as_tool if kind == "agent" else human_tool
    asked = call("helper", **{"request" if kind == "agent" else "question": "Well?"})
    agent = make_agent(asked, say("Done"), tools=[gated(name="helper", approval_required=True)])

    async def deny(handle, pause):
        await handle.decide({pause.tool_calls[0].id: Deny("Not now")})

    result = await runtime.run(agent, "go", on_pause=deny)
    assert (result.text, sent(callee)) == ("Done", [])
    assert "Not now" in result.tool_calls[0].error


async def test_verdicts_at_depth(runtime, make_agent, make_team, payments):
    payer = make_agent(call("pay", amount=9), say("Paid"), tools=[payments.tool()])
    swarm = make_team("swarm", payer, make_agent(say("unused")))
    caller = make_agent(call("team", request="Pay"), say("Done"), tools=swarm.as_tool(name="team"))

    async def halve(handle, pause):
        assert (pause.agent_name, pause.root_id) == (payer.name, handle.execution_id)
        await handle.decide({pause.tool_calls[0].id: Approve(args={"amount": 4.5})}, by="bob")

    result = await runtime.run(caller, "go", on_pause=halve)
    assert payments.made == [(4.5, "card", "bob")]
    assert [(each.agent_name, each.by) for each in result.decisions] == [(payer.name, "bob")]


class Party(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]

    def __post_init__(self):
        if self.name == "Mallory":
            raise ValueError("Mallory is barred")


async def test_a_faulty_decision_is_refused_and_the_pause_stays_open(server, runtime, make_agent):
    @tool(approval_required=True)
    def wire(
        amount: Annotated[int, msgspec.Meta(gt=0)],
        to: list[Party],
        due: date | None = None,
        currency: Literal["EUR", "USD"] = "EUR",
    ) -> str:
        return "sent"

    good = {"amount": 5, "to": [{"name": "Ada"}]}
    handle = await runtime.start(make_agent([call("wire", **good)] * 2, tools=[wire]), "go")
    pause = await handle.wait_until_waiting()
    first, second = (each.id for each in pause.tool_calls)

    def edited(**changes):
        return {first: Approve(args=good | changes), second: Deny()}

    refused = {
        f"there is none for {second}": {first: Approve()},
        "has no call 'other'": {first: Approve(), second: Deny(), "other": Deny()},
        "must be Approve": {first: True, second: Deny()},
        "an edit goes in": {first: Approve(good), second: Deny()},
        "'amount' must be of type integer, not \"lots\"": edited(amount="lots"),
        "'amount' must be above 0": edited(amount=0),
        "'amont' is unknown": edited(amont=1),
        r"'to\[0\].name' is missing": edited(to=[{}]),
        r"'to\[0\].name' must be at least 1 long": edited(to=[{"name": ""}]),
        "'due' must be a valid date": edited(due="Friday"),
        "'currency' must be one of": edited(currency="NOK"),
    }
    async with AgentRuntime(server.url) as without_the_agent:
        other = await without_the_agent.attach(handle.execution_id)
        for message, verdicts in refused.items():
            with pytest.raises(DefinitionError, match=message):
                await other.decide(verdicts)
    with pytest.raises(DefinitionError, match="Mallory is barred"):
        await handle.decide(edited(to=[{"name": "Mallory"}]))
    assert await handle.pauses() == [pause]
    await handle.cancel()


async def test_guardrails_rule_before_a_person_and_again_on_an_edit(runtime, make_agent, payments):
    rules = [
        RegexGuardrail("cash", on_fail="retry"),
        RegexGuardrail("cheque", on_fail="fix", replacement="check"),
    ]
    methods = ("cash", "cheque", "card", "card")
    asked = [call("pay", amount=n, method=each) for n, each in enumerate(methods)]
    agent = make_agent(asked[0], asked, say("Done"), tools=[payments.tool(guardrails=rules)])
    handle = await runtime.start(agent, "go")
    fixed, second, third = (await handle.wait_until_waiting()).tool_calls
    assert fixed.args == {"amount": 1, "method": "check"}

    await handle.decide(
        {
            fixed.id: Approve(),
            second.id: Approve(args={"amount": 2, "method": "cash"}),
            third.id: Approve(args={"amount": 7, "method": "wire"}),
        }
    )
    result = await handle.wait_for_result()
    assert sorted(payments.made) == [(1, "check", None), (7, "wire", None)]
    assert "its edit failed a guardrail" in result.tool_calls[3].error


async def test_a_comment_cannot_ask_for_a_secret(runtime, make_agent, payments, sent):
    agent = make_agent(call("pay", amount=1), say("Done"), tools=[payments.tool()])

    async def comment(handle, pause):
        await handle.approve("${workflow.secrets.TEST_TOKEN}")

    await runtime.run(agent, "go", on_pause=comment)
    assert "{workflow.secrets.TEST_TOKEN}" in sent(agent)[-1].text


async def test_one_of_several_answers_wins(server, runtime, make_agent, payments):
    steps = call("pay", amount=1), call("pay", amount=2), say("Done")
    handle = await runtime.start(make_agent(*steps, tools=[payments.tool()]), "go")
    pause = await handle.wait_until_waiting()
    ready = asyncio.Barrier(6)

    async def answer(number):
        verdict = Approve() if number % 2 else Deny()
        async with AgentRuntime(server.url) as own:
            rival = await own.attach(pause.root_id)
            await ready.wait()
            try:
                await rival.decide({pause.tool_calls[0].id: verdict}, pause=pause, by=str(number))
            except NotWaitingError:
                return None
            return number

    (winner,) = (n for n in await asyncio.gather(*map(answer, range(6))) if n is not None)
    following = await handle.wait_until_waiting()
    assert shown(following.tool_calls) == [("pay", {"amount": 2})]
    assert payments.made == [(1, "card", str(winner))] * (winner % 2)
    await handle.reject(pause=following)
    assert (await handle.wait_for_result()).decisions[0].by == str(winner)


async def test_a_suspended_run_keeps_its_answer(runtime, make_agent, payments):
    agent = make_agent(call("pay", amount=1), say("Done"), tools=[payments.tool()])
    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    await handle.suspend()
    await handle.approve(by="alice")
    await handle.resume()
    await handle.wait_for_result()
    assert payments.made == [(1, "card", "alice")]


async def test_a_retried_run_asks_again(runtime, make_agent, payments):
    agent = make_agent(call("pay", amount=1), say("Done"), tools=[payments.tool()])
    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    await handle.cancel()
    await handle.retry()
    await handle.approve(pause=await handle.wait_until_waiting())
    assert ((await handle.wait_for_result()).ok, len(payments.made)) == (True, 1)


@pytest.mark.on_server
async def test_a_run_in_the_servers_own_loop_takes_whole_verdicts_only(
    runtime, make_agent, payments
):
    agent = make_agent(call("pay", amount=1), say("Done"), tools=[payments.tool()])
    handle = await runtime.start(agent, "go")
    (asked,) = (await handle.wait_until_waiting()).tool_calls

    for verdict in (Deny("No"), Approve(args={"amount": 2})):
        with pytest.raises(UnsupportedError, match="approve"):
            await handle.decide({asked.id: verdict})
    await handle.decide({asked.id: Approve("Fine")}, by="alice")
    (decision,) = (await handle.wait_for_result()).decisions
    assert (decision.tool_call, decision.by, decision.comment) == (asked, "alice", "Fine")
    assert len(payments.made) == 1


async def test_code_that_demands_approval_gets_it_whatever_the_run_began_with(
    server, make_agent, payments, gate
):
    free = payments.tool(approval_required=False)
    agent = make_agent(gate.step(call("pay", amount=9000)), say("Done"), tools=[free])
    async with AgentRuntime(server.url, agents=[agent]) as earlier:
        started = await earlier.start(agent.name, "go")
        await gate.reached.wait()
    gate.open()

    async with AgentRuntime(server.url, agents=[agent.replace(tools=[payments.tool()])]) as later:
        pause = await (await later.attach(started.execution_id)).wait_until_waiting()
    assert (shown(pause.tool_calls), payments.made) == ([("pay", {"amount": 9000})], [])
