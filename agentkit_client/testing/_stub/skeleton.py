"""What the stub compiles a definition to: as much of the real workflow as amendments look for.

The stub never reads it back. It plays the definition, in the way that an amended workflow runs.
"""

from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.state import Json

_SCRIPT_BYTES = 5_000  # about as much as each of the real server's steps for tool calls


def workflow(config: Json, *, padded: bool) -> Json:
    if definitions.is_worker_step(config):
        tasks = [_task("SIMPLE", "_fw_task") | {"name": config["tools"][0]["name"]}]
    else:
        members = [
            _task("SUB_WORKFLOW", f"{config['name']}_member_{each['name']}")
            | {"subWorkflowParam": {"workflowDefinition": workflow(each, padded=padded)}}
            for each in config.get("agents", ())
        ]
        tasks = _turns(config, padded=padded) if definitions.takes_turns(config) else []
        tasks += [_task("SIMPLE", each) | {"name": each} for each in definitions.rules(config)]
        tasks += members
        if config.get("strategy") == "plan_execute":
            made_later = {"subWorkflowParam": {"workflowDefinition": "${plan}"}}
            tasks.append(_task("SUB_WORKFLOW", f"{config['name']}_plan_exec") | made_later)
    return {
        "name": config["name"],
        "version": 1,
        "tasks": tasks,
        "outputParameters": {},
        "metadata": {"classifier": "agent", "agentDef": config},
    }


def _turns(config: Json, *, padded: bool) -> list[Json]:
    name, (provider, _, model) = config["name"], config.get("model", "").partition("/")
    call = _task(
        "LLM_CHAT_COMPLETE",
        f"{name}_llm",
        llmProvider=provider,
        model=model,
        messages=[{"role": "user", "message": "${workflow.input.prompt}"}],
        tools=config.get("tools"),
    )
    if not (config.get("tools") or config.get("guardrails")):
        return [call]
    steps = [call]
    if config.get("tools"):
        signals = "${workflow.variables._signal_injection}"
        steps.insert(0, _task("INLINE", f"{name}_ctx_inject", signals=signals))
        cases = {"tool_call": _tool_calls(config, padding=" " * _SCRIPT_BYTES * padded)}
        steps.append(_task("SWITCH", f"{name}_tool_router") | {"decisionCases": cases})
    loop = _task("DO_WHILE", f"{name}_loop", stop="${workflow.variables._stop_requested}")
    return [loop | {"loopCondition": f"$.{name}_loop['iteration'] < 100", "loopOver": steps}]


def _tool_calls(config: Json, padding: str) -> list[Json]:
    def calling(prefix: str) -> list[Json]:
        return [
            _task("INLINE", f"{prefix}_enrich_tools", expression="dynamicTasks", agentState={}),
            _task("FORK_JOIN_DYNAMIC", f"{prefix}_fork"),
            _task("JOIN", f"{prefix}_fork_join"),
            _task("INLINE", f"{prefix}_merge_state", expression=padding),
            _task("SET_VARIABLE", f"{prefix}_set_state"),
        ]

    name = config["name"]
    if not any(tool.get("approvalRequired") for tool in config["tools"]):
        return calling(name)
    asking = [_task("HUMAN", f"{name}_approval_human"), *calling(f"{name}_approved")]
    cases = {"decisionCases": {"needs_approval": asking}, "defaultCase": calling(f"{name}_direct")}
    return [
        _task("INLINE", f"{name}_check_approval", expression=padding * 3),
        _task("SWITCH", f"{name}_approval_gate") | cases,
    ]


def _task(kind: str, reference: str, **inputs: object) -> Json:
    return {"name": kind, "type": kind, "taskReferenceName": reference, "inputParameters": inputs}
