"""Who spoke in a run, and what each answered, seen through the wrappers around them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition.handoffs import Turn
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.calls import (
    Reply,
    invocations,
    replies_in,
    uncalled_children,
)
from agentkit_client._server_loop.record.execution import Execution, once
from agentkit_client._server_loop.record.rulings import rulings_before, rulings_of
from agentkit_client.results import ModelUsage, Status, TokenUsage, ToolCall, is_finished

OVER_BUDGET = "BUDGET"
_NO_ANSWER = ("TOOL_CALLS", "EMPTY", "ERROR", OVER_BUDGET)


def answer_of(execution: Execution) -> Any:
    """The agent's answer, or `None`. A run cut short has a list of calls in its place."""
    if execution.status is not Status.COMPLETED or _ended_in_transfer(execution):
        return None
    if speaker := _speaker(execution):
        return answer_of(speaker)
    if _has_transcript(execution):
        turns = map(turn_of, members(execution))
        return "\n\n".join(f"[{turn.agent_name}]: {turn.text}" for turn in turns)
    result = execution.output.get("result")
    if finish_reason(execution) in _NO_ANSWER or _was_refused(execution):
        return None
    if execution.has_task("check_transfer") and isinstance(result, dict) and "direct" in result:
        return result["direct"]
    return plan_values.restored(result) if execution.is_plan else result


def text_of(execution: Execution) -> str:
    return "" if (answer := answer_of(execution)) is None else _codec.to_text(answer)


def finish_reason(execution: Execution) -> str | None:
    """A team reports none, so it is that of the member whose answer it passed on."""
    if (execution.output.get("carry") or {}).get("over"):  # set by the loop of release 0.2.0
        return OVER_BUDGET
    if _ended_in_transfer(execution):
        return "TOOL_CALLS"
    if speaker := _speaker(execution):
        return finish_reason(speaker)
    reason: str | None = execution.output.get("finishReason")
    if reason is None and (summary := own_replies(execution, "final")):
        return summary[-1].finish_reason
    if reason is None and execution.children:
        *_, last = execution.children.values()
        if last.output.get("result") == execution.output.get("result"):
            return finish_reason(last)
    if reason == "STOP" and (replies := own_replies(execution)):  # any fix leaves that there too
        real = replies[-1].finish_reason or reason
        return reason if real == reason or model_turns(execution)[-1].transfer_to else real
    return reason


def broken_replies(team: Execution) -> Iterator[tuple[str, str]]:
    """Each agent that gave its team no whole answer, with its finish reason.

    An agent used as a tool is left out: its caller is told, and can do something about it.
    """
    for child in uncalled_children(team):
        yield from broken_replies(child)
    last = {reply.step: reply.finish_reason for reply in replies_in(team)}
    for reason in last.values():
        if reason and reason != "TOOL_CALLS" and not is_finished(reason):
            yield team.agent_name, reason


def out_of_turns(team: Execution) -> Iterator[str]:
    """Each member, at any depth, that still wanted tools when no rule of its own had ended it."""
    for child in uncalled_children(team):
        yield from out_of_turns(child)
        is_ruled = any(task.output_data.get("should_continue") is False for task in child.tasks)
        wants_tools = model_turns(child) and finish_reason(child) == "TOOL_CALLS"
        if (wants_tools and not is_ruled) or _ended_in_transfer(child):
            yield child.agent_name


def members(team: Execution) -> Iterator[Execution]:
    """The executions of other agents directly within this one, in order."""
    for child in team.children.values():
        yield from members(child) if child.is_part_of(team) else [child]


def turn_of(execution: Execution) -> Turn:
    own = (each for each in execution.walk() if each.is_part_of(execution))
    replies = [turns[-1] for each in own if (turns := model_turns(each))]
    return Turn(
        agent_name=execution.agent_name,
        text=text_of(execution),
        tool_calls=calls_of(execution),
        transfer_to=replies[-1].transfer_to if replies and answer_of(execution) else None,
    )


def model_turns(execution: Execution) -> list[Turn]:
    """The replies of the agent's own model. The note of a transfer counts as text."""
    turns = []
    for reply in own_replies(execution):
        said = reply.checked.get("result")
        text, calls, target = _codec.to_text(said) if said else "", reply.calls, None
        for call in calls:
            if not call.error and (target := execution.transfer_target(call.name)):
                note = _codec.to_text(call.args.get("message") or "")
                text = f"{text}\n\nOver to {target}. {note}".strip()
                break
        name = execution.agent_name
        turns.append(Turn(agent_name=name, text=text, tool_calls=calls, transfer_to=target))
    return turns


def calls_of(root: Execution) -> list[ToolCall]:
    """At any depth, in the order of the run."""
    called = {execution.id: invocations(execution) for execution in root.walk()}
    found = ((task, called[each.id].get(task.reference_task_name)) for each, task in root.steps())
    return [invocation.call for task, invocation in found if invocation and invocation.task is task]


def usage_of(root: Execution) -> TokenUsage:
    return sum((each.tokens for each in usage_by_model(root)), TokenUsage())


def usage_by_model(root: Execution) -> list[ModelUsage]:
    """One entry for each pair of an agent and a model. A guardrail's model counts for its agent."""
    spent: dict[tuple[str, str], list[TokenUsage]] = defaultdict(list)
    for execution in root.walk():
        for reply in replies_in(execution):
            spent[execution.agent_name, reply.model].append(reply.usage)
        for ruling in (each for task in execution.tasks for each in rulings_of(task)):
            for model, usage in ruling.judges or [("", ruling.usage)]:
                if usage.total_tokens:
                    spent[execution.agent_name, model].append(usage)
    return [
        ModelUsage(agent_name, model, len(calls), sum(calls, TokenUsage()))
        for (agent_name, model), calls in spent.items()
    ]


def _speaker(team: Execution) -> Execution | None:
    """The child whose answer is the team's, where the server's result may say something else."""
    if not team.children:
        return None
    *_, last = team.children.values()
    is_wrapper = team.has_task("aggregate") and last.is_part_of(team)
    is_routed = team.has_worker("route") or team.has_worker("swarm")
    has_transferred = team.has_task("transfer_check") and last in uncalled_children(team)
    ends_with_it = team.has_task("step_0_") or team.has_task("plan_route")
    return last if is_wrapper or is_routed or has_transferred or ends_with_it else None


@once
def _ended_in_transfer(team: Execution) -> bool:
    """Whether a swarm's last words were meant for another member."""
    speakers = list(members(team)) if team.has_worker("swarm") else []
    return bool(speakers and turn_of(speakers[-1]).transfer_to)


def _has_transcript(team: Execution) -> bool:
    """The server's own starts with the prompt, and has lost any JSON."""
    loops = ("aggregate", "route_norm", "select", "pick_agent")
    return bool(team.children) and any(map(team.has_task, loops)) and not team.has_task("final")


def _was_refused(execution: Execution) -> bool:
    """`stop()` can end a run between a guardrail's refusal and the retry."""
    latest = rulings_before(execution, None)
    return any(each.subject == "answer" and each.action == "retry" for each in latest)


def own_replies(execution: Execution, role: str = "llm") -> list[Reply]:
    """The server also calls the model for chores of its own, under other references."""
    return [reply for reply in replies_in(execution) if reply.step == f"{execution.name}_{role}"]
