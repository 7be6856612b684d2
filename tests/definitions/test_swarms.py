import asyncio

import pytest

from agentkit_client import (
    AgentRuntime,
    MaxMessageTermination,
    OnCondition,
    OnTextMention,
    OnToolResult,
    RegexGuardrail,
    StopMessageTermination,
)
from agentkit_client.testing import call, say
from tests.support.tools import Gate, collect, kinds, recorder, transfer


@pytest.mark.both_loops
async def test_a_model_transfers_with_a_tool_that_the_user_never_sees(
    runtime, make_agent, make_team, sent, call_order
):
    first = make_agent(
        lambda ask: say("Thanks") if "paid" in ask.text else transfer("Check order 42")
    )
    second = make_agent(transfer("It is paid"))
    team = make_team("swarm", first, second, max_turns=4)
    events = await collect(runtime.stream(team, "go"))

    result = events[-1].result
    assert call_order(first, second) == [first, second, first]
    assert (result.ok, result.text, result.tool_calls) == (True, "Thanks", [])
    assert list(sent(first)[0].tools) == [f"{first.name}_transfer_to_{second.name}"]
    assert "Check order 42" in sent(second)[0].prompt
    assert "It is paid" in sent(first)[1].prompt
    turn = ["handoff", "thinking"]
    assert kinds(events) == [*turn * 3, "text", "done"]
    handoffs = [(e.agent_name, e.target) for e in events if e.type == "handoff"]
    assert handoffs == [(team.name, each.name) for each in (first, second, first)]


@pytest.mark.both_loops
async def test_a_members_rule_fires_on_its_own_turns_only(
    runtime, make_agent, make_team, call_order
):
    last = make_agent(say("never"))
    middle = make_agent(say("This is urgent"))
    rules = [OnTextMention("urgent", last), OnTextMention("invoice", middle)]
    first = make_agent(say({"topic": "invoice"}), handoffs=rules)
    result = await runtime.run(make_team("swarm", first, middle, last), "An urgent matter")
    assert call_order(first, middle, last) == [first, middle]
    assert result.text == "This is urgent"


@pytest.mark.both_loops
async def test_a_teams_rules_fire_on_any_turn(runtime, make_agent, make_team, sent, call_order):
    turns = []

    async def is_long(turn):
        turns.append((turn.agent_name, turn.text))
        return len(turn.text) > 20

    first, second = make_agent(say({"topic": "invoice"})), make_agent(say("The invoice is overdue"))
    third = make_agent(say("Paid"))
    rules = [OnTextMention("invoice", second), OnCondition(third, is_long)]
    await runtime.run(make_team("swarm", first, second, third, handoffs=rules), "go")
    assert call_order(first, second, third) == [first, second, third]
    assert turns == [(second.name, "The invoice is overdue")]
    assert '{"topic":"invoice"}' in sent(second)[0].prompt


@pytest.mark.both_loops
@pytest.mark.parametrize(("order_id", "fires"), [("VIP-1", True), ("7", False)])
async def test_a_tool_result_rule_looks_into_the_result(
    runtime, make_agent, make_team, order_id, fires
):
    refund, _ = recorder()
    second = make_agent(say("second"))
    rule = OnToolResult("refund", second.name, contains="vip")
    first = make_agent(call("refund", order_id=order_id), say("first"), tools=refund, handoffs=rule)
    result = await runtime.run(make_team("swarm", first, second), "go")
    assert result.text == ("second" if fires else "first")


@pytest.mark.both_loops
async def test_members_keep_their_guardrails_and_transfers_can_be_limited(
    runtime, make_agent, make_team, sent
):
    first = make_agent(
        transfer("The pin is 1234"),
        instructions=lambda prompt: "Computed",
        guardrails=RegexGuardrail(r"\d+", on_fail="fix"),
    )
    second, third = make_agent(say("Done")), make_agent(say("never"))
    team = make_team("swarm", first, second, third, allowed_transitions={first.name: second.name})
    assert (await runtime.run(team, "go")).text == "Done"
    assert sent(first)[0].instructions == "Computed"
    assert "The pin is [removed]" in sent(second)[0].prompt
    assert sent(second)[0].tools == {}


@pytest.mark.both_loops
async def test_a_member_may_be_a_team(runtime, make_agent, make_team, sent):
    last = make_agent(say("Published"))
    first = make_agent(say("draft")) >> make_agent(say("Ready to print"))
    team = make_team("swarm", first.replace(handoffs=OnTextMention("ready", last)), last)
    assert (await runtime.run(team, "go")).text == "Published"
    assert f"[{first.name}]: Ready to print" in sent(last)[0].prompt


@pytest.mark.both_loops
@pytest.mark.parametrize("condition", [MaxMessageTermination(2), StopMessageTermination("pong")])
async def test_termination_ends_endless_transfers(
    runtime, make_agent, make_team, call_order, condition
):
    first, second = make_agent(transfer("ping")), make_agent(transfer("pong"))
    await runtime.run(make_team("swarm", first, second, termination=condition), "go")
    assert call_order(first, second) == [first, second]


@pytest.mark.both_loops
async def test_two_teams_of_one_name_keep_their_own_rules(runtime, make_agent, make_team):
    first, left, right = make_agent(say("over")), make_agent(say("left")), make_agent(say("right"))
    team = make_team("swarm", first, left, right)
    teams = [team.replace(handoffs=OnTextMention("over", to)) for to in (left, right)]
    results = await asyncio.gather(*(runtime.run(each, "go") for each in teams))
    assert [result.text for result in results] == ["left", "right"]


@pytest.mark.both_loops
async def test_another_runtime_carries_on_where_a_closed_one_left_off(
    server, make_agent, make_team, call_order, by_loop
):
    def define():  # afresh, as another process would
        return team.replace(handoffs=OnTextMention("over", second.name))

    gate = Gate()
    first, second = make_agent(gate.step(say("Over to you"))), make_agent(say("Finished"))
    team = make_team("swarm", first, second)
    async with AgentRuntime(server.url) as starter:
        handle = await starter.start(define(), "go")
        await gate.reached.wait()
    gate.open()

    async with AgentRuntime(server.url, agents=[define()]) as successor:
        result = await (await successor.attach(handle.execution_id)).wait_for_result()
    order = by_loop(worker=[first, first, second], server=[first, second])
    assert (result.text, call_order(first, second)) == ("Finished", order)
