"""Reads a model's replies from a record, whether the server's loop or 0.2.0's took the turns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agentkit_client._definition.escaping import user_arguments
from agentkit_client._server_loop.record.execution import MODEL_CALL, Execution, once
from agentkit_client.results import TokenUsage, ToolCall
from agentkit_client.wire import TaskRecord

OVER_BUDGET = "BUDGET"


class Reply(NamedTuple):
    """One answered model call.

    Attributes:
        task: The model call.
        checked: What the loop of release 0.2.0 made of its output, or else that output itself.
    """

    task: TaskRecord
    checked: dict[str, Any]

    @property
    def step(self) -> str:
        """The task's reference without its turn."""
        return self.task.reference_task_name.partition("__")[0]

    @property
    def finish_reason(self) -> str | None:
        return self.checked.get("finishReason")

    @property
    def model(self) -> str:
        """`provider/model`. For the server's loop, only a record with task inputs shows it."""
        asked = self.task.input_data or {}
        stock = f"{asked.get('llmProvider')}/{asked['model']}" if "model" in asked else ""
        return self.checked.get("model") or stock

    @property
    def usage(self) -> TokenUsage:
        output = self.task.output_data
        prompt, answer = output.get("promptTokens") or 0, output.get("completionTokens") or 0
        return TokenUsage(prompt, answer, output.get("tokenUsed") or prompt + answer)

    @property
    def calls(self) -> list[ToolCall]:
        """With the ids that the model is shown, and an `error` on those that will not run."""
        return [
            ToolCall(
                name=asked.get("name", ""),
                args=user_arguments(asked.get("inputParameters")),
                error=asked.get("error"),
                id=asked.get("id") or asked.get("taskReferenceName") or "",
            )
            for asked in self.checked.get("toolCalls") or ()
        ]

    @property
    def call_references(self) -> list[str]:
        """How the reference of each call's task begins."""
        return [
            asked.get("taskReferenceName") or "" for asked in self.checked.get("toolCalls") or ()
        ]


@once
def replies_in(execution: Execution) -> Sequence[Reply]:
    """In order. One that the loop of release 0.2.0 has yet to check is left out."""
    replies = []
    ours: set[str] = set()
    unchecked: dict[str, TaskRecord] = {}
    for task in execution.tasks:
        step = task.reference_task_name.partition("__")[0]
        if task.status != "COMPLETED":
            continue
        if task.task_type == "INLINE" and step.endswith("_open"):
            ours.add(step.removesuffix("_open"))
        elif task.task_type == MODEL_CALL and step in ours:
            unchecked[f"{step}_reply"] = task
        elif task.task_type == MODEL_CALL:
            replies.append(Reply(task, task.output_data))
        elif call := unchecked.pop(step, None):
            replies.append(Reply(call, task.output_data["result"]))
    return replies


def is_over_budget(execution: Execution) -> bool:
    return bool((execution.output.get("carry") or {}).get("over"))
