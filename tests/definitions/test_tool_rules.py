"""What decides whether a call runs: guardrails and `max_calls`."""

import json

import pytest

from agentkit_client import (
    GuardrailResult,
    LLMGuardrail,
    RegexGuardrail,
    Status,
    guardrail,
)
from agentkit_client.testing import call, say
from tests.support.tools import collect, recorder, shown


def refunds(*order_ids):
    return [call("refund", order_id=each) for each in order_ids]


async def test_raise_fails_the_run_before_any_call_of_the_turn(runtime, make_agent):
    refund, calls = recorder(guardrails=RegexGuardrail(r"^all\s", message="one at a time"))
    agent = make_agent(refunds("1", "all\n"), say("never"), tools=refund)
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, calls) == (Status.FAILED, [])
    assert result.reason == f"agent {agent.name!r}: guardrail 'regex' failed: one at a time"


async def test_retry_refuses_one_call_and_tells_the_model(runtime, make_agent, sent):
    check = RegexGuardrail("all", name="one", on_fail="retry", message="one at a time")
    refund, calls = recorder(guardrails=check)
    lookup, looked_up = recorder("lookup")
    first_turn = [call("lookup", order_id="all"), *refunds("all", "1")]
    agent = make_agent(first_turn, refunds("2"), say("Done"), tools=[lookup, refund])
    events = await collect(runtime.stream(agent, "go"))

    assert (calls, looked_up, events[-1].result.text) == (["1", "2"], ["all"], "Done")
    assert "one at a time" in sent(agent)[1].tool_results[1]
    assert [e.passed for e in events if e.type == "guardrail"] == [False, True, True]
    assert [e for e in events if e.type == "error"] == []


async def test_a_model_that_keeps_trying_fails_the_run(runtime, server, make_agent, sent):
    judge = server.model.add([say({"passed": False, "reason": "too many"})])
    check = LLMGuardrail(judge, "One order at a time", on_fail="retry", max_retries=1)
    refund, calls = recorder(guardrails=check)
    result = await runtime.run(make_agent(refunds("all"), tools=refund), "go", check=False)
    assert (result.status, calls) == (Status.FAILED, [])
    assert [each.prompt for each in sent(check)] == ['{"order_id":"all"}'] * 2


async def test_the_result_shows_a_call_as_it_was_fixed(runtime, make_agent):
    refund, calls = recorder(guardrails=RegexGuardrail("#", on_fail="fix", replacement=""))
    both = [call("refund", order_id="1"), call("refund", order_id="#2")]
    result = await runtime.run(make_agent(both, say("Done"), tools=refund), "go")
    assert [each.args["order_id"] for each in result.tool_calls] == sorted(calls) == ["1", "2"]


async def test_the_approver_sees_the_fixed_call_that_then_runs(runtime, make_agent):
    @guardrail(on_fail="fix")
    def trimmed(arguments):
        order_id = json.loads(arguments)["order_id"]
        return GuardrailResult(order_id.isdigit(), fixed=json.dumps({"order_id": order_id[1:]}))

    refund, calls = recorder(guardrails=trimmed, approval_required=True)
    handle = await runtime.start(make_agent(refunds("#42"), say("Done"), tools=refund), "go")
    pause = await handle.wait_until_waiting()
    assert shown(pause.tool_calls) == [("refund", {"order_id": "42"})]
    await handle.approve()
    await handle.wait_for_result()
    assert calls == ["42"]


@pytest.mark.parametrize(
    ("answer", "made"),
    [
        ({"approved": True}, ["all"]),
        ({"approved": False}, []),
    ],
)
async def test_a_person_reviews_a_call(runtime, make_agent, answer, made):
    refund, calls = recorder(guardrails=RegexGuardrail("all", on_fail="human"))
    handle = await runtime.start(make_agent(refunds("all"), say("Done"), tools=refund), "go")
    pause = await handle.wait_until_waiting()
    assert (pause.kind, shown(pause.tool_calls)) == ("review", [("refund", {"order_id": "all"})])
    assert calls == []
    await handle.respond(answer)
    await handle.wait_for_result(check=False)
    assert calls == made


async def test_a_swarm_members_refused_call_never_runs(runtime, make_agent, make_team):
    refund, calls = recorder(guardrails=RegexGuardrail("all", on_fail="retry"))
    member = make_agent(refunds("all", "1"), say("Done"), tools=refund)
    assert (await runtime.run(make_team("swarm", member, make_agent()), "go")).text == "Done"
    assert calls == ["1"]


async def test_max_calls_counts_within_a_turn_and_across_a_team_but_not_across_runs(
    runtime, make_agent
):
    refund, calls = recorder(max_calls=2)
    first = make_agent(refunds("1", "2", "3"), say("Done"), tools=refund)
    second = make_agent(refunds("4"), say("Done"), tools=refund)
    result = await runtime.run(first >> second, "go")
    assert sorted(calls) == ["1", "2"]
    refusal = "The call was not made: a run may make only 2 call(s) of refund."
    assert [each.error for each in result.tool_calls] == [None, None, refusal, refusal]

    await runtime.run(second, "go")
    assert calls[2:] == ["4"]


async def test_a_call_that_is_sent_back_does_not_count(runtime, make_agent):
    refund, calls = recorder(max_calls=1, guardrails=RegexGuardrail("all", on_fail="retry"))
    steps = call("refund", order="1"), refunds("all"), refunds("1"), say("Done")
    await runtime.run(make_agent(*steps, tools=refund), "go")
    assert calls == ["1"]
