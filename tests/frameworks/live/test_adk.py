import threading

import pytest
from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import (
    AgentTool,
    FunctionTool,
    LongRunningFunctionTool,
    ToolContext,
    google_search,
)
from google.genai import types

from agentkit_client import AgentRuntime, DefinitionError
from agentkit_client._bridges.bridge import as_native
from agentkit_client.testing import call, say
from tests.frameworks.steps import REFUND, Verdict, asks, transfer

pytestmark = [
    pytest.mark.live_only,
    # ADK's notices about its own features.
    pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL\]:UserWarning"),
    pytest.mark.filterwarnings(r"ignore:\w+Agent is deprecated:DeprecationWarning"),
]


@pytest.fixture
def refund(refunds):
    async def refund(order_id: str) -> dict:
        """Refund an order."""
        refunds.append(order_id)
        return {"refunded": order_id}

    return refund


@pytest.fixture
def make(server, name):
    def agent(*steps, role="root", **fields):
        return LlmAgent(name=f"{name}_{role}", model=server.model.add(steps), **fields)

    return agent


async def test_an_agent_runs_with_its_tools_and_settings(server, runtime, make):
    def tally(verdict: Verdict, tool_context: ToolContext) -> list:
        """Add a score."""
        tool_context.state["total"] += verdict.score
        return [tool_context.state["total"], threading.get_ident()]

    agent = make(
        call("tally", verdict={"score": 2}),
        call("tally", verdict={"score": 4}),
        say({"score": 7}),
        instruction='Reply as {"score": 1}, for ${SERVER_ONLY}',
        tools=[tally],
        output_schema=Verdict,
        generate_content_config=types.GenerateContentConfig(temperature=0.25),
    )
    result = await runtime.run(agent, "go", context={"total": 1})

    assert result.output == Verdict(score=7)
    totals, threads = zip(*(each.result for each in result.tool_calls), strict=True)
    assert totals == (3, 7)
    assert threading.get_ident() not in threads
    request = server.model.requests_to(agent.model)[0]
    assert agent.instruction in request.instructions
    assert list(request.tools["tally"]["parameters"]["properties"]) == ["verdict"]
    assert request.body["temperature"] == 0.25


async def test_a_confirmation_is_an_approval(runtime, make, refund, refunds):
    agent = make(*REFUND, tools=[FunctionTool(refund, require_confirmation=True)])
    handle = await runtime.start(agent, "go")
    pause = await handle.wait_until_waiting()
    assert ([each.name for each in pause.tool_calls], refunds) == (["refund"], [])

    await handle.approve()
    result = await handle.wait_for_result()
    assert (result.tool_calls[0].result, refunds) == ({"refunded": "42"}, ["42"])


async def test_a_function_says_which_calls_need_confirmation(make, refund):
    def is_large(order_id: str) -> bool:
        return order_id == "42"

    [tool] = as_native(make(tools=[FunctionTool(refund, require_confirmation=is_large)])).tools
    assert [await asks(tool, order_id=each) for each in ("42", "7")] == [True, False]


async def test_a_confirmation_asked_for_in_a_tool_is_its_error(runtime, make):
    def refund(order_id: str, tool_context: ToolContext) -> str:
        tool_context.request_confirmation(hint="Sure?")
        return "pending"

    result = await runtime.run(make(*REFUND, tools=[refund]), "go")
    assert "asked for requested_tool_confirmations" in result.tool_calls[0].error


async def test_sub_agents_take_the_conversation_over(server, runtime, name, make, refund, refunds):
    billing = make(*REFUND, role="billing", tools=[refund], disallow_transfer_to_peers=True)
    sales = make(say("Buy"), role="sales", tools=[FunctionTool(refund)])
    root = make(transfer("billing"), sub_agents=[billing, sales])

    assert ((await runtime.run(root, "go")).text, refunds) == ("Refunded", ["42"])
    offered = server.model.requests_to(billing.model)[0].tools
    assert sorted(offered) == [f"{name}_billing_transfer_to_{name}_root_lead", "refund"]


async def test_a_served_pipeline_with_a_parallel_step(server, runtime, name, make, refund, refunds):
    clerk = make(*REFUND, role="clerk", tools=[refund])
    ask = call(clerk.name, request="Refund 42")
    panel = [make(say("For"), role="pro"), make(ask, say("Against"), tools=[AgentTool(clerk)])]
    judge = make(say({"score": 5}), role="judge", output_schema=Verdict)
    steps = [ParallelAgent(name=f"{name}_panel", sub_agents=panel), judge]
    pipeline = SequentialAgent(name=name, sub_agents=steps)

    async with AgentRuntime(server.url, agents=[pipeline]) as host:
        assert (await host.run(name, "go")).output == Verdict(score=5)
    heard = server.model.requests_to(judge.model)[0].text
    assert ("For" in heard, "Against" in heard, refunds) == (True, True, ["42"])


async def test_a_transfer_to_a_pipeline(runtime, name, make):
    steps = [make(say("Draft"), role="writer"), make(say("Final"), role="editor")]
    root = make(
        transfer("press"), sub_agents=[SequentialAgent(name=f"{name}_press", sub_agents=steps)]
    )
    assert (await runtime.run(root, "go")).text == "Final"


async def test_model_names(runtime):
    for model, sent in [
        ("gemini-2.5-flash", "google_gemini/gemini-2.5-flash"),
        (LiteLlm("openai/gpt-4o"), "openai/gpt-4o"),
    ]:
        heir = LlmAgent(name="heir")
        LlmAgent(name="parent", model=model, sub_agents=[heir])
        assert (await runtime.plan(heir)).workflow_def["model"]["name"] == sent


async def test_what_cannot_be_carried_over_is_refused(runtime, make, refund):
    class Custom(BaseAgent):
        pass

    safety = types.GenerateContentConfig(safety_settings=[types.SafetySetting()])
    for agent, cause in [
        (make(before_tool_callback=lambda **kwargs: None), "before_tool_callback"),
        (make(before_model_callback=lambda **kwargs: None), "before_model_callback"),
        (make(generate_content_config=safety), "safety_settings"),
        (make(tools=[LongRunningFunctionTool(refund)]), "LongRunningFunctionTool"),
        (make(tools=[google_search]), "GoogleSearchTool"),
        (make(instruction="Review { draft? }"), r"\{ draft\? \} in its instruction"),
        (make(output_key="draft"), "output_key"),
        (make(sub_agents=[Custom(name="custom")]), "the class Custom"),
        (LoopAgent(name="loop", sub_agents=[make()]), "the class LoopAgent"),
        (LlmAgent(name="a", model=LiteLlm("openai/m", api_key="k")), "the model object LiteLlm"),
    ]:
        with pytest.raises(DefinitionError, match=f"{cause} cannot be carried over"):
            await runtime.start(agent, "go")
