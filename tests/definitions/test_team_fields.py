"""Fields that the server's own teams would ignore."""

import uuid

import msgspec
import pytest

from agentkit_client import (
    Agent,
    Callbacks,
    Message,
    Op,
    Plan,
    RegexGuardrail,
    Step,
    StopMessageTermination,
)
from agentkit_client.testing import ScriptedModel, call, say


class Verdict(msgspec.Struct):
    winner: str


def look(query: str) -> str:
    return f"found {query}"


def noting(told, *positions):
    return Callbacks(**dict.fromkeys(positions, lambda c: told.append((c.position, c.text))))


@pytest.mark.parametrize("termination", [None, StopMessageTermination("never")])
async def test_a_coordinator_is_told_what_its_function_makes_of_the_prompt(
    runtime, make_agent, sent, termination
):
    member = make_agent(say("drafted"))
    team = make_agent(
        say(member.name),
        say("DONE"),
        say("all done"),
        agents=member,
        instructions=lambda prompt: f"Mind <{prompt}> and ${{HOME}}.",
        termination=termination,
    )
    assert (await runtime.run(team, "the deadline")).text == "all done"
    asked = [each.instructions for each in sent(team)]
    assert [each.startswith("Mind <the deadline> and ${HOME}.") for each in asked] == [True] * 3
    assert member.name in asked[1]


@pytest.mark.live_only
@pytest.mark.parametrize("termination", [None, StopMessageTermination("never")])
async def test_every_call_of_a_coordinator_has_its_settings(runtime, make_agent, termination):
    member = make_agent(say("drafted"))
    async with ScriptedModel([say(member.name), say("DONE"), say("all done")]) as elsewhere:
        team = Agent(
            name=f"team_{uuid.uuid4().hex[:8]}",
            model="grok/any",
            agents=member,
            base_url=elsewhere.url.removesuffix("/v1"),
            temperature=0.7,
            termination=termination,
        )
        assert (await runtime.run(team, "go")).text == "all done"
    assert [each.body["temperature"] for each in elsewhere.requests] == [0.7] * 3


async def test_a_teams_callbacks_are_told_its_answer_as_fixed(runtime, make_agent, make_team):
    told = []
    team = make_team(
        "swarm",
        make_agent(say("write to ada@example.com")),
        callbacks=noting(told, "before_agent", "after_agent"),
        guardrails=RegexGuardrail(r"\S+@\S+", on_fail="fix", replacement="us"),
    )
    assert (await runtime.run(team, "go")).text == "write to us"
    assert told == [("before_agent", ""), ("after_agent", "write to us")]


async def test_a_coordinators_calls_reach_the_model_callbacks(runtime, make_agent):
    told, member = [], make_agent(say("drafted"))
    script = say(member.name), say("DONE"), say("all done")
    team = make_agent(*script, agents=member, callbacks=noting(told, "after_model", "after_agent"))
    assert (await runtime.run(team, "go")).sub_results == {member.name: "drafted"}
    said = [member.name, "DONE", "all done"]
    assert told == [*(("after_model", text) for text in said), ("after_agent", "all done")]


async def test_a_team_with_tools_has_all_six_callbacks(runtime, make_agent):
    told, member = [], make_agent(say("handled"))
    team = make_agent(
        call("look", query="x"),
        lambda request: call(next(name for name in request.tools if "transfer" in name)),
        tools=look,
        agents=member,
        callbacks=noting(told, *vars(Callbacks())),
    )
    assert (await runtime.run(team, "go")).text == "handled"
    model, tool = ["before_model", "after_model"], ["before_tool", "after_tool"]
    assert [each for each, _ in told] == ["before_agent", *model, *tool, *model, "after_agent"]
    assert told[-1] == ("after_agent", "handled")


async def test_max_turns_of_a_team_without_a_loop_limits_its_members(
    runtime, make_agent, make_team, sent
):
    endless = make_agent(call("look", query="x"), tools=look)
    brief = make_agent(call("look", query="x"), tools=look, max_turns=1)
    team = make_team("parallel", endless, brief, synthesize=False, max_turns=2)
    await runtime.run(team, "go", check=False)
    assert (len(sent(endless)), len(sent(brief))) == (2, 1)


async def test_the_model_of_a_discussion_writes_its_typed_answer(runtime, make_agent, sent):
    members = make_agent(say("tea is best")), make_agent(say("coffee is best"))
    debate = make_agent(
        say(Verdict("tea")),
        agents=members,
        strategy="round_robin",
        max_turns=2,
        instructions="Be fair.",
        output_type=Verdict,
    )
    assert (await runtime.run(debate, "go")).output == Verdict("tea")
    (request,) = sent(debate)
    assert all(text in request.text for text in ("Be fair.", "tea is best", "coffee is best"))


async def test_an_agent_without_contents_sees_only_the_prompt(runtime, make_agent, make_team, sent):
    blind, last = make_agent(say("two"), include_contents="none"), make_agent(say("three"))
    team = make_team("sequential", make_agent(say("one")), make_team("sequential", blind, last))
    history = [Message("user", "earlier"), Message("assistant", "noted")]
    await runtime.run(team, "the ${task}", history=history)
    await runtime.run(blind, "the ${task}", history=history)
    assert [each.messages for each in sent(blind)] == [[("user", "the ${task}")]] * 2
    assert all(text in sent(last)[0].text for text in ("earlier", "one", "two"))


async def test_the_prompt_of_an_agent_used_as_a_tool_is_its_request(
    runtime, make_agent, make_team, sent
):
    blind = make_agent(say("a fresh view"), include_contents="none")
    chooser = make_agent(say(blind.name))
    desk = make_team("router", blind, router=chooser)
    caller = make_agent(call(desk.name, request="the part"), say("done"), tools=desk)
    await runtime.run(caller, "the whole")
    assert sent(blind)[0].messages == [("user", "the part")]


async def test_a_plan_is_run_between_its_agents_callbacks(runtime, make_agent):
    told, callbacks = [], ("before_agent", "after_agent")
    agent = make_agent(strategy="plan_execute", tools=look, callbacks=noting(told, *callbacks))
    await runtime.run(agent, "go", plan=Plan(Step("only", Op("look", {"query": "x"}))))
    assert told == [("before_agent", ""), ("after_agent", "found x")]
