import pytest

from agentkit_client import AgentRuntime, Budget, DefinitionError, LLMGuardrail, Op, Plan, Step
from agentkit_client.testing import call, fail, say
from tests.support.tools import recorder

FOR_EVER = call("refund", order_id="1")


def assert_over(result):
    assert (result.ok, result.finish_reason, result.text) == (False, "BUDGET", "")


@pytest.mark.parametrize(
    ("budget", "model_calls", "tool_calls"),
    [(Budget(model_calls=2), 2, 2), (Budget(tool_calls=1), 2, 1), (Budget(tokens=40), 3, 2)],
)
async def test_a_runaway_loop_ends(runtime, make_agent, sent, budget, model_calls, tool_calls):
    refund, calls = recorder()
    agent = make_agent(FOR_EVER, tools=refund)
    assert_over(await runtime.run(agent, "go", budget=budget))
    assert (len(sent(agent)), len(calls)) == (model_calls, tool_calls)


async def test_a_run_that_just_fits_is_ok(runtime, make_agent):
    budget = Budget(tokens=30, model_calls=2, tool_calls=1)
    agent = make_agent(FOR_EVER, say("Done"), tools=recorder()[0], budget=budget)
    assert (await runtime.run(agent, "go")).ok


async def test_it_covers_members_and_agents_used_as_tools(runtime, make_agent, make_team, sent):
    callee = make_agent(FOR_EVER, tools=recorder()[0])
    caller = make_agent(call(callee.name, request="go"), say("Done"), tools=callee)
    first, last = make_agent(say("One")), make_agent(say("Never"))
    team = make_team("sequential", first, caller, last, budget=Budget(model_calls=4))
    assert_over(await runtime.run(team, "go"))
    assert [len(sent(each)) for each in (first, caller, callee, last)] == [1, 1, 2, 0]


async def test_members_that_run_at_once_share_it(runtime, make_agent, make_team, sent):
    refund, _ = recorder()
    members = [make_agent(FOR_EVER, tools=refund) for _ in range(2)]
    team = make_team("parallel", *members, synthesize=False)
    result = await runtime.run(team, "go", budget=Budget(model_calls=4))
    assert (result.finish_reason, [len(sent(each)) for each in members]) == ("BUDGET", [2, 2])


async def test_it_holds_from_one_process_to_the_next(server, make_agent, make_team):
    speaker = make_agent(say("More"))
    team = make_team("round_robin", speaker, budget=Budget(model_calls=2))
    async with AgentRuntime(server.url) as runtime:
        await runtime.deploy(team)
        execution_id = (await runtime.start(team.name, "go")).execution_id
    async with AgentRuntime(server.url) as runtime:
        result = await (await runtime.attach(execution_id)).wait_for_result()
    assert (result.finish_reason, result.model_usage[0].calls) == ("BUDGET", 2)


async def test_a_coordinator_and_its_summary_count(runtime, make_agent, sent):
    member = make_agent(say("Done"))
    team = make_agent(say(member.name), say("DONE"), say("Summary"), agents=[member])
    assert_over(await runtime.run(team, "go", budget=Budget(model_calls=3)))
    assert (len(sent(team)), len(sent(member))) == (2, 1)


@pytest.mark.parametrize("limits", [{}, {"tokens": -1}, {"tokens": "9"}, {"tool_calls": 1.5}])
def test_a_budget_needs_whole_numbers(limits):
    with pytest.raises(DefinitionError, match="Budget"):
        Budget(**limits)


async def test_a_plans_calls_count(runtime, make_agent):
    refund, calls = recorder()
    plan = Plan([Step("all", [Op("refund", {"order_id": each}) for each in "123"])])
    agent = make_agent(strategy="plan_execute", tools=refund, budget=Budget(tool_calls=2))
    assert_over(await runtime.run(agent, "go", plan=plan))
    assert calls == ["1", "2"]


@pytest.mark.parametrize("is_team", [False, True])
async def test_a_callee_that_fails_is_charged(runtime, make_agent, make_team, sent, is_team):
    failing = make_agent(FOR_EVER, FOR_EVER, fail("down"), tools=recorder()[0])
    callee = make_team("sequential", failing) if is_team else failing
    caller = make_agent(call(callee.name, request="go"), tools=callee)
    result = await runtime.run(caller, "go", budget=Budget(model_calls=5))
    assert_over(result)
    assert (len(sent(caller)), len(sent(failing))) == (2, 3)


async def test_a_callees_own_budget_ends_only_the_callee(runtime, make_agent, sent):
    callee = make_agent(FOR_EVER, tools=recorder()[0], budget=Budget(model_calls=1))
    caller = make_agent(call(callee.name, request="go"), say("Done"), tools=callee)
    assert (await runtime.run(caller, "go")).ok
    assert "used up its budget" in sent(caller)[-1].tool_results[0]


async def test_a_guardrails_model_counts(server, runtime, make_agent, sent):
    judge = LLMGuardrail(server.model.add([say({"passed": True})]), "Be kind")
    agent = make_agent(say("Hi"), guardrails=judge)
    assert_over(await runtime.run(agent, "go", budget=Budget(model_calls=1)))
    assert sent(judge) == []
    assert (await runtime.run(agent, "go", budget=Budget(model_calls=2))).ok
