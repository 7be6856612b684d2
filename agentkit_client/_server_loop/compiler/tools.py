"""The workers that serve the calls of Python tools, and hold them to their approvals."""

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import (
    hide_secret_references,
    user_arguments,
    wire_arguments,
)
from agentkit_client._definition.functions import is_module_level
from agentkit_client._definition.guardrails import Guardrail
from agentkit_client._definition.signature import SchemaSignature
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import tools_of
from agentkit_client._definition.tool import Tool
from agentkit_client._run.tool_calls import with_retries
from agentkit_client._server_loop.compiler.declarations import as_written
from agentkit_client._server_loop.compiler.screening import Screening
from agentkit_client._server_loop.compiler.worker import Job, Record, is_portable
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.rulings import Ruling, enforced, stored

logger = logging.getLogger("agentkit_client")


@dataclass(frozen=True)
class ToolWorker:
    """Checks that a call may run, validates its arguments, runs it and wraps what it returns."""

    tool: Tool[..., Any] = field(compare=False)
    _behaviour: object = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # A plain function becomes a new Tool in each agent, yet all serve a call alike.
        tool = self.tool
        rules = (tool.timeout, tool.retries, tool.max_calls, tool.guardrails, tool.approval_rule)
        object.__setattr__(self, "_behaviour", (tool.function, tool.approval_required, rules))

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def portable(self) -> bool:
        return is_module_level(self.tool.function) and is_portable(self.tool.guardrails)

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if missing := [name for name in self.tool.credentials if name not in job.credentials]:
            raise LookupError(f"the server has no secret named {', '.join(missing)}")
        limit = self.tool.max_calls
        if limit and await record.other_calls(self.name) >= limit:
            raise PermissionError(f"a run may make only {limit} call(s) of {self.name}")
        if plan_values.is_operation(job.input):
            return await self._serve_plan(job, record)
        arguments = user_arguments(job.input)
        approved_by = await self._approver(job, record, arguments)
        if job.metadata.get("is_edited"):
            ruling = await self._screen(job, record, arguments)
            _exactly_as_approved(ruling, arguments, is_edited=True)
        elif self.tool.guardrails:
            ruling = await record.ruling_on_call() or await self._screen(job, record, arguments)
            if ruling.action:
                raise PermissionError(f"the call was not made, as {ruling.message}")
            arguments = arguments if ruling.fixed is None else ruling.fixed
        return await self._run(job, record, arguments, approved_by)

    async def _approver(self, job: Job, record: Record, arguments: dict[str, Any]) -> str | None:
        """The run may have begun with a definition that asks for no approval of this tool."""
        if "is_edited" in job.metadata:  # how a workflow of release 0.2.0 marks an approved call
            return job.metadata.get("approved_by")
        if self.tool.approval_required and (answer := await record.approval_of_turn()) is not None:
            return str(answer["by"]) if answer.get("by") else None
        await self._refuse_if_approval_is_needed(job, record, arguments)
        return None

    async def _refuse_if_approval_is_needed(
        self, job: Job, record: Record, arguments: dict[str, Any]
    ) -> None:
        if self.tool.approval_required:
            found = await _finding(self.tool, arguments, await record.context(), job)
            if found.get("needs_approval", True):
                raise PermissionError(
                    found.get("problem") or f"nobody approved this call of {self.name}"
                )

    async def _serve_plan(self, job: Job, record: Record) -> dict[str, Any]:
        """The server checks nothing in a plan, and any client may have written it."""
        arguments = user_arguments(plan_values.arguments_of(job.input))
        approval = await self._approval_in_plan(job, record, arguments)
        ruling = enforced(await self._screen(job, record, arguments))
        if approval:
            _exactly_as_approved(ruling, arguments, is_edited=approval["is_edited"])
        arguments = arguments if ruling.fixed is None else ruling.fixed
        output = await self._run(job, record, arguments, approval.get("approved_by"))
        return plan_values.output(output["result"]) | (stored(ruling) if ruling.verdicts else {})

    async def _approval_in_plan(
        self, job: Job, record: Record, arguments: dict[str, Any]
    ) -> Mapping[str, Any]:
        """A plan can put anything in a task's input, but only release 0.2.0 set its metadata."""
        if job.metadata.get("has_verdict"):
            verdict = job.input["_verdict"]
            if "error" in verdict:
                raise PermissionError(verdict["error"])
            if verdict.get("metadata"):
                return dict(verdict["metadata"])
        elif self.tool.approval_required:
            approved = [(call.name, call.args) for call in await record.approved_calls()]
            if (self.name, arguments) in approved:
                return {}
        await self._refuse_if_approval_is_needed(job, record, arguments)
        return {}

    async def _screen(self, job: Job, record: Record, arguments: dict[str, Any]) -> Ruling:
        screening = Screening(Ruling(subject="call", tool=self.name), job, record)
        ruling = await screening.run(self.tool.guardrails, arguments)
        ruling.action = ruling.action and "raise"  # from here there is no asking anyone
        return ruling

    async def _run(
        self, job: Job, record: Record, arguments: dict[str, Any], approved_by: str | None
    ) -> dict[str, Any]:
        state = job.input.get("_agent_state") or {}
        context = await record.context() if _takes_context(self.tool) else ToolContext()
        if approved_by:
            context = dataclasses.replace(context, approved_by=approved_by)
        function = self.tool.prepare(as_written(self.tool, arguments), context)
        attempt = partial(job.call, function, timeout=self.tool.timeout)
        returned = await with_retries(attempt, self.tool.retries)
        # Always wrapped, so that a returned {"result": ...} is not mistaken for the wrapper.
        output = {"result": _codec.sendable(returned)}
        after = {key: _codec.sendable(value) for key, value in context.state.items()}
        if updates := {k: v for k, v in after.items() if k not in state or state[k] != v}:
            output["_state_updates"] = _codec.sendable(updates)
        elif job.input.get("method") == self.name:
            output["_state_updates"] = {}  # with this key, the join keeps no copy of the result
        return hide_secret_references(output)


