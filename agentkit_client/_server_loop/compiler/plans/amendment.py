"""Amends the workflow of a plan, which the server compiles only during the run."""

from agentkit_client._definition import names
from agentkit_client._definition.escaping import literal
from agentkit_client._server_loop.compiler.approvals.gate import Gate
from agentkit_client._server_loop.compiler.carry.amendment import CARRIED
from agentkit_client._server_loop.compiler.plans.values import APPROVAL_TOOL
from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.workflow import (
    OURS,
    Json,
    agent_of,
    inline,
    need,
    redirect,
    ref,
    replace,
    script,
)

_PLACEHOLDER = names.added("agentkit", "step")


def amend_plans(workflow: Json, place: Place) -> None:
    """For a plan-execute agent."""
    if place.is_root:
        _keep_start_data_out_of_plan(workflow)
    tools = agent_of(workflow).get("tools") or ()
    if any(tool["name"] == APPROVAL_TOOL or tool.get("toolType") == "agent_tool" for tool in tools):
        _prepare(workflow, need(workflow["tasks"], f"{workflow['name']}_plan_exec"), place)


def _keep_start_data_out_of_plan(workflow: Json) -> None:
    given, reference = "${workflow.input.static_plan}", f"{workflow['name']}_given_plan"
    redirect(workflow, given, ref(reference))
    workflow["tasks"].insert(0, inline(reference, script("plans/given_plan.js"), plan=given))


def _prepare(workflow: Json, running: Json, place: Place) -> None:
    """What `literal` wraps is evaluated later, in the plan's own workflow."""
    gate, reference = Gate(workflow, _PLACEHOLDER), f"{workflow['name']}_plan_prepared"
    passed_down = place.passed_down() | {"carry": CARRIED}
    in_plan = Place(is_root=False)
    calls = inline(
        gate.reference("calls"),
        script("approvals/plan_calls.js"),
        execution_id="${workflow.workflowId}",
    )
    preparing = inline(
        reference,
        script("plans/prepare.js"),
        plan=running["subWorkflowParam"]["workflowDefinition"],
        for_callees=literal({key: in_plan.given(key) for key in passed_down}),
        approval_tool=APPROVAL_TOOL,
        gate=literal([calls, *gate.steps(["${workflow.input.context}"], is_plan=True)]),
        verdicts=f"{gate.reference('settle')}.output.result.verdicts",
        placeholder=_PLACEHOLDER,
    )
    running["subWorkflowParam"]["workflowDefinition"] = ref(reference)
    running["inputParameters"][OURS] = passed_down
    replace(workflow["tasks"], running, preparing, running)
