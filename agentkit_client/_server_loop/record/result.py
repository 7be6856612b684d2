"""The result of a run that has ended."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._server_loop.record import answers, history
from agentkit_client._server_loop.record.calls import Invocation, invocations, uncalled_children
from agentkit_client._server_loop.record.execution import Execution
from agentkit_client._server_loop.record.pauses import decisions_at, decisions_of, rejections
from agentkit_client._server_loop.record.start_data import start_data_in
from agentkit_client.results import AgentResult, Message, Status, TokenUsage, ToolCall, is_finished

_WHY_UNFINISHED = {
    "EMPTY": "gave no text, which is how the server reports a refusal",
    "ERROR": "reported that its reply had failed",
    "MAX_TOKENS": "reached its token limit",
    "CONTENT_FILTER": "refused to answer, or its provider's filter did",
}


def build_result(root: Execution) -> AgentResult[Any]:
    answer = answers.answer_of(root)
    text = "" if answer is None else _codec.to_text(answer)
    decisions = decisions_of(root)
    rejected = rejections(decisions)
    given = next(filter(None, rejected), None)
    # In a plan, a rejection is what fails the run.
    is_why = root.status is Status.FAILED and any(
        rejections(decisions_of(e)) for e in root.walk() if e.is_plan
    )
    finish_reason, unfinished = _finish(root, is_rejected=bool(rejected))
    usage = answers.usage_by_model(root)
    messages = _messages(root, text)
    return AgentResult(
        execution_id=root.id,
        status=root.status,
        text=text,
        raw_output=answer,
        finish_reason=finish_reason,
        reason=((given or root.cause) if is_why else (root.cause or given)) or unfinished,
        rejected=bool(rejected),
        sub_results={each.agent_name: answers.text_of(each) for each in answers.members(root)},
        token_usage=sum((each.tokens for each in usage), TokenUsage()),
        model_usage=usage,
        tool_calls=answers.calls_of(root),
        history=[Message(each.role, each.content) for each in messages if each.content],
        messages=messages,
        decisions=decisions,
    )


def _finish(root: Execution, *, is_rejected: bool) -> tuple[str | None, str | None]:
    """The finish reason, and a sentence about a bad one. A member's spoils the team's answer."""
    reason = answers.finish_reason(root)
    if reason == answers.OVER_BUDGET:
        return reason, "the run has used up its budget"
    for agent_name, broken in answers.broken_replies(root):
        why = _WHY_UNFINISHED.get(broken, f"stopped early with {broken}")
        return broken if is_finished(reason) else reason, f"the model of {agent_name!r} {why}"
    if is_finished(reason) and not is_rejected:
        for agent_name in answers.out_of_turns(root):
            return "TOOL_CALLS", f"agent {agent_name!r} used all of its max_turns"
    return reason, None


def earlier_messages(root: Execution) -> list[Message]:
    """The history that the run was started with."""
    in_prompt, _ = history.out_of_prompt(_codec.to_text(root.input.get("prompt") or ""))
    return [*in_prompt, *history.from_wire(start_data_in(root.input).history)]


def _messages(root: Execution, answer: str) -> list[Message]:
    messages = earlier_messages(root)
    _, prompt = history.out_of_prompt(_codec.to_text(root.input.get("prompt") or ""))
    if prompt:
        messages.append(Message("user", prompt))
    messages += _tool_turns(root)
    if answer:
        messages.append(Message("assistant", answer))
    return messages


def _tool_turns(execution: Execution) -> Iterator[Message]:
    """Those of the agent and its members. What an agent used as a tool did is its own affair."""
    made = invocations(execution).values()
    for _, turn in groupby((each for each in made if each.finished), key=_turn_of):
        calls = [msgspec.structs.replace(each.call, id=each.model_id) for each in turn]
        yield Message("assistant", "", calls)
    yield from _rejected_turn(execution)
    for child in uncalled_children(execution):
        yield from _tool_turns(child)


def _rejected_turn(execution: Execution) -> Iterator[Message]:
    """Without it, the next turn would find a request that is still to be carried out."""
    calls = [
        ToolCall(each.tool_call.name, each.tool_call.args, error=_rejection(each.comment))
        for task in execution.tasks
        for each in decisions_at(execution, task)
        if each.verdict == "rejected" and each.tool_call
    ]
    if calls:
        yield Message("assistant", "", calls)


def _rejection(reason: str | None) -> str:
    return "The call was not made: a person rejected it." + (f" Reason: {reason}" if reason else "")


def _turn_of(invocation: Invocation) -> str:
    return invocation.task.reference_task_name.rpartition("__")[2]
