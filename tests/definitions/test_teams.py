"""Pipelines, parallel teams, handoff and routers."""

import json

import anyio
import msgspec
import pytest

from agentkit_client import AgentRuntime, Status, ToolContext
from agentkit_client.testing import call, say
from tests.support.tools import Gate, approve, collect, recorder, transfer

TRIP = {"city": "Paris, TX", "stops": [{"day": 1, "note": 'say "hi"'}]}


class Trip(msgspec.Struct):
    city: str
    stops: list[dict]


def last_json(prompt):
    return json.loads(prompt[prompt.index("{") :])


@pytest.mark.both_loops
async def test_a_team_without_functions_ends_without_the_process_that_started_it(
    server, make_agent, make_team, sent, by_loop
):
    gate = Gate()
    first, second, third = (
        make_agent(gate.step(say(TRIP))),
        make_agent(say("b")),
        make_agent(say("c")),
    )
    team = first >> make_team("round_robin", second, third, max_turns=2)
    async with AgentRuntime(server.url) as starter:
        assert (await starter.plan(team)).required_workers == []
        handle = await starter.start(team, "go")
        await gate.reached.wait()
    gate.open()

    async with AgentRuntime(server.url) as onlooker:
        result = await (await onlooker.attach(handle.execution_id)).wait_for_result()
    assert result.text == f"[{second.name}]: b\n\n[{third.name}]: c"
    shown = by_loop(
        worker=[result.sub_results[first.name]], server=["city=Paris, TX", 'note=say "hi"']
    )
    assert all(part in sent(second)[0].prompt for part in shown)
    assert json.loads(result.sub_results[first.name]) == TRIP


@pytest.mark.both_loops
@pytest.mark.parametrize("strategy", ["sequential", "round_robin"])
async def test_a_typed_answer_reaches_the_next_agent_as_json(
    runtime, make_agent, make_team, sent, strategy
):
    first, second = make_agent(say(TRIP), output_type=Trip), make_agent(say("Booked"))
    turns = {"max_turns": 2} if strategy == "round_robin" else {}
    await runtime.run(make_team(strategy, first, second, **turns), "go")
    assert last_json(sent(second)[0].prompt) == TRIP


@pytest.mark.both_loops
async def test_in_a_team_with_workers_any_json_and_the_state_are_passed_on(
    runtime, make_agent, sent
):
    def remember(context: ToolContext):
        context.state["seat"] = "12A"

    def recall(context: ToolContext):
        return context.state["seat"]

    first = make_agent(call("remember"), say(TRIP), tools=[remember])
    second = make_agent(call("recall"), say(TRIP), tools=[recall], output_type=Trip)
    result = await runtime.run(first >> second, "go")
    assert last_json(sent(second)[0].prompt.rpartition("output:")[2]) == TRIP
    assert result.tool_calls[-1].result == "12A"
    assert result.output == Trip(**TRIP)


@pytest.mark.both_loops
async def test_parallel_members_run_at_once_and_the_teams_model_combines_them(
    runtime, make_agent, sent
):
    left_asked, right_asked = anyio.Event(), anyio.Event()

    def meet(mine, theirs, answer):
        async def step(request):
            mine.set()
            await theirs.wait()
            return say(answer)

        return step

    left = make_agent(meet(left_asked, right_asked, TRIP), output_type=Trip)
    right = make_agent(meet(right_asked, left_asked, "By train"))
    team = make_agent(
        say("Both"), agents=[left, right], strategy="parallel", instructions="Be ${X}"
    )
    events = await collect(runtime.stream(team, "go"))

    result = events[-1].result
    assert (result.text, result.token_usage.total_tokens) == ("Both", 45)
    assert list(result.sub_results) == [left.name, right.name]
    (synthesis,) = sent(team)
    assert synthesis.instructions.startswith("Be ${X}")
    assert result.sub_results[left.name] in synthesis.prompt
    assert "By train" in synthesis.prompt
    assert {event.agent_name for event in events[:-1]} == {team.name, left.name, right.name}
    assert sorted(e.target for e in events if e.type == "handoff") == sorted(result.sub_results)


