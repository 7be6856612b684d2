"""Carrying out one call of a tool, whichever kind it is."""

from agentkit_client import _codec
from agentkit_client.testing._stub.state import Json, Task
from agentkit_client.testing._stub.steps import Steps


async def call_tool(
    steps: Steps, tool: Json, reference: str, arguments: Json, metadata: Json, *, callees: int
) -> Task:
    """`callees` is how many agents are called at once. A failure ends only a plan."""
    optional = steps.run.config.get("strategy") != "plan"
    run, settings = steps.run, tool.get("config", {})
    match tool.get("toolType", "worker"):
        case "human":
            return await steps.human(reference, arguments)
        case "agent_tool":
            request = _codec.to_text(arguments.get("request") or run.input["prompt"])
            inputs = {"prompt": request, "session_id": ""} | steps.shared.for_callee(callees)
            return await steps.child(reference, settings["agentConfig"], inputs, optional=optional)
        case "pull_workflow_messages":
            inputs = {"batchSize": settings.get("batchSize", 1)}
            return await steps.take("PULL_WORKFLOW_MESSAGES", reference, inputs, _listen)
    credentials = settings.get("credentials") or run.config.get("credentials", ())
    return await steps.worker(
        tool["name"],
        reference,
        arguments,
        credentials=credentials,
        optional=optional,
        metadata=metadata,
    )


def _listen(task: Task) -> None:
    task.run.emit("waiting", pendingTool={"taskRefName": task.reference})
    task.run.deliver_messages()
