"""The pages whose code needs the real server."""

import pytest

from agentkit_client.testing import call

pytestmark = pytest.mark.live_only

NO_VENDORS = {
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OPENAI_API_KEY": "scripted",
}


async def test_agents(play, runtime):
    trip = '{"city": "Oslo", "nights": 2}'
    page = await play("agents.md", {"monad?": ["A burrito"], "functor?": ["A box"], "Go": [trip]})
    assert page.printed[:3] == ["A burrito", "before_agent  []", "after_model A box []"]
    assert page.printed[3].startswith("['watched_akh_")
    assert (await runtime.run(page.names.travel_agent, "Go")).output == page.names.Trip("Oslo", 2)


async def test_teams(play, runtime):
    page = await play("teams.md", {"short article": ["Article"], "weak points": ["Flaws"]})
    assert page.printed == ["Hello Article", "[writer]: Article"]
    assert (await runtime.run(page.names.by_function, "A review, please")).text == "Flaws"
    for only_defined in ("desk", "by_agent", "swarm", "workshop"):
        await runtime.plan(getattr(page.names, only_defined))


async def test_plans(play):
    page = await play("plans.md")
    assert [each.result for each in page.names.result.tool_calls] == [[3, 4], [5], 12]
    assert page.sent == []


async def test_guardrails(play, runtime):
    replies = {"Whom do I ask?": ["Ask ada@example.com"], "must be polite": ["no verdict"]}
    page = await play("guardrails.md", replies)
    assert page.sent == []
    result = await runtime.run(page.names.helpdesk, "Whom do I ask?", on_pause=page.names.on_pause)
    assert result.text == "We will get back to you."


async def test_frameworks(play_apart, server, monkeypatch):
    for name, value in (NO_VENDORS | {"OPENAI_BASE_URL": server.model.url}).items():
        monkeypatch.setenv(name, value)
    replies = {
        "order 42": [call("refund", order_id="42"), "Refunded"],
        "Oslo?": [call("weather", city="Oslo"), "Clear"],
        "Teh end": ["The end"],
    }
    page = await play_apart("frameworks.md", replies)  # the libraries keep clients for good
    assert page.printed == ["Refunded", "Clear", "Clear", "On bees", "The end"]
    assert "sky" in page.sent[-1].tool_results[0]  # the raw config prints nothing
