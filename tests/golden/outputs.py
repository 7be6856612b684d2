"""What today's code makes of each case, as text that reads well in a diff."""

from functools import partial
from pathlib import Path

import msgspec

from agentkit_client._server_loop.compiler.amendments import amended
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.record.execution import Execution
from agentkit_client._server_loop.record.events import recorded_events
from agentkit_client._server_loop.record.result import build_result
from tests.golden.cases import AMENDED, DEFINITIONS, FAULTLESS, RUNS

CAPTURED = Path(__file__).with_name("captured")
EXPECTED = Path(__file__).with_name("expected")
_BRANCHES = ("loopOver", "decisionCases", "defaultCase", "forkTasks", "subWorkflowParam")


def line(value):
    return msgspec.json.encode(value, order="sorted").decode()


def requests():
    for name, agent in DEFINITIONS.items():
        usual = list(_blueprint(compile_agent(agent)))
        faultless = list(_blueprint(compile_agent(agent, FAULTLESS)))
        yield from (f"# {name}", *usual)
        if faultless != usual:
            yield from (f"# {name}, for a server without faults", *faultless)


def _blueprint(blueprint):
    yield f"workers: {' '.join(sorted(blueprint.workers)) or None}"
    yield f"needs an amendment for: {blueprint.needs_amendment}"
    yield from _agent(msgspec.to_builtins(blueprint.request.agent_config), "")


def _agent(config, indent):
    yield indent + line({key: value for key, value in config.items() if key != "agents"})
    for member in config.get("agents", ()):
        yield from _agent(member, f"{indent}  ")


def workflow(name):
    stock = msgspec.json.decode((CAPTURED / f"{name}.workflow.json").read_bytes())
    changed = amended(stock)
    yield from _tasks(changed["tasks"], "")
    yield f"output {line(changed['outputParameters'])}"


def _tasks(tasks, indent):
    for task in tasks:
        own = {k: v for k, v in task.items() if k not in (*_BRANCHES, "type", "taskReferenceName")}
        if own["name"].upper() == task["type"]:
            del own["name"]
        yield f"{indent}{task['type']} {task['taskReferenceName']} {line(without_scripts(own))}"
        branches = [("loop", task.get("loopOver")), *task.get("decisionCases", {}).items()]
        branches += [("fork", each) for each in task.get("forkTasks", ())]
        for label, branch in (*branches, ("default", task.get("defaultCase"))):
            if branch:
                yield f"{indent}  {label}:"
                yield from _tasks(branch, f"{indent}    ")
        member = task.get("subWorkflowParam", {}).get("workflowDefinition")
        if isinstance(member, dict):  # only its first step, which says what the model is told
            yield from _tasks(member["tasks"][:1], f"{indent}  ")


def without_scripts(value):
    """Only a server can show that a script is right, so the live suite does."""
    if isinstance(value, list):
        return list(map(without_scripts, value))
    if not isinstance(value, dict):
        return value
    hidden = ("expression", "evaluatorType") if value.get("evaluatorType") == "graaljs" else ()
    return {key: without_scripts(item) for key, item in value.items() if key not in hidden}


def reading(name):
    root = msgspec.json.decode((CAPTURED / f"{name}.record.json").read_bytes(), type=Execution)
    result = build_result(root)
    for field in ("ok", "text", "finish_reason", "reason", "sub_results", "token_usage"):
        yield f"{field} {line(getattr(result, field))}"
    for field in ("model_usage", "tool_calls", "messages"):
        yield from (f"{field} {line(each)}" for each in getattr(result, field))
    yield from (f"event {line(event)}" for _, event in recorded_events(root))


OUTPUTS = {
    "requests.txt": requests,
    **{f"{name}.workflow.txt": partial(workflow, name) for name in AMENDED},
    **{f"{name}.record.txt": partial(reading, name) for name in RUNS},
}


def text_of(file_name):
    return "".join(f"{each}\n" for each in OUTPUTS[file_name]())
