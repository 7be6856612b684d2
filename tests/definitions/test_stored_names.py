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
    assert deployed.required_workers == [
        "agentkit_akh_answer_ea5cbfd1",
        "agentkit_akh_fallback_edecb860",
        "agentkit_akh_relay_6eb569d5",
        "agentkit_akh_stage_6641ecad",
        "agentkit_akh_stop_51216aa0",
        "agentkit_akh_stop_fe8e2f4c",
        "agentkit_akh_turn_0cb488f8",
        "agentkit_akh_value",
        "anything",
        "pay",
        "pinned_handoff_akh_handoff_3632a91b",
        "pinned_manual_process_selection",
        "pinned_member_akh_callbacks_454f9668",
        "pinned_member_akh_calls_05690c39",
        "pinned_member_akh_instructions_12b9e94a",
        "pinned_member_akh_prompt_9224a316",
        "pinned_member_akh_turn_cd7c3574",
        "pinned_member_transfer_to_pinned_plain",
        "pinned_plain_transfer_to_pinned_member",
        "pinned_plan_akh_plan_9c0eb538",
        "pinned_router_akh_route_b2df6fad",
        "pinned_swarm_akh_swarm_6a800ebc",
    ]
