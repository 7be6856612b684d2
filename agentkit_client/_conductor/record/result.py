"""The result of a run that has ended."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._compiler import answers
from agentkit_client._compiler.execution import Execution
from agentkit_client._conductor import history
from agentkit_client._conductor.record.pauses import rejections
from agentkit_client.results import AgentResult, Message, Status


def build_result(root: Execution) -> AgentResult[Any]:
    answer = answers.answer_of(root)
    text = "" if answer is None else _codec.to_text(answer)
    rejected = rejections(root)
    given = next(filter(None, rejected), None)
    # In a plan, a rejection is what fails the run.
    is_why = root.status is Status.FAILED and any(rejections(e) for e in root.walk() if e.is_plan)
    return AgentResult(
        execution_id=root.id,
        status=root.status,
        text=text,
        raw_output=answer,
        finish_reason=answers.finish_reason(root),
        reason=(given or root.cause) if is_why else (root.cause or given),
        rejected=bool(rejected),
        sub_results={
            member.agent_name: answers.text_of(member) for member in answers.members(root)
        },
        token_usage=answers.usage_of(root),
        tool_calls=answers.calls_of(root),
        history=_history(root, text),
    )


def _history(root: Execution, answer: str) -> list[Message]:
    messages, prompt = history.split(_codec.to_text(root.input.get("prompt") or ""))
    if prompt:
        messages.append(Message("user", prompt))
    if answer:
        messages.append(Message("assistant", answer))
    return messages
