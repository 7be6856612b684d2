"""The worker that tells a workflow of release 0.2.0 which calls need a person."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import (
    hide_secret_references,
    user_arguments,
    wire_arguments,
)
from agentkit_client._definition.guardrails import Guardrail
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import tools_of
from agentkit_client._definition.tool import Tool
from agentkit_client._server_loop.compiler.declarations import as_written
from agentkit_client._server_loop.compiler.screening import Screening
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client._server_loop.record.rulings import Ruling, stored

logger = logging.getLogger("agentkit_client")


@dataclass(frozen=True)
class ApprovalCheck:
    """Gives a finding for each call of one of its tools.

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
                findings[call["id"]] = await finding(tool, arguments, own, job) | change
        return hide_secret_references(
            {"findings": findings} | (stored(*rulings) if self.in_plan else {})
        )

    def _fixers(self, tool: Tool[..., Any]) -> list[Guardrail]:
        return [each for each in tool.guardrails if self.in_plan and each.on_fail == "fix"]


async def finding(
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


def approval_check(agent: Agent[Any]) -> ApprovalCheck | None:
    tools = tuple(t for t in tools_of(agent) if isinstance(t, Tool) and t.approval_required)
    in_plan = agent.strategy is Strategy.PLAN_EXECUTE
    return ApprovalCheck(agent.name, tools, in_plan) if tools else None
