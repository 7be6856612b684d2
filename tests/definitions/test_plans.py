import json
from typing import Any

import anyio
import msgspec
import pytest

from agentkit_client import (
    AgentRequest,
    DefinitionError,
    Generate,
    Op,
    Plan,
    Ref,
    RegexGuardrail,
    Status,
    Step,
    ToolContext,
    human_tool,
    tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import approve, collect, recorder, shown


class Address(msgspec.Struct):
    city: str
    floor: int | None = None


def echo(value: Any = None) -> Any:
    return value


def plan_of(*ops):
    return Plan(
        [Step(f"step {n}", op, depends_on=[f"step {n - 1}"][:n]) for n, op in enumerate(ops)]
    )


def written(*operations):
    steps = [{"id": f"s{n}", "operations": [op]} for n, op in enumerate(operations)]
    return say(f"Here is the plan:\n```json\n{json.dumps({'steps': steps})}\n```")


@pytest.fixture
def make_planner(make_agent):
    def make(*tools, steps=(), **fields):
        return make_agent(*steps, strategy="plan_execute", tools=tools, **fields)

    return make


@pytest.mark.both_loops
async def test_ordinary_signatures_get_their_arguments_unchanged(runtime, make_planner):
    def ship(to: Address, count: int | None, method: str, cwd: str, note: str, c: ToolContext):
        return {"got": repr((to, count, method, cwd, note, c.state))}

    args = {"to": Address("Oslo"), "count": Ref("step 0"), "method": "air", "cwd": "${SERVER_ONLY}"}
    plan = Plan(
        [
            Step("step 0", [Op(echo)]),
            Step("empty", [Op("echo", {"value": ""})], depends_on="step 0"),
            Step("ship", [Op(ship, args | {"note": Ref("empty")})], depends_on=["step 0", "empty"]),
        ]
    )
    agent = make_planner(echo, ship)
    events = await collect(runtime.stream(agent, "go", plan=plan, context={"user": 7}))

    result = events[-1].result
    expected = (Address("Oslo"), None, "air", "${SERVER_ONLY}", "", {"user": 7})
    assert result.output == {"got": repr(expected)}
    assert [(c.name, c.result) for c in result.tool_calls[:2]] == [("echo", None), ("echo", "")]
    assert result.tool_calls[2].args["method"] == "air"
    assert [e.type for e in events] == ["tool_call", "tool_result"] * 3 + ["text", "done"]
    assert {e.agent_name for e in events[:-1]} == {agent.name}


@pytest.mark.both_loops
async def test_independent_steps_run_at_once(runtime, make_planner):
    arrived = {"left": anyio.Event(), "right": anyio.Event()}

    async def meet(side: str) -> str:
        arrived[side].set()
        for event in arrived.values():
            await event.wait()
        return side

    both = Op("echo", {"value": {"sides": [Ref("right"), Ref("left")]}})
    steps = [Step("both", [both], depends_on=list(arrived))]
    steps += [Step(side, [Op("meet", {"side": side})]) for side in arrived]
    result = await runtime.run(make_planner(meet, echo), "go", plan=Plan(steps))
    assert [each.name for each in result.tool_calls] == ["meet", "meet", "echo"]
    assert result.tool_calls[-1].result == {"sides": ["right", "left"]}
    assert result.text == "right"  # the last step listed


@pytest.mark.both_loops
@pytest.mark.parametrize("values", [[1], [1, None, "x"]])
async def test_a_parallel_step_gives_a_list(runtime, make_planner, values):
    plan = Plan([Step("all", [Op("echo", {"value": each}) for each in values], parallel=True)])
    assert (await runtime.run(make_planner(echo), "go", plan=plan)).output == values


@pytest.mark.both_loops
async def test_a_model_generates_arguments_which_a_person_then_approves(
    runtime, make_planner, sent
):
    @tool(approval_required=True)
    def post(to: Address, urgent: bool = False) -> str:
        return f"{to.city} {urgent}"

    async def on_pause(handle, pause):
        pauses.append(pause)
        await approve(handle, pause)

    pauses = []
    generate = Generate("Address it, ${HOME}", context={"customer": Ref("step 0")})
    plan = plan_of(Op("echo", {"value": {"name": "Ann"}}), Op("post", generate=generate))
    agent = make_planner(echo, post, steps=[say({"to": {"city": "Oslo"}})])
    result = await runtime.run(agent, "go", plan=plan, on_pause=on_pause)

    assert result.text == "Oslo False"
    assert [(p.kind, p.agent_name, shown(p.tool_calls)) for p in pauses] == [
        ("approval", agent.name, [("post", {"to": {"city": "Oslo"}})])
    ]
    (request,) = sent(agent)
    assert "Address it, ${HOME}" in request.prompt
    assert '{"customer":{"name":"Ann"}}' in request.prompt
    assert all(word in request.instructions for word in ("city", "urgent"))


@pytest.mark.both_loops
async def test_agents_and_people_can_be_steps(runtime, make_agent, make_planner, sent):
    helper = make_agent(say("Which floor?"))
    plan = plan_of(
        Op("echo", {"value": {"city": "Oslo"}}),
        Op(helper, {"request": Ref("step 0")}),
        Op("ask_human", {"question": Ref("step 1")}),
    )
    handle = await runtime.start(make_planner(echo, helper, human_tool()), "go", plan=plan)
    pause = await handle.wait_until_waiting()
    assert (pause.kind, pause.question) == ("question", "Which floor?")
    await handle.respond("Third")

    result = await handle.wait_for_result()
    assert sent(helper)[0].prompt == '{"city":"Oslo"}'
    assert [(each.name, each.args, each.result) for each in result.tool_calls[1:]] == [
        (helper.name, {"request": '{"city":"Oslo"}'}, "Which floor?"),
        ("ask_human", {"question": "Which floor?"}, {"response": "Third"}),
    ]


@pytest.mark.both_loops
async def test_a_planner_writes_the_plan_from_its_context(
    runtime, make_agent, make_planner, sent, by_loop
):
    lookup, looked_up = recorder("lookup")
    plan = written(
        {"tool": "echo", "args": {"value": "${SERVER_ONLY}"}},
        {"tool": "echo", "args": {"value": [{"$ref": "s0"}]}},
    )
    planner = make_agent(call("lookup", order_id="7"), plan, tools=[lookup])
    agent = make_planner(echo, planner=planner, planner_context="Echo twice, ${HOME}")
    result = await runtime.run(agent, "go")
    assert (result.output, looked_up) == (["${SERVER_ONLY}"], ["7"])
    told = "Echo twice, ${HOME}", by_loop(worker="- echo: ", server="`echo`")
    assert all(part in sent(planner)[0].prompt for part in told)
    assert list(result.sub_results) == [planner.name]

    await runtime.run(agent, "go", plan=plan_of(Op("echo")))
    assert len(sent(planner)) == 2


@pytest.mark.both_loops
@pytest.mark.parametrize("approved", [True, False])
async def test_a_models_plan_waits_for_approval_and_a_rejection_starts_no_fallback(
    runtime, make_agent, make_planner, sent, approved
):
    refund, calls = recorder(approval_required=True)
    planner = make_agent(written({"tool": "refund", "args": {"order_id": "42"}}))
    fallback = make_agent(say("Another way"))
    handle = await runtime.start(make_planner(refund, planner=planner, fallback=fallback), "go")
    pause = await handle.wait_until_waiting()
    assert (shown(pause.tool_calls), calls) == ([("refund", {"order_id": "42"})], [])

    await (handle.approve() if approved else handle.reject("Too much"))
    result = await handle.wait_for_result(check=False)
    assert sent(fallback) == []
    assert (calls, result.ok, result.rejected, result.reason) == (
        (["42"], True, False, None) if approved else ([], False, True, "Too much")
    )


@pytest.mark.both_loops
@pytest.mark.conductor_only
async def test_another_clients_plan_cannot_skip_an_approval(runtime, make_planner, loop_field):
    refund, calls = recorder(approval_required=True)
    agent = make_planner(echo, refund)
    operations = [
        {"tool": "echo", "args": {"value": 1}},
        {"tool": "refund", "args": {"order_id": "1"}},
    ]
    plan = {"steps": [{"id": "a", "operations": operations}]}
    await runtime.deploy(agent)
    started = await runtime.client.start_agent(
        AgentRequest(name=agent.name, prompt="go", static_plan=plan)
    )
    handle = await runtime.attach(started.execution_id, agent=agent)
    if loop_field:  # the server's workflow for that plan has no pause in it
        result = await handle.wait_for_result(check=False)
        assert (result.status, calls, result.tool_calls[0].result) == (Status.FAILED, [], 1)
        assert "nobody approved this call of refund" in result.reason
    else:
        pause = await handle.wait_until_waiting()
        assert (shown(pause.tool_calls), calls) == ([("refund", {"order_id": "1"})], [])
        await handle.cancel()


@pytest.mark.both_loops
async def test_a_start_by_name_checks_the_plan_against_the_deployed_tools(
    runtime, make_planner, by_loop
):
    agent = make_planner(echo)
    await runtime.deploy(agent)
    why = by_loop(worker="which is none of echo", server="but the agent's tools are echo$")
    for target in (agent, agent.name):
        with pytest.raises(DefinitionError, match=f"'ehco', {why}"):
            await runtime.start(target, "go", plan=plan_of(Op("ehco")))
    with pytest.raises(DefinitionError, match="has no planner: start it with plan="):
        await runtime.start(agent, "go")

    plan = {"steps": [{"operations": [{"tool": "echo", "args": {"value": "hi"}}]}]}
    started = await runtime.start(agent.name, "go", plan=plan)
    handle = await runtime.attach(started.execution_id, agent=agent)
    assert (await handle.wait_for_result()).text == "hi"


@pytest.mark.both_loops
@pytest.mark.parametrize("on_fail", ["raise", "retry", "fix"])
async def test_guardrails_hold_in_a_plan(runtime, make_planner, on_fail):
    refund, calls = recorder(guardrails=RegexGuardrail("all", name="one", on_fail=on_fail))
    plan = plan_of(Op("refund", {"order_id": "all"}))
    events = await collect(runtime.stream(make_planner(refund), "go", plan=plan, check=False))
    assert calls == (["[removed]"] if on_fail == "fix" else [])
    assert events[-1].result.ok == (on_fail == "fix")
    assert [(e.name, e.passed) for e in events if e.type == "guardrail"] == [("one", False)]


@pytest.mark.both_loops
@pytest.mark.parametrize(
    ("plan", "why"),
    [
        (say("I cannot plan that"), "there is no plan"),
        (written({"tool": "nope"}), "the plan calls 'nope'"),
        (written({"tool": "refund", "args": {}}), None),
    ],
    ids=["no plan", "unknown tool", "failed call"],
)
async def test_the_fallback_takes_over(runtime, make_agent, make_planner, sent, plan, why, by_loop):
    def token(context: ToolContext):
        return context.credentials["TEST_TOKEN"]

    secret = tool(token, name="fallback_token", credentials="TEST_TOKEN")
    fallback = make_agent(call("fallback_token"), say("By hand"), tools=[secret])
    agent = make_planner(recorder()[0], planner=make_agent(plan), fallback=fallback)
    result = await runtime.run(agent, "go")
    assert (result.ok, result.text) == (True, "By hand")
    assert result.tool_calls[-1].result == "s3cret-token"
    why = why or by_loop(worker="'order_id' is missing", server="Execution errors")
    assert why in sent(fallback)[0].prompt


@pytest.mark.both_loops
async def test_without_a_fallback_a_bad_plan_fails_with_the_cause(
    runtime, make_agent, make_planner
):
    agent = make_planner(echo, planner=make_agent(written({"tool": "nope"})))
    result = await runtime.run(agent, "go", check=False)
    assert result.status is Status.FAILED
    assert "the plan calls 'nope'" in result.reason


@pytest.mark.both_loops
@pytest.mark.parametrize("passes", [True, False])
async def test_a_written_plan_may_validate_its_outcome(runtime, make_planner, passes):
    refund, calls = recorder()
    plan = {
        "steps": [{"operations": [{"tool": "echo"}]}],
        "validation": [
            {
                "tool": "echo",
                "args": {"value": {"ok": passes}},
                "success_condition": "$.ok === true",
            }
        ],
        "on_success": [{"tool": "refund", "args": {"order_id": "passed"}}],
        "on_failure": [{"tool": "refund", "args": {"order_id": "failed"}}],
    }
    result = await runtime.run(make_planner(echo, refund), "go", plan=plan, check=False)
    assert (result.ok, calls) == (passes, ["passed" if passes else "failed"])


async def test_the_fallback_is_told_what_the_plan_has_done(runtime, make_agent, sent):
    def mail() -> None:
        raise OSError("down")

    plan = Plan([Step("both", [Op("refund", {"order_id": "7"}), Op("mail", {})])])
    fallback, tools = make_agent(say("Sorry")), [recorder()[0], mail]
    agent = make_agent(strategy="plan_execute", tools=tools, fallback=fallback)
    await runtime.run(agent, "go", plan=plan)
    assert "done 7" in sent(fallback)[0].prompt


async def test_a_fallback_makes_good_a_plan_that_was_cut_off(runtime, make_agent):
    planner, fallback = make_agent(say('{"steps": [', cut_short=True)), make_agent(say("Done"))
    agent = make_agent(
        strategy="plan_execute", tools=recorder()[0], planner=planner, fallback=fallback
    )
    assert (await runtime.run(agent, "go")).ok
