"""Puts the gate into the turns of a model, in place of the server's own approval."""

import re

from agentkit_client._server_loop.compiler.approvals.gate import Gate
from agentkit_client._server_loop.compiler.carry.amendment import CONTEXT
from agentkit_client._server_loop.compiler.workflow import (
    Json,
    each_task,
    expect,
    inline,
    need,
    ref,
    replace,
    script,
    step,
    switch,
)

_NAMED_BY_SERVER = re.compile(r'"([^"]+)":true')


def replace_stock_gate(workflow: Json, stock: Json, reply: str, *after: Json) -> Json:
    """`after` are the steps that run the calls. Returns the inputs that give them the verdicts."""
    tasks, gate = workflow["tasks"], Gate(workflow, workflow["name"])
    stock_check = need(tasks, f"{workflow['name']}_check_approval")
    named = _NAMED_BY_SERVER.findall(stock_check["inputParameters"]["expression"])
    expect(gate.schemas.keys() >= set(named), "the definition to name what needs approval")
    replace(tasks, stock_check)
    if not gate.schemas:  # the server has its gate wherever it discovers tools
        replace(tasks, stock, *after)
        return {}
    replace(tasks, stock, *_steps(workflow, gate, reply), *after)
    settle = gate.reference("settle")
    return {
        "verdicts": ref(settle, "verdicts"),
        "settled_in": f"${{{settle}.iteration}}",
        "iteration": f"${{{reply}.iteration}}",
    }


def _steps(workflow: Json, gate: Gate, reply: str) -> list[Json]:
    references = (task["taskReferenceName"] for task in each_task(workflow["tasks"]))
    guard = next((each for each in references if "_akh_calls_" in each), None)
    picking = inline(
        gate.reference("calls"),
        script("approvals/wire.js", "approvals/turn_calls.js"),
        tool_calls=ref(reply, "toolCalls"),
        gated=list(gate.schemas),
        rulings=f"${{{guard}.output._rulings}}" if guard else [],
        execution_id="${workflow.workflowId}",
        iteration=f"${{{reply}.iteration}}",
    )
    within = [*gate.steps([CONTEXT, ref(reply, "memo.carry.state")]), _rejection(gate, reply)]
    is_needed = ref(gate.reference("calls"), "next")
    return [picking, switch(gate.reference("gate"), is_needed, {"gate": within})]


def _rejection(gate: Gate, reply: str) -> Json:
    """Ends the agent. What it has spent and set so far goes on to its team."""
    reason = ref(gate.reference("settle"), "reason")
    output = {
        "finishReason": "TOOL_CALLS",
        "rejectionReason": reason,
        "carry": ref(reply, "memo.carry"),
    }
    inputs = {
        "terminationStatus": "COMPLETED",
        "terminationReason": reason,
        "workflowOutput": output,
    }
    cases = {"end": [step("TERMINATE", gate.reference("reject"), inputs)]}
    return switch(gate.reference("outcome"), ref(gate.reference("settle"), "next"), cases)
