"""Deployed definitions and unfinished runs hold these names. A change would strand them."""

import agentkit_client as ak
from agentkit_client._server_loop.compiler.compiler import compile_agent

MODEL = "openai/gpt-4o"


def anything(text: str) -> str:
    return text


def agent(name, **fields):
    return ak.Agent(name=f"pinned_{name}", model=MODEL, **fields)


def workers_of(definition):
    blueprint = compile_agent(definition, ak.ServerProfile())
    return sorted({*blueprint.workers, *blueprint.retired_workers})


def test_the_names_of_our_workers_never_change():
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
    assert workers_of(agent("all", strategy="sequential", agents=teams)) == [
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
        "pinned_plan_akh_approvals_9350872d",
        "pinned_plan_akh_plan_9c0eb538",
        "pinned_router_akh_route_b2df6fad",
        "pinned_swarm_akh_swarm_6a800ebc",
    ]


def look_up(order_id: str, limit: int = 5) -> str:
    """Find an order.

    Args:
        order_id: As printed on the receipt.
    """
    return order_id


def test_every_kind_of_rule_keeps_its_spelling_in_a_name():
    ends = (
        ak.MaxMessageTermination(3) | ak.TextMentionTermination("bye", case_sensitive=True)
    ) & ak.TokenUsageTermination(9, max_prompt_tokens=5, max_completion_tokens=4)
    checks = [
        ak.RegexGuardrail(["a", "b"], name="ab", on_fail="fix", message="no", replacement="-"),
        ak.RegexGuardrail("c", mode="allow", on_fail="retry", max_retries=1),
        ak.guardrail(anything, on_fail="human"),
    ]
    every_step = dict.fromkeys(vars(ak.Callbacks()), anything)
    first = agent("first", tools=look_up, termination=ends, guardrails=checks, max_turns=7)
    second = agent("second", callbacks=ak.Callbacks(**every_step))
    rules = [
        ak.OnTextMention("help", "pinned_second"),
        ak.OnToolResult("look_up", "pinned_second", contains="late"),
        ak.OnCondition("pinned_first", anything),
    ]
    reviewed = [ak.guardrail(anything, position=at, on_fail="human") for at in ("input", "output")]
    chosen = agent("chosen", strategy="manual", agents=second, termination=ends)
    teams = [
        agent("swarm", strategy="swarm", agents=[first, second], handoffs=rules, termination=ends),
        agent("router", strategy="router", agents=first, router=second, guardrails=reviewed),
        agent("plan", strategy="plan_execute", tools=look_up, planner=second),
        agent("caller", tools=[chosen, ak.mcp_tools("http://mcp.test", guardrails=anything)]),
    ]
    assert workers_of(agent("all", strategy="sequential", agents=teams)) == [
        "agentkit_akh_answer_ea5cbfd1",
        "agentkit_akh_relay_6eb569d5",
        "agentkit_akh_stage_6641ecad",
        "agentkit_akh_stage_a679eba6",
        "agentkit_akh_stop_51216aa0",
        "agentkit_akh_turn_0cb488f8",
        "agentkit_akh_value",
        "look_up",
        "pinned_caller_akh_calls_6ad60246",
        "pinned_chosen_akh_stop_d419ef4b",
        "pinned_chosen_process_selection",
        "pinned_first_akh_answer_64220fed",
        "pinned_first_akh_stop_7cc708bb",
        "pinned_first_akh_turn_3999dce3",
        "pinned_first_transfer_to_pinned_second",
        "pinned_plan_akh_plan_871656cd",
        "pinned_router_akh_prompt_453ceae9",
        "pinned_router_akh_relay_4cdfa8bc",
        "pinned_router_akh_route_4061c7f0",
        "pinned_second_akh_callbacks_cd47a561",
        "pinned_second_transfer_to_pinned_first",
        "pinned_swarm_akh_swarm_6c40009b",
    ]
