"""A plan of tool calls, given at the start or written by a planner, and a fallback."""

from functools import partial

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.plan_json import read_plan
from agentkit_client._engine.calls.toolbox import Toolbox
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import NoteSpec
from agentkit_client._engine.strategies.plan_steps import PlanRun
from agentkit_client._run.supervisor import describe
from agentkit_client.errors import DefinitionError

_FORMAT = """Write a plan that meets the request, as one JSON object in this form:
{"steps": [{"id": "a", "operations": [{"tool": "NAME", "args": {...}}]}, \
{"id": "b", "depends_on": ["a"], "operations": [{"tool": "NAME", "args": {"x": {"$ref": "a"}}}]}]}
{"$ref": "a"} stands for the result of step a, which must be in depends_on. An operation whose \
arguments must be written later has "generate": {"instructions": "...", "context": {"$ref": "a"}} \
in place of "args". The result of the last step is the answer."""
_LONGEST_RESULT = 4000  # characters that the fallback is shown


class _Attempt(msgspec.Struct):
    """How the plan went: its `outcome`, or else the `trouble` that the fallback is told of."""

    outcome: e.Outcome | None = None
    trouble: str = ""


async def plan_execute(scope: Scope) -> e.Outcome:
    fallback = scope.agent.fallback
    toolbox = await Toolbox.open(scope)
    written = await _plan(scope, toolbox)
    if fallback is None:
        return await _carry_out(scope, toolbox, written)

    async def attempt() -> _Attempt:
        try:
            return _Attempt(await _carry_out(scope, toolbox, written))
        except RunFailedError as failure:
            if scope.run.ledger.has_rejection_within(scope.path):
                raise  # a fallback would only find a way around the person
            stopped = f"It stopped, because {failure}"
            parts = [f"Plan:\n{written}", _calls_made(scope), stopped]
            return _Attempt(trouble="\n\n".join(filter(None, parts)))

    attempted = await scope.run.step(scope.key("plan"), _Attempt, attempt)
    if attempted.outcome:
        return attempted.outcome
    return await scope.member("fallback", fallback, f"{scope.task.prompt}\n\n{attempted.trouble}")


def _calls_made(scope: Scope) -> str:
    calls = scope.run.ledger.calls_within(scope.key("plan"))
    outcomes = (each.error or _codec.to_text(each.result)[:_LONGEST_RESULT] for each in calls)
    lines = [f"- {call}: {outcome}" for call, outcome in zip(calls, outcomes, strict=True)]
    heading = "Its calls so far, with their outcomes. Do not repeat one that succeeded:"
    return "\n".join([heading, *lines]) if lines else ""


async def _carry_out(scope: Scope, toolbox: Toolbox, written: str) -> e.Outcome:
    try:
        plan, hooks = read_plan(written, toolbox.tools)
    except DefinitionError as error:
        raise RunFailedError(str(error), may_retry=False) from error
    value = await PlanRun(scope, toolbox).carry_out(plan, hooks)
    return e.Outcome(text=_codec.to_text(value), is_data=not isinstance(value, str))


async def _plan(scope: Scope, toolbox: Toolbox) -> str:
    given, planner = scope.run.start.plan, scope.agent.planner
    if given and scope.role == "root":
        return _codec.to_text(given)
    if planner is None:
        raise RunFailedError("it has no planner: start it with a plan", may_retry=False)
    outcome = await scope.member("planner", planner, await _briefing(scope, toolbox))
    return outcome.text or ""


async def _briefing(scope: Scope, toolbox: Toolbox) -> str:
    notes = []
    for index, note in enumerate(scope.agent.planner_context):
        key = scope.key(f"note{index}")
        notes.append(await scope.run.step(key, str, partial(_read, scope, key, note)))
    tools = [
        f"- {each.name}: {each.description} "
        f"JSON Schema of its args: {_codec.to_text(each.parameters)}"
        for each in toolbox.schemas
    ]
    parts = [scope.task.prompt, *notes, "\n".join(["The tools:", *tools]), _FORMAT]
    return "\n\n".join(filter(None, parts))


async def _read(scope: Scope, key: str, note: NoteSpec) -> str:
    if note.document is None:
        return note.text
    run = scope.run
    document = await run.code(note.document, key)
    try:
        return await run.services.web.document(document, run.lease.secrets)
    except Exception as error:
        raise RunFailedError(f"cannot read a planner's document: {describe(error)}") from error