@pytest.mark.both_loops
async def test_parallel_without_synthesis_lists_the_answers(runtime, make_agent, sent):
    left, right = make_agent(say({"a": 1})), make_agent(say("two"))
    team = make_agent(say("unused"), agents=[left, right], strategy="parallel", synthesize=False)
    result = await runtime.run(team, "go")
    assert result.sub_results == {left.name: '{"a":1}', right.name: "two"}
    assert result.text == f'[{left.name}]: {{"a":1}}\n\n[{right.name}]: two'
    assert sent(team) == []


@pytest.mark.both_loops
async def test_a_handoff_team_writes_a_typed_answer(runtime, make_agent, sent):
    member = make_agent(say("Paris"))
    team = make_agent(say(member.name), say("DONE"), say(TRIP), agents=[member], output_type=Trip)
    result = await runtime.run(team, "go")
    assert (result.output, result.sub_results) == (Trip(**TRIP), {member.name: "Paris"})
    assert "stops" in sent(team)[-1].instructions


@pytest.mark.both_loops
@pytest.mark.parametrize("transfers", [True, False])
async def test_a_handoff_team_with_tools_gives_the_answer_of_whoever_spoke_last(
    runtime, make_agent, sent, transfers
):
    def decide(request):
        (transfer,) = request.tools.keys() - {"refund"}
        return call(transfer) if transfers else say("Mine")

    async def on_pause(handle, pause):
        calls.append("paused")
        await approve(handle, pause)

    refund, calls = recorder(approval_required=True)
    member, reader = make_agent(say("Theirs")), make_agent(say("Read"))
    team = make_agent(call("refund", order_id="1"), decide, agents=[member], tools=[refund])
    result = await runtime.run(team >> reader, "go", on_pause=on_pause)
    assert calls == ["paused", "1"]
    answer = "Theirs" if transfers else "Mine"
    assert result.sub_results[team.name] == answer
    assert sent(reader)[0].prompt.endswith(f"output:\n{answer}")
    assert [each.name for each in result.tool_calls] == ["refund"]


@pytest.mark.both_loops
@pytest.mark.parametrize(
    ("answer", "chosen"),
    [
        ("math", "math_agent"),
        (" 'Math'.\n", "math_agent"),
        ("I would ask the Code Agent", "code_agent"),
        ("code_agent_senior", "code_agent_senior"),
        ("agent", None),
        ("math or senior", None),
        ("", None),
    ],
)
async def test_a_function_router_runs_the_one_member_that_it_picks_out(
    runtime, make_agent, make_team, call_order, answer, chosen
):
    prompts = []

    async def route(prompt):
        prompts.append(prompt)
        return answer

    names = ("math_agent", "code_agent", "code_agent_senior")
    members = [make_agent(say(f"I am {name}")).replace(name=name) for name in names]
    result = await runtime.run(make_team("router", *members, router=route), "go", check=False)
    assert prompts == ["go"]
    assert [agent.name for agent in call_order(*members)] == ([chosen] if chosen else [])
    if chosen:
        assert (result.ok, result.text) == (True, f"I am {chosen}")
    else:
        assert result.status is Status.FAILED
        assert f"answered {answer!r}, which does not pick out exactly one" in result.reason


@pytest.mark.both_loops
async def test_a_router_may_answer_in_json_and_the_team_may_be_typed(
    runtime, make_agent, make_team, sent
):
    router = make_agent(say({"route": "travel"}))
    travel, other = make_agent(say(TRIP), name="travel"), make_agent(say("no"), name="other")
    team = make_team("router", other, travel, router=router, output_type=Trip)
    assert (await runtime.run(team, "go")).output == Trip(**TRIP)
    assert "stops" in sent(travel)[0].instructions


