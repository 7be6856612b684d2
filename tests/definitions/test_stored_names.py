"""Deployed definitions and unfinished runs hold these names. A change would strand them."""

import pytest

import agentkit_client as ak

pytestmark = pytest.mark.live_only

MODEL = "openai/gpt-4o"


def anything(text: str) -> str:
    return text


def agent(name, **fields):
    return ak.Agent(name=f"pinned_{name}", model=MODEL, **fields)


async def test_the_names_of_our_workers_never_change(runtime):
    stop = ak.StopMessageTermination("END")
    member = agent(
        "member",
        instructions=anything,
        tools=ak.tool(anything, guardrails=ak.RegexGuardrail("x")),
        callbacks=ak.Callbacks(after_agent=anything),
        guardrails=[
            ak.guardrail(anything, position="input"),
            ak.LLMGuardrail(MODEL, "Be kind", on_fail="retry"),
        ],
    )
    plain, pay = agent("plain"), ak.tool(anything, name="pay", approval_required=True)
    teams = [
        agent("swarm", strategy="swarm", agents=[member, plain]),
        agent("router", strategy="router", agents=plain, router=anything),
        agent("handoff", agents=plain, termination=stop),
        agent("manual", strategy="manual", agents=plain),
        agent("plan", strategy="plan_execute", tools=pay, planner=plain, fallback=agent("other")),
    ]
    (deployed,) = await runtime.deploy(agent("all", strategy="sequential", agents=teams))
    print({1: deployed.required_workers})
    assert deployed.required_workers == []
