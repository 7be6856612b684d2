"""The worker that tells a gate which calls are valid, and which of them need a person."""

import dataclasses
import inspect
import logging
from dataclasses import dataclass, field
from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import inert, literal, user_arguments, wire_arguments
from agentkit_client._definition.guardrails import Guardrail
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import tools_of
from agentkit_client._definition.tool import ApprovalRule, Tool
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.declarations import as_written, wire_schema
from agentkit_client._server_loop.compiler.rule_worker import is_portable
from agentkit_client._server_loop.compiler.rulings import Ruling, stored
from agentkit_client._server_loop.compiler.screening import Screening
from agentkit_client._server_loop.compiler.worker import Job, Record, is_module_level
from agentkit_client._server_loop.compiler.workflow import leave_settings
from agentkit_client.wire import AgentConfig

logger = logging.getLogger("agentkit_client")


def add_check(builder: Builder, agent: Agent[Any], config: AgentConfig) -> str | None:
    """Serve the worker for an agent's own tools, and tell its gate of it. Returns its name."""
    if not (tools := _gated_functions(agent)):
        return None
    in_plan = agent.strategy is Strategy.PLAN_EXECUTE
    worker = builder.serve(ApprovalCheck(agent.name, tools, in_plan))
    settings = {
        "worker": worker,
        "has_rules": any(tool.approval_rule for tool in tools),
        "timeouts": {tool.name: tool.approval_timeout for tool in tools if tool.approval_timeout},
    }
    if settings["timeouts"]:  # the server's own loop ignores a rule too, but by always asking
        builder.needs_amendment("approval_timeout")
    if in_plan:  # whose tools are declared with less
        settings["schemas"] = {
            tool.name: literal(wire_schema(tool.signature.schema)) for tool in tools
        }
    leave_settings(config, approvals=settings)
    return worker


@dataclass(frozen=True)
class ApprovalCheck:
    """Gives a finding for each call of one of its tools.

    Attributes:
        in_plan: Then no guardrail has seen the calls yet, and a person must see them as fixed.
    """

    owner: str
    tools: tuple[Tool[..., Any], ...] = field(compare=False)
    in_plan: bool = False
    _behaviour: object = field(init=False, repr=False)

    def __post_init__(self) -> None:
        behaviour = [(t.name, t.function, t.approval_rule, self._fixers(t)) for t in self.tools]
        object.__setattr__(self, "_behaviour", tuple(behaviour))

    @property
    def name(self) -> str:
        described = " ".join(sorted(tool.name for tool in self.tools))
        return names.added(self.owner, f"approvals_{names.digest(described)}")

    @property
    def portable(self) -> bool:
        return all(
            is_module_level(t.function)
            and _is_shared(t.approval_rule)
            and is_portable(t.guardrails)
            for t in self.tools
        )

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
        return inert({"findings": findings} | (stored(*rulings) if self.in_plan else {}))

    def _fixers(self, tool: Tool[..., Any]) -> list[Guardrail]:
        return [each for each in tool.guardrails if self.in_plan and each.on_fail == "fix"]


async def _finding(
    tool: Tool[..., Any], arguments: dict[str, Any], context: ToolContext, job: Job
) -> dict[str, Any]:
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


def _gated_functions(agent: Agent[Any]) -> tuple[Tool[..., Any], ...]:
    return tuple(t for t in tools_of(agent) if isinstance(t, Tool) and t.approval_required)


def _is_shared(rule: ApprovalRule | None) -> bool:
    """A lambda in a module's own code has no name to be found by, but is the same everywhere."""
    is_lambda = inspect.isfunction(rule) and rule.__qualname__ == "<lambda>"
    if is_lambda and not (rule.__defaults__ or rule.__kwdefaults__):  # type: ignore[union-attr]
        return True
    return rule is None or is_module_level(rule)