@dataclass(frozen=True)
class ApprovalCheck:
    """Tells a workflow of release 0.2.0 which calls of its tools need a person.

    Attributes:
        in_plan: Then no guardrail has seen the calls yet, and a person must see them as fixed.
    """

    owner: str
    tools: tuple[Tool[..., Any], ...]
    in_plan: bool
    portable = False

    @property
    def name(self) -> str:
        described = " ".join(sorted(tool.name for tool in self.tools))
        return names.added(self.owner, f"approvals_{names.digest(described)}")

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        tools, findings = {tool.name: tool for tool in self.tools}, {}
        has_rules = any(tool.approval_rule for tool in self.tools)
        context = await record.context() if has_rules else ToolContext()
        state = {key: value for layer in job.input["state"] for key, value in (layer or {}).items()}
        rulings = []
        for call in job.input["calls"]:
            if (tool := tools.get(call["name"])) and "error" not in call:
                arguments, change = user_arguments(call["args"]), {}
                screening = Screening(Ruling(subject="call", tool=tool.name), job, record)
                rulings.append(ruling := await screening.run(self._fixers(tool), arguments))
                if ruling.fixed is not None:
                    arguments, change = ruling.fixed, {"args": wire_arguments(ruling.fixed)}
                own = dataclasses.replace(context, call_id=call["id"], state=state)
                findings[call["id"]] = await _finding(tool, arguments, own, job) | change
        return hide_secret_references(
            {"findings": findings} | (stored(*rulings) if self.in_plan else {})
        )

    def _fixers(self, tool: Tool[..., Any]) -> list[Guardrail]:
        return [each for each in tool.guardrails if self.in_plan and each.on_fail == "fix"]


def approval_check(agent: Agent[Any]) -> ApprovalCheck | None:
    tools = tuple(t for t in tools_of(agent) if isinstance(t, Tool) and t.approval_required)
    in_plan = agent.strategy is Strategy.PLAN_EXECUTE
    return ApprovalCheck(agent.name, tools, in_plan) if tools else None


async def _finding(
    tool: Tool[..., Any], arguments: dict[str, Any], context: ToolContext, job: Job
) -> dict[str, Any]:
    """The `problem` with a call's arguments, or else whether it `needs_approval`."""
    arguments = as_written(tool, arguments)
    try:
        tool.validate(arguments)
    except ValueError as error:
        return {"problem": str(error)}
    if tool.approval_rule is None:
        return {"needs_approval": True}
    try:
        rule = tool.prepare_approval_check(arguments, context)
        return {"needs_approval": bool(await job.call(rule, timeout=tool.timeout))}
    except Exception as error:
        kind = type(error).__name__  # its message may hold the arguments
        logger.warning("the approval rule of %r raised %s, so a person is asked", tool.name, kind)
        return {"needs_approval": True}


def _exactly_as_approved(ruling: Ruling, arguments: dict[str, Any], *, is_edited: bool) -> None:
    """What a person approved must pass the tool's guardrails, and none of them may change it."""
    if ruling.action or ruling.fixed not in (None, arguments):
        objections = "; ".join(f"{v.name!r}: {v.message}" for v in ruling.verdicts if not v.passed)
        what = "its edit" if is_edited else "it"
        raise PermissionError(f"the call was not made, as {what} failed guardrail {objections}")


def _takes_context(tool: Tool[..., Any]) -> bool:
    """One that was made from a schema does not say."""
    return isinstance(tool.signature, SchemaSignature) or bool(tool.signature.contexts)
