"""A team that cannot finish its work never passes for one that did."""

import pytest

from agentkit_client import MaxMessageTermination, Op, Plan, Ref, RegexGuardrail, Status, Step
from agentkit_client.testing import call, say
from tests.support.tools import recorder


@pytest.mark.parametrize("unclear", ["writer, as it is not done yet", "wrtier"])
async def test_an_unclear_coordinator_is_asked_once_more(runtime, make_agent, sent, unclear):
    writer = make_agent(say("An article")).replace(name="writer")
    team = make_agent(say(unclear), say("writer"), say("DONE"), agents=[writer], synthesize=False)
    assert (await runtime.run(team, "go")).text == "[writer]: An article"
    assert sent(team)[1].prompt.endswith("Reply with one word: writer or DONE.")

    lost = make_agent(say(unclear), say(unclear), agents=[writer])
    result = await runtime.run(lost, "go", check=False)
    assert (result.status, repr(unclear) in result.reason) == (Status.FAILED, True)


@pytest.mark.both_loops
async def test_a_transfers_message_is_no_answer(runtime, make_agent, make_team):
    first = make_agent(call("a_transfer_to_b", message="a fraud?")).replace(name="a")
    second = make_agent().replace(name="b")
    swarm = make_team("swarm", first, second, termination=MaxMessageTermination(1))
    result = await runtime.run(swarm, "go")
    assert (result.ok, result.text, result.finish_reason) == (False, "", "TOOL_CALLS")


async def test_a_caller_is_told_that_a_members_reply_was_cut(runtime, make_agent, make_team):
    team = make_team("sequential", make_agent(say("Hal", cut_short=True)), make_agent(say("Sum")))
    caller = make_agent(call(team.name, request="go"), say("Sorry"), tools=[team])
    assert "is not whole" in (await runtime.run(caller, "go")).tool_calls[0].error


@pytest.mark.parametrize("moment", ["during a turn", "while it asks"])
async def test_stop_ends_a_manual_team(runtime, make_agent, make_team, gate, moment):
    writer = make_agent(gate.step(say("A slogan")))
    handle = await runtime.start(make_team("manual", writer, make_agent()), "go")
    await handle.wait_until_waiting()
    await handle.respond(writer.name)
    await gate.reached.wait()
    if moment == "while it asks":
        gate.open()
        await handle.wait_until_waiting()
    await handle.stop()
    gate.open()
    assert (await handle.wait_for_result()).text == f"[{writer.name}]: A slogan"


@pytest.mark.parametrize("pause", ["approval", "review"])
@pytest.mark.both_loops
async def test_no_fallback_follows_a_rejection_within_an_agent(
    runtime, make_agent, sent, by_loop, pause
):
    payer = make_agent(
        call("refund", order_id="1") if pause == "approval" else say("Pay it"),
        tools=recorder(approval_required=True)[0],
        guardrails=RegexGuardrail("Pay", on_fail="human"),
    )
    fallback = make_agent(say("Paid"))
    agent = make_agent(strategy="plan_execute", tools=[payer], fallback=fallback)
    plan = Plan([Step("pay", [Op(payer.name, args={"request": "go"})])])
    handle = await runtime.start(agent, "go", plan=plan)
    await handle.wait_until_waiting()
    await handle.reject("Do not pay")
    result = await handle.wait_for_result(check=False)
    assert (result.ok, result.rejected, sent(fallback)) == (False, True, [])
    on_server = Status.COMPLETED if pause == "approval" else Status.FAILED
    assert result.status is by_loop(worker=Status.FAILED, server=on_server)


@pytest.mark.both_loops
async def test_no_fallback_follows_a_rejection_within_the_planner(runtime, make_agent, sent):
    planner = make_agent(call("refund", order_id="1"), tools=recorder(approval_required=True)[0])
    fallback = make_agent(say("Paid"))
    agent = make_agent(
        strategy="plan_execute", tools=recorder("note")[0], planner=planner, fallback=fallback
    )
    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    await handle.reject("Do not pay")
    result = await handle.wait_for_result(check=False)
    assert (result.status, result.rejected, sent(fallback)) == (Status.FAILED, True, [])


@pytest.mark.parametrize("last", ["count", "export"])
async def test_a_plan_uses_no_result_that_was_cut(runtime, make_agent, last):
    def export() -> str:
        return "row\n" * 700_000

    def count(rows: str) -> int:
        return rows.count("row")

    steps = [Step("export", [Op("export")])]
    if last == "count":
        steps.append(
            Step("count", [Op("count", args={"rows": Ref("export")})], depends_on=["export"])
        )
    agent = make_agent(strategy="plan_execute", tools=[export, count])
    result = await runtime.run(agent, "go", plan=Plan(steps), check=False)
    assert (result.status, "too large to keep" in result.reason) == (Status.FAILED, True)


async def test_a_step_waits_only_for_those_that_it_depends_on(runtime, make_agent, gate):
    (refund, refunded), (note, _) = recorder(approval_required=True), recorder("note")
    steps = [
        Step("ask", [Op("refund", args={"order_id": "1"})]),
        Step("first", [Op("note", args={"order_id": "1"})]),
        Step("second", [Op("gate")], depends_on=["first"]),
        Step("last", [Op("note", args={"order_id": Ref("ask")})], depends_on=["ask", "second"]),
    ]
    agent = make_agent(strategy="plan_execute", tools=[refund, note, gate.tool])
    handle = await runtime.start(agent, "go", plan=Plan(steps))
    await gate.reached.wait()
    assert refunded == []
    gate.open()
    await handle.wait_until_waiting()
    await handle.approve()
    result = await handle.wait_for_result()
    assert (result.text, len(result.tool_calls)) == ("done done 1", 4)
