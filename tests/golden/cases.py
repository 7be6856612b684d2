"""The definitions and the runs that the golden files are made from."""

import dataclasses

import msgspec

import agentkit_client as ak
from agentkit_client.testing import call, say

_OFF = {each.name: False for each in dataclasses.fields(ak.ServerProfile)}
STOCK_LOOP = ak.ServerProfile(**_OFF | {"holds_dead_claims": True})
# With this flag off too, every agent would differ from its usual form.
FAULTLESS = ak.ServerProfile(**_OFF | {"parses_text_arguments": True})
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
    return ak.Agent(**{"name": name, "model": "openai/m", **fields})


def team(strategy, **fields):
    return agent("t", **{"strategy": strategy, "agents": [agent("a"), agent("b")], **fields})


def callbacks(*positions):
    return ak.Callbacks(**dict.fromkeys(positions, anything))


DEFINITIONS = {
    "bare": agent("a", instructions="Costs ${PRICE}.", output_type=Trip, timeout=5),
    "tools": agent("a", tools=golden_look, termination=STOP, budget=ak.Budget(tokens=100)),
    "approval": agent("a", tools=ak.tool(golden_look, approval_required=True)),
    "guardrails": agent("a", guardrails=[ak.RegexGuardrail("x", position="input"), NO_ADDRESSES]),
    "required_tools": agent("a", tools=[golden_look, agent("b")], required_tools="b"),
    "thinking": agent("a", model="anthropic/m", thinking_budget_tokens=2000),
    "pipeline": agent("a", gate=anything) >> agent("b", include_contents="none"),
    "parallel": team("parallel", instructions="Merge.", max_turns=3),
    "handoff": team(
        "handoff", instructions=anything, base_url="http://127.0.0.1/v1", model_timeout=30
    ),
    "handoff_until": team("handoff", termination=STOP, output_type=Trip),
    "handoff_with_tools": team(
        "handoff", tools=golden_look, callbacks=callbacks(*vars(ak.Callbacks()))
    ),
    "router": team("router", router=agent("r")),
    "swarm": team("swarm", handoffs=ak.OnTextMention("x", "b"), stop_when=anything),
    "round_robin": team("round_robin", max_turns=2, callbacks=callbacks("after_agent")),
    "manual": team("manual", guardrails=ak.RegexGuardrail("x", position="input", on_fail="human")),
    "plan": agent("t", strategy="plan_execute", tools=golden_look, planner=agent("p")),
}
# Those whose stock workflows differ in what an amendment looks for.
AMENDED = ("bare", "approval", "guardrails", "pipeline", "parallel", "handoff")
AMENDED += ("handoff_with_tools", "round_robin", "plan")
RUNS = ("tools", "tools_in_stock_loop", "swarm", "parallel")


def runs(model):
    """For each of `RUNS`, its agent and profile, given a `ScriptedModel`."""

    def playing(name, *steps, **fields):
        return agent(f"golden_{name}", model=model.add(steps), **fields)

    def with_tools(name):
        steps = call("golden_look", query="x"), say("ask ada@example.com")
        return playing(name, *steps, tools=golden_look, guardrails=NO_ADDRESSES)

    first = playing("first", call("golden_first_transfer_to_golden_last", message="yours"))
    swarm = [first, playing("last", say("handled"))]
    panel = [playing("typed", say(Trip("Oslo"))), playing("cut", say("half of", cut_short=True))]
    return {
        "tools": (with_tools("ours"), None),
        "tools_in_stock_loop": (with_tools("stock"), STOCK_LOOP),
        "swarm": (agent("golden_swarm", strategy="swarm", agents=swarm), None),
        "parallel": (playing("panel", say("merged"), strategy="parallel", agents=panel), None),
    }
