"""Rewrites `expected/` from today's code. Read the diff before you commit it.

With --capture it first has a real Conductor rewrite `captured/`: the one in SHARED_CONDUCTOR, or
else one that it starts. Do that for a new release of the server, or for a new case.
"""

import argparse
import asyncio
import os

import msgspec

from agentkit_client import AgentClient, AgentRuntime
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.record.reader import TreeReader
from tests.golden import cases
from tests.golden.outputs import CAPTURED, EXPECTED, OUTPUTS, text_of
from tests.support import shared_server

_TASK_KEYS = {
    *("name", "type", "taskReferenceName", "inputParameters", "subWorkflowParam", "optional"),
    *("loopCondition", "loopOver", "decisionCases", "defaultCase", "forkTasks", "joinOn"),
}
_LONGEST_PROMPT = 200


def trimmed(workflow):
    """Without the server's own scripts and prompts, or the settings that no amendment reads."""
    metadata = workflow.get("metadata") or {}
    agent = metadata.get("normalizedAgentDef") or metadata.get("agentDef") or {}
    return {
        "name": workflow["name"],
        "tasks": list(map(_trimmed_task, workflow["tasks"])),
        "outputParameters": workflow["outputParameters"],
        "metadata": {"agentDef": {k: v for k, v in agent.items() if v and k != "agents"}},
    }


def _trimmed_task(task):
    task = {k: v for k, v in task.items() if k in _TASK_KEYS and (v or k == "inputParameters")}
    inputs = task["inputParameters"]
    if "expression" in inputs:
        inputs["expression"] = "dynamicTasks" if "dynamicTasks" in inputs["expression"] else ""
    for message in inputs["messages"] if isinstance(inputs.get("messages"), list) else ():
        if len(message["message"]) > _LONGEST_PROMPT:
            message["message"] = message["message"].partition("\n")[0][:_LONGEST_PROMPT]
    branches = [task.get("loopOver", []), task.get("defaultCase", []), *task.get("forkTasks", ())]
    for branch in (*branches, *task.get("decisionCases", {}).values()):
        branch[:] = map(_trimmed_task, branch)
    if isinstance(member := task.get("subWorkflowParam", {}).get("workflowDefinition"), dict):
        task["subWorkflowParam"] = {"workflowDefinition": trimmed(member)}
    return task


async def capture():
    address = os.environ.get(shared_server.VARIABLE)
    starting = shared_server.joined(address) if address else shared_server.started()
    async with starting as server, AgentClient(server.url) as client:
        for name in cases.AMENDED:
            compiled = await client.compile_agent(compile_agent(cases.DEFINITIONS[name]).request)
            _save(f"{name}.workflow.json", trimmed(compiled.workflow_def))
        for name, (agent, profile) in cases.runs(server.model).items():
            async with AgentRuntime(server.url, profile=profile) as runtime:
                result = await runtime.run(agent, "Where to?", check=False)
            _save(f"{name}.record.json", await TreeReader(client, result.execution_id).read())


def _save(file_name, data):
    (CAPTURED / file_name).write_bytes(msgspec.json.encode(data) + b"\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capture", action="store_true")
    if parser.parse_args().capture:
        asyncio.run(capture())
    for file_name in OUTPUTS:
        (EXPECTED / file_name).write_text(text_of(file_name), "utf-8")
