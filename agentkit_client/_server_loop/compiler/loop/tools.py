"""The part of a turn that runs its tool calls."""

from agentkit_client._server_loop.compiler.approvals.in_loop import replace_stock_gate
from agentkit_client._server_loop.compiler.carry.amendment import CONTEXT
from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.workflow import (
    Json,
    agent_of,
    each_task,
    expect,
    find,
    inline,
    need,
    ref,
    replace,
    script,
)

# As the server's own deploy sets them. Our workers end a task for good, so it is never retried.
TASK_DEFINITION = {
    "retryCount": 2,
    "retryDelaySeconds": 2,
    "retryLogic": "LINEAR_BACKOFF",
    "responseTimeoutSeconds": 3600,
    "timeoutPolicy": "RETRY",
}
_STOCK_STEPS = ("enrich_tools", "fork", "fork_join", "merge_state", "set_state")


def dispatch_once(workflow: Json, reply: str, place: Place) -> str:
    """Returns a reference to the quoted names of the tasks that the last turn dispatched."""
    tasks, name = workflow["tasks"], workflow["name"]
    gate = find(tasks, f"{name}_approval_gate")
    enrich, fork, join, *keeping = _stock_steps(tasks, f"{name}_direct" if gate else name)
    dispatch = _dispatch(workflow, enrich, reply, place)
    fork["inputParameters"]["dynamicTasks"] = ref(dispatch["taskReferenceName"], "dynamicTasks")
    if gate:  # whose two branches each hold the server's steps
        verdicts = replace_stock_gate(workflow, gate, reply, dispatch, fork, join)
        dispatch["inputParameters"] |= verdicts
    else:
        for task in (fork, join, *keeping):
            replace(tasks, task)
        replace(tasks, enrich, dispatch, fork, join)
    _hide_refused_calls(workflow, reply)
    return ref(dispatch["taskReferenceName"], "references")


def credentials_by_tool(agent: Json) -> dict[str, list[str]]:
    """For a definition in wire form, where a tool's own list replaces its agent's."""
    asked = {
        tool["name"]: (tool.get("config") or {}).get("credentials") or agent.get("credentials")
        for tool in agent.get("tools") or ()
    }
    return {name: list(secrets) for name, secrets in asked.items() if secrets}


def _stock_steps(tasks: list[Json], prefix: str) -> list[Json]:
    return [need(tasks, f"{prefix}_{role}") for role in _STOCK_STEPS]


def _dispatch(workflow: Json, enrich: Json, reply: str, place: Place) -> Json:
    inputs = dict(enrich["inputParameters"])
    stock = inputs.pop("expression")
    expect("dynamicTasks" in stock and "agentState" in inputs, "the usual script for tool calls")
    del inputs["agentState"]
    expression = f"((stock) => {script('loop/dispatch.js')})(($) => {stock})"
    inputs |= {
        "context": CONTEXT,
        "carry": ref(reply, "memo.carry"),
        "passed_down": place.passed_down(),
        "reply_task": reply,
        "credentials": credentials_by_tool(agent_of(workflow)),
        "task_definition": TASK_DEFINITION,
    }
    return inline(f"{workflow['name']}_dispatch", expression, **inputs)


def _hide_refused_calls(workflow: Json, reply: str) -> None:
    """A call that will not run hands over to nobody."""
    for task in each_task(workflow["tasks"]):
        if task["taskReferenceName"].endswith("_check_transfer"):
            task["inputParameters"]["tool_calls"] = ref(reply, "toolCalls[?(!@.error)]")
