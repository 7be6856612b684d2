"""The result of a run that has ended."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._conductor import history
from agentkit_client._conductor.record.calls import invocations
from agentkit_client._conductor.record.execution import HUMAN, MODEL_CALL, Execution
from agentkit_client._conductor.record.pauses import rejection
from agentkit_client.results import AgentResult, Message, Status, TokenUsage, ToolCall


def build_result(root: Execution) -> AgentResult[Any]:
    usage = TokenUsage()
    rejections: list[str] = []
    calls: list[ToolCall] = []
    called = {execution.id: invocations(execution) for execution in root.walk()}
    for execution, task in root.steps():
        if task.task_type == MODEL_CALL:
            usage += _usage(task.output_data)
        elif task.task_type == HUMAN and (reason := rejection(task)) is not None:
            rejections.append(reason)
        invocation = called[execution.id].get(task.reference_task_name)
        if invocation and invocation.task is task:
            calls.append(invocation.call)
    answer = answer_of(root)
    text = "" if answer is None else _codec.to_text(answer)
    return AgentResult(
        execution_id=root.id,
        status=root.status,
        text=text,
        raw_output=answer,
        finish_reason=_finish_reason(root),
        reason=root.reason or next(filter(None, rejections), None),
        rejected=bool(rejections),
        sub_results=_sub_results(root),
        token_usage=usage,
        tool_calls=calls,
        history=_history(root, text),
    )


def answer_of(execution: Execution) -> Any:
    """The agent's answer, or `None`. A run cut short has a list of calls in its place."""
    if execution.status is not Status.COMPLETED or _finish_reason(execution) == "TOOL_CALLS":
        return None
    return execution.output.get("result")


def _finish_reason(execution: Execution) -> str | None:
    """A team reports none, so it is that of the member whose answer it passed on."""
    reason: str | None = execution.output.get("finishReason")
    if reason is None and execution.children:
        *_, last = execution.children.values()
        if last.output.get("result") == execution.output.get("result"):
            return _finish_reason(last)
    return reason


def _usage(output: dict[str, Any]) -> TokenUsage:
    prompt, completion = output.get("promptTokens") or 0, output.get("completionTokens") or 0
    return TokenUsage(prompt, completion, output.get("tokenUsed") or prompt + completion)


def _sub_results(team: Execution) -> dict[str, str]:
    results: dict[str, str] = {}
    for member in team.children.values():
        if member.is_helper:
            results |= _sub_results(member)
        else:
            answer = answer_of(member)
            results[member.agent_name] = "" if answer is None else _codec.to_text(answer)
    return results


def _history(root: Execution, answer: str) -> list[Message]:
    messages, prompt = history.split(_codec.to_text(root.input.get("prompt") or ""))
    if prompt:
        messages.append(Message("user", prompt))
    if answer:
        messages.append(Message("assistant", answer))
    return messages
