"""An agent's tools in wire form, and the worker that serves a call of a Python tool."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import (
    hide_secret_references,
    literal,
    user_arguments,
    wire_schema,
)
from agentkit_client._definition.functions import is_module_level
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.signature import SchemaSignature
from agentkit_client._definition.structure import (
    tools_of,
)
from agentkit_client._definition.tool import Tool
from agentkit_client._run.tool_calls import with_retries
from agentkit_client._server_loop.compiler.approval_check import finding
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.declarations import (
    as_written,
    first_schema,
    name_basis,
)
from agentkit_client._server_loop.compiler.guardrails import CallGuard, stage
from agentkit_client._server_loop.compiler.rule_worker import is_portable
from agentkit_client._server_loop.compiler.screening import Screening
from agentkit_client._server_loop.compiler.web_tools import server_settings
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.rulings import Ruling, enforced, stored
from agentkit_client.errors import DefinitionError
from agentkit_client.wire import GuardrailConfig, ToolConfig

# In a model's arguments for a tool that it runs itself, the server would fill in its environment.
_NO_EXPRESSIONS = GuardrailConfig(
    name="no_expressions",
    guardrail_type="regex",
    position="output",
    on_fail="raise",
    patterns=["[$][{]"],
    mode="block",
    message="A call's arguments hold a dollar sign and a brace, which the server would evaluate.",
)


def tool_configs(builder: Builder, agent: Agent[Any]) -> list[ToolConfig]:
    return [
        _function(builder, tool) if isinstance(tool, Tool) else _server_tool(builder, tool)
        for tool in tools_of(agent)
    ]


def guarded_tool_configs(builder: Builder, agent: Agent[Any]) -> list[ToolConfig]:
    """The server shows every tool's guardrails every call, so one of ours sorts them out."""
    configs = tool_configs(builder, agent)
    if any(tool.guardrails for tool in tools_of(agent)):
        toolsets = [t for t in tools_of(agent) if isinstance(t, ServerTool) and t.is_toolset]
        guard = CallGuard(
            agent.name,
            by_tool=tuple((tool.name, tuple(tool.guardrails)) for tool in tools_of(agent)),
            discovered=tuple(each for toolset in toolsets for each in toolset.guardrails),
        )
        configs[0].guardrails = [stage(builder.serve(guard), "human")]
    if builder.on_server and any(each.tool_type != "worker" for each in configs):
        configs[0].guardrails = [_NO_EXPRESSIONS, *(configs[0].guardrails or ())]
    return configs


def _function(builder: Builder, tool: Tool[..., Any]) -> ToolConfig:
    # A tool's list would replace its agent's, so each tool gets both.
    credentials = list(dict.fromkeys([*tool.credentials, *builder.credentials]))
    declared = (
        name_basis(tool)
        if builder.for_name
        else (tool.description, wire_schema(tool.signature.schema))
    )
    return ToolConfig(
        name=builder.serve(ToolWorker(tool)),
        description=literal(declared[0]),
        input_schema=literal(declared[1]),
        output_schema=literal(first_schema(tool.signature.returns) or None),
        tool_type="worker",
        approval_required=tool.approval_required,
        stateful=builder.stateful,
        config={"credentials": credentials} if credentials else None,
    )


def _server_tool(builder: Builder, tool: ServerTool) -> ToolConfig:
    settings = server_settings(tool) if builder.on_server else _former_settings(tool)
    return ToolConfig(
        name=tool.name,
        description=literal(tool.description or tool.name),
        input_schema=literal(tool.schema),
        tool_type=tool.kind,
        approval_required=tool.approval_required,
        config=_called_agent(builder, tool.agent) if tool.agent else settings,
    )


def _former_settings(tool: ServerTool) -> dict[str, Any]:
    """Those of a tool that no earlier release could have had matter to no earlier run."""
    try:
        return server_settings(tool)
    except DefinitionError:
        return {}


def _called_agent(builder: Builder, agent: Agent[Any]) -> dict[str, Any]:
    """The server stores it by name and looks it up at each call, so the name follows its content.

    Otherwise it would replace a deployed agent, or another team's tool, of the same name.
    """
    own = dataclasses.replace(builder, workers=[], credentials=())
    config = own.callee(agent)
    # Release 0.2.0 stored another workflow for the same content, which its runs still need.
    salt = "stock" if builder.on_server and not builder.for_name else ""
    digest = names.digest(salt + _codec.to_text(config))
    config = own.renamed(config, names.alias(agent.name, digest))
    builder.workers.extend(own.workers)
    return {
        "agentConfig": msgspec.to_builtins(config),
        "workflowName": config.name,
        "workerNames": sorted({worker.name for worker in own.workers}),  # to share our domain
        "retryCount": 0,  # a second try would repeat the calls of the first
    }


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
            found = await finding(self.tool, arguments, await record.context(), job)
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


def _exactly_as_approved(ruling: Ruling, arguments: dict[str, Any], *, is_edited: bool) -> None:
    """What a person approved must pass the tool's guardrails, and none of them may change it."""
    if ruling.action or ruling.fixed not in (None, arguments):
        objections = "; ".join(f"{v.name!r}: {v.message}" for v in ruling.verdicts if not v.passed)
        what = "its edit" if is_edited else "it"
        raise PermissionError(f"the call was not made, as {what} failed guardrail {objections}")


def _takes_context(tool: Tool[..., Any]) -> bool:
    """One that was made from a schema does not say."""
    return isinstance(tool.signature, SchemaSignature) or bool(tool.signature.contexts)
