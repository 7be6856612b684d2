"""The definitions and the runs that the golden files are made from."""

import dataclasses

import msgspec

import agentkit_client as ak

FAULTLESS = ak.ServerProfile(**{each.name: False for each in dataclasses.fields(ak.ServerProfile)})
STOP = ak.StopMessageTermination("END")
NO_ADDRESSES = ak.RegexGuardrail(r"\S+@\S+", on_fail="fix", replacement="us")


class Trip(msgspec.Struct):
    city: str


def golden_look(query: str) -> str:
    """Look something up."""
    return f"found {query}"


def anything(text):
    return text


def agent(name, **fields):
    return ak.Agent(**{"name": name, "model": "openai/m", "on_server": True, **fields})


def team(strategy, **fields):
    return agent("t", **{"strategy": strategy, "agents": [agent("a"), agent("b")], **fields})


def callbacks(*positions):
    return ak.Callbacks(**dict.fromkeys(positions, anything))


DEFINITIONS = {
    "bare": agent("a", instructions="Costs ${PRICE}.", output_type=Trip, timeout=5),
    "tools": agent("a", tools=golden_look, termination=STOP),
    "approval": agent("a", tools=ak.tool(golden_look, approval_required=True)),
    "guardrails": agent("a", guardrails=[ak.RegexGuardrail("x", position="input"), NO_ADDRESSES]),
    "required_tools": agent("a", tools=[golden_look, agent("b")], required_tools="b"),
    "thinking": agent("a", model="anthropic/m", thinking_budget_tokens=2000),
    "pipeline": agent("a", gate=anything) >> agent("b"),
    "parallel": team("parallel", instructions="Merge.", max_turns=3),
    "handoff": team("handoff", callbacks=callbacks("after_model")),
    "handoff_until": team("handoff", termination=STOP, output_type=Trip),
    "handoff_with_tools": team("handoff", tools=golden_look),
    "router": team("router", router=agent("r")),
    "swarm": team("swarm", handoffs=ak.OnTextMention("x", "b"), stop_when=anything),
    "round_robin": team("round_robin", max_turns=2),
    "manual": team("manual", guardrails=ak.RegexGuardrail("x", position="input", on_fail="human")),
    "plan": agent("t", strategy="plan_execute", tools=golden_look, planner=agent("p")),
}
# The records of runs that release 0.2.0 made on a real server, in its own loop or in the server's.
RUNS = ("tools", "tools_in_stock_loop", "swarm", "parallel")