@pytest.mark.both_loops
@pytest.mark.parametrize("strategy", ["parallel", "handoff", "router", "swarm", "random"])
async def test_a_members_tool_waits_for_approval_under_every_strategy(
    runtime, server, make_agent, make_team, strategy
):
    refund, calls = recorder(approval_required=True)
    member = make_agent(call("refund", order_id="42"), say("Refunded"), tools=[refund])
    fields = {
        "parallel": {"synthesize": False},
        "handoff": {"model": server.model.add([say(member.name)]), "max_turns": 1},
        "router": {"router": lambda prompt: member},
        "random": {"max_turns": 1},
    }

    async def on_pause(handle, pause):
        assert (calls, pause.agent_name) == ([], member.name)
        calls.append("paused")
        await approve(handle, pause)

    team = make_team(strategy, member, **fields.get(strategy, {}))
    result = await runtime.run(team, "go", on_pause=on_pause)
    assert (calls, result.sub_results) == (["paused", "42"], {member.name: "Refunded"})


@pytest.mark.both_loops
async def test_a_manual_team_takes_only_the_names_that_it_offers(runtime, make_agent, make_team):
    member = make_agent(say("Hello"), name="Ann")
    handle = await runtime.start(make_team("manual", member, max_turns=1), "go", max_duration=600)
    pause = await handle.wait_until_waiting()
    assert pause.kind == "selection"
    assert pause.response_schema["properties"]["selected"]["enum"] == [member.name, "DONE"]
    with pytest.raises(ValueError, match=f"takes one of {member.name}, DONE, not 'Bob'"):
        await handle.respond("Bob")

    await handle.respond({"selected": f" {member.name.upper()}\n"})
    assert (await handle.wait_for_result()).sub_results == {member.name: "Hello"}


@pytest.mark.both_loops
async def test_a_member_that_runs_out_of_turns_passes_on_no_answer(
    runtime, make_agent, sent, by_loop
):
    first = make_agent(call("refund", order_id="1"), tools=recorder()[0], max_turns=1)
    second = make_agent(say("Nothing came"))
    result = await runtime.run(first >> second, "go")
    assert sent(second)[0].prompt.strip() == "go\n\nPrevious agent output:"
    assert result.sub_results[first.name] == ""
    assert (result.ok, result.text, result.finish_reason) == (False, "Nothing came", "TOOL_CALLS")
    limit = by_loop(worker=", 1", server="")
    assert result.reason == f"agent {first.name!r} used all of its max_turns{limit}"


@pytest.mark.both_loops
async def test_a_team_is_not_ok_if_any_member_within_it_ran_out_of_turns(
    runtime, make_agent, make_team
):
    spent = make_agent(call("refund", order_id="1"), tools=recorder()[0], max_turns=1)
    writer = make_agent(say("Written"))
    swarm = make_team("swarm", make_agent(transfer("Yours")), make_agent(say("No")), max_turns=1)
    for team, culprit in (
        (make_team("parallel", spent, writer, synthesize=False), spent),
        (make_team("round_robin", spent, writer, max_turns=2), spent),
        (swarm >> writer, swarm),
    ):
        result = await runtime.run(team, "go")
        assert (result.ok, result.sub_results[writer.name]) == (False, "Written")
        assert culprit.name in result.reason


@pytest.mark.both_loops
async def test_a_member_that_its_own_rule_ends_leaves_the_team_ok(runtime, make_agent):
    saver = make_agent(
        call("refund", order_id="1"), tools=recorder()[0], stop_when=lambda turn: True, max_turns=1
    )
    assert (await runtime.run(saver >> make_agent(say("Saved")), "go")).ok


async def test_an_answer_that_broke_off_is_not_passed_on_as_whole(
    runtime, make_agent, make_team, sent
):
    cut, editor = make_agent(say("Take 1", cut_short=True)), make_agent(say("It is incomplete"))
    marked = "Take 1\n(This answer broke off before its end.)"
    result = await runtime.run(cut >> editor, "go")
    assert sent(editor)[0].prompt.endswith(marked)
    assert result.sub_results[cut.name] == "Take 1"
    for team in (
        make_team("parallel", cut, synthesize=False),
        make_team("round_robin", cut, max_turns=1),
    ):
        assert (await runtime.run(team, "go")).text == f"[{cut.name}]: {marked}"

    handle = await runtime.start(make_team("manual", cut), "go")
    await handle.wait_until_waiting()
    await handle.respond(cut.name)
    assert (await handle.wait_until_waiting()).question.startswith(f"[{cut.name}]: {marked}\n\n")
