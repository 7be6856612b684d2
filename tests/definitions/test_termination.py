import pytest

from agentkit_client import (
    MaxMessageTermination,
    RegexGuardrail,
    StopMessageTermination,
    TextMentionTermination,
    TokenUsageTermination,
)
from agentkit_client.testing import call, say
from tests.support.tools import recorder


@pytest.mark.both_loops
@pytest.mark.parametrize(
    ("condition", "turns"),
    [
        (TextMentionTermination("done"), 1),
        (StopMessageTermination("DONE"), 2),
        (TokenUsageTermination(30), 2),
        (TokenUsageTermination(max_completion_tokens=11), 3),
        (StopMessageTermination("Done") & MaxMessageTermination(3), 3),
        (StopMessageTermination("never") | MaxMessageTermination(2), 2),
    ],
    ids=["mention", "stop", "total", "completion", "and", "or"],
)
async def test_a_discussion_ends_when_its_condition_is_met(
    runtime, make_agent, make_team, sent, condition, turns
):
    member = make_agent(say("Done?"), say("It is DONE."), say("More"), say("More"))
    team = make_team("round_robin", member, termination=condition, max_turns=4)
    assert (await runtime.run(team, "Say DONE, never stop")).ok
    assert len(sent(member)) == turns


@pytest.mark.both_loops
@pytest.mark.parametrize("condition", [MaxMessageTermination(2), StopMessageTermination("END")])
async def test_a_handoff_team_stops_delegating_and_answers(
    runtime, make_agent, call_order, sent, condition
):
    def coordinate(request):
        return say(member.name if "You are a coordinator" in request.instructions else "Summary")

    member = make_agent(say("Begun"), say("The END"), description="Knows ${HOME}")
    team = make_agent(coordinate, agents=[member], termination=condition, max_turns=4)
    result = await runtime.run(team, "go")
    assert call_order(team, member) == [team, member, team, member, team]
    assert (result.text, result.sub_results) == ("Summary", {member.name: "The END"})
    assert "Knows ${HOME}" in sent(team)[0].instructions


@pytest.mark.both_loops
@pytest.mark.parametrize("condition", [MaxMessageTermination(2), TokenUsageTermination(30)])
async def test_an_agent_stops_calling_tools(runtime, make_agent, condition):
    refund, calls = recorder()
    agent = make_agent(
        call("refund", order_id="1"), tools=refund, termination=condition, max_turns=4
    )
    result = await runtime.run(agent, "go")
    assert calls == ["1", "1"]
    assert (result.ok, result.text, result.finish_reason) == (False, "", "TOOL_CALLS")


@pytest.mark.both_loops
async def test_a_refused_answer_is_not_made_final(runtime, make_agent):
    agent = make_agent(
        say("DONE, darn it"),
        say("DONE"),
        tools=recorder()[0],
        termination=StopMessageTermination("DONE"),
        guardrails=RegexGuardrail("darn", on_fail="retry"),
    )
    assert (await runtime.run(agent, "go")).text == "DONE"
