"""`gate`, `stop_when`, `required_tools` and `thinking_budget_tokens`."""

import uuid

from agentkit_client import Agent, ToolContext, tool
from agentkit_client.testing import call, say


def look(query: str) -> str:
    if not query:
        raise ValueError("no query")
    return f"found {query}"


async def test_a_gate_skips_the_later_steps(runtime, make_agent, sent):
    def remember(context: ToolContext) -> str:
        context.state["seen"] = "by the second"
        return "noted"

    async def has_news(answer):
        return "nothing" not in answer

    first = make_agent(say("news"), gate=has_news)
    second = make_agent(call("remember"), say("more news"), tools=remember)
    third = make_agent(say({"news": "nothing"}), tools=look, gate=has_news)
    last = make_agent(say("published"))
    result = await runtime.run(first >> second >> third >> last, "go")
    assert (result.ok, result.text) == (True, '{"news":"nothing"}')
    assert list(result.sub_results) == [first.name, second.name, third.name]
    assert "by the second" in sent(third)[0].text
    assert not sent(last)


async def test_a_gate_that_forgets_to_return_fails_the_run(runtime, make_agent):
    pipeline = make_agent(say("news"), gate=lambda answer: None) >> make_agent(say("published"))
    assert "must return a bool, not None" in (await runtime.run(pipeline, "go", check=False)).reason


async def test_stop_when_sees_the_results_of_a_turn(runtime, make_agent):
    agent = make_agent(
        *(call("look", query=each) for each in "abc"),
        tools=look,
        stop_when=lambda turn: any(each.result == "found b" for each in turn.tool_calls),
    )
    result = await runtime.run(agent, "go", check=False)
    assert [each.result for each in result.tool_calls] == ["found a", "found b"]


async def test_stop_when_ends_a_discussion(runtime, make_agent, make_team, call_order):
    async def is_settled(turn):
        return turn.text == "agreed"

    writer, critic = make_agent(say("draft")), make_agent(say("no"), say("agreed"))
    await runtime.run(make_team("round_robin", writer, critic, stop_when=is_settled), "go")
    assert call_order(writer, critic) == [writer, critic, writer, critic]


async def test_an_answer_waits_for_a_required_tool_to_succeed(runtime, make_agent, sent):
    agent = make_agent(
        call("look", query=""),
        say("a guess"),
        call("look", query="x"),
        say("a fact"),
        tools=look,
        required_tools="look",
    )
    assert (await runtime.run(agent, "go")).text == "a fact"
    reminder = "Call the tool look now. Answer after you have its result."
    assert (sent(agent)[2].prompt, sent(agent)[2].messages[-1]) == ("go", ("user", reminder))


async def test_a_reminder_names_every_missing_tool(runtime, make_agent, sent):
    tools = [look, tool(lambda: "seen", name="peek", description="Peek.")]
    agent = make_agent(say("a guess"), tools=tools, required_tools=["look", "peek"])
    await runtime.run(agent, "go", check=False)
    reminder = "Call the tools look and peek now. Answer after you have their results."
    assert sent(agent)[1].messages[-1] == ("user", reminder)


async def test_a_model_that_never_calls_a_required_tool_fails_the_run(runtime, make_agent, sent):
    agent = make_agent(say("a guess"), tools=look, required_tools=["look"])
    result = await runtime.run(agent, "go", check=False)
    assert (result.ok, result.text, len(sent(agent))) == (False, "", 4)
    assert "without a successful call of look" in result.reason


async def test_anthropic_is_sent_the_thinking_budget(runtime, server, make_agent, sent):
    member = make_agent(say("drafted"))
    team = Agent(
        name=f"team_{uuid.uuid4().hex[:8]}",
        model=server.model.add([say("DONE"), say("42")], provider="anthropic"),
        agents=member,
        thinking_budget_tokens=5000,
        reasoning_effort="low",
    )
    await runtime.run(team, "go")
    await runtime.run(team.replace(name=f"lone_{team.name}", agents=()), "go")
    bodies = [each.body for each in sent(team)]
    thinking = {"type": "enabled", "budget_tokens": 5000}
    settings = [(b["thinking"], b["output_config"], b["max_tokens"]) for b in bodies]
    assert settings == [(thinking, {"effort": "low"}, 5000 + 16384)] * 3
