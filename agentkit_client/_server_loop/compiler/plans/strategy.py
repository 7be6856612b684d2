"""The plan-execute strategy, and its workers."""

import dataclasses
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import hide_secret_references, literal
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.plan_json import read_plan
from agentkit_client._definition.structure import guardrails_of, tools_of, walk
from agentkit_client._server_loop.compiler.builder import Builder, model_name, pipeline
from agentkit_client._server_loop.compiler.plans.steps import wire_plan
from agentkit_client._server_loop.compiler.tool_configs import document_settings, tool_configs
from agentkit_client._server_loop.compiler.worker import (
    NO_PREVIOUS_OUTPUT,
    SHARED,
    Job,
    Record,
    RuleWorker,
)
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.plan_values import APPROVAL_TOOL
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Decision
from agentkit_client.wire import AgentConfig, ToolConfig

# Given no timeout, the server ends a plan after ten minutes, even while it waits for a person.
_NO_TIMEOUT = 365 * 24 * 3600
_RESERVED = "Reserved for the runtime. Never put it in a plan."


def plan_execute(builder: Builder, team: Agent[Any]) -> AgentConfig:
    tools = [_with_plain_schema(tool) for tool in tool_configs(builder, team)]
    planner = _checked_planner(builder, team)
    fallback = _fallback(builder, team, team.fallback) if team.fallback else None
    value = builder.serve(PlanValue(SHARED))
    ours = [ToolConfig(name=value, description=_RESERVED, tool_type="worker")]
    if any(tool.approval_required for tool in tools):
        ours.append(ToolConfig(name=APPROVAL_TOOL, description=_RESERVED, tool_type="human"))
    return AgentConfig(
        name=team.name,
        model=model_name(team),
        strategy=team.strategy,
        tools=[*tools, *ours],
        planner=planner,
        fallback=fallback,
        # Never run from here, but only here does the server look for their tools and secrets.
        agents=[planner, fallback] if fallback else [planner],
        planner_context=[_note(team, item) for item in team.planner_context],
        timeout_seconds=_NO_TIMEOUT,
    )


def _checked_planner(builder: Builder, team: Agent[Any]) -> AgentConfig:
    """The server would run a model's plan without approvals, and ignore ours without a planner."""
    for_name = dataclasses.replace(builder, workers=[], for_name=True)
    tools = [_with_plain_schema(tool) for tool in tool_configs(for_name, team)]
    checker = PlanChecker(team.name, _codec.to_text(tools), team.fallback is not None)
    step = builder.step(team.name, checker)
    return pipeline(team.planner.name, builder.config(team.planner), step) if team.planner else step


def _fallback(builder: Builder, team: Agent[Any], fallback: Agent[Any]) -> AgentConfig:
    """To the server a rejection is one more failure, which a fallback would work around."""
    config = builder.config(fallback)
    if not any(map(_asks_a_person, walk(team))):
        return config
    return pipeline(fallback.name, builder.step(fallback.name, FallbackGuard(SHARED)), config)


def _asks_a_person(agent: Agent[Any]) -> bool:
    tools = tools_of(agent)
    guardrails = [*guardrails_of(agent), *(each for tool in tools for each in tool.guardrails)]
    has_review = any(each.on_fail == "human" for each in guardrails)
    return has_review or any(tool.approval_required for tool in tools)


def _with_plain_schema(tool: ToolConfig) -> ToolConfig:
    """The server refuses `anyOf` and `$ref` here, and shows a planner only the top-level types.

    So the whole schema moves into the descriptions. The tool's worker checks the arguments.
    """
    schema = tool.input_schema or {}
    properties = {}
    for name, each in schema.get("properties", {}).items():
        kind = each.get("type")
        is_simple = each.keys() == {"type"} and isinstance(kind, str)
        properties[name] = {"type": kind if isinstance(kind, str) else "value"}
        if not is_simple:
            properties[name]["description"] = _codec.to_text(each)
    return msgspec.structs.replace(
        tool,
        description=f"{tool.description} JSON Schema of its args: {_codec.to_text(schema)}",
        input_schema={"type": "object", "properties": properties},
        output_schema=None,
    )


def _note(team: Agent[Any], item: str | PlannerDocument) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": literal(item)}
    return document_settings(item, f"the planner_context of agent {team.name!r}")


class PlanChecker(RuleWorker, frozen=True):
    """A step after the planner, which gives a model's plan the treatment that ours get.

    Attributes:
        tools: The wire form of the agent's tools, as JSON.
    """

    role = "plan"
    tag = "PlanChecker"
    tools: str
    has_fallback: bool = False

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.previous_turn()
        if turn is None:
            raise LookupError(f"agent {self.owner!r} has no planner: start it with a plan")
        try:
            plan = wire_plan(*read_plan(turn.text), tools=msgspec.json.decode(self.tools))
        except DefinitionError as error:
            if not self.has_fallback:
                raise
            # Without a brace the server cannot take this for a plan, and falls back.
            return {"result": f"The plan was not run: {error}".replace("{", "(")}
        return {"result": _codec.to_text(plan)}


class FallbackGuard(RuleWorker, frozen=True):
    """A step before the fallback. It stops at a rejection, and tells the model of a denial."""

    role = "fallback"
    tag = "FallbackGuard"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        decisions = await record.plan_decisions()
        if any(each.verdict == "rejected" for each in decisions):
            raise PermissionError("a call of the plan was rejected")
        refusals = [_told_to_model(each) for each in decisions if each.verdict != "approved"]
        return {"result": hide_secret_references("\n".join(refusals)) or NO_PREVIOUS_OUTPUT}


def _told_to_model(decision: Decision) -> str:
    if decision.verdict == "expired":
        return f"The plan stopped, as nobody approved {decision.tool_call} in time."
    why = f"Their reason: {decision.comment}" if decision.comment else "They gave no reason."
    return f"The plan stopped, as a person denied {decision.tool_call}. {why}"


class PlanValue(RuleWorker, frozen=True):
    """An operation that passes a value on: part of a list, text, or generated arguments."""

    @property
    def name(self) -> str:
        return plan_values.VALUE_TOOL

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if plan_values.ARGUMENTS not in job.input:
            generated = plan_values.arguments_of(job.input)
            return plan_values.output({k: v for k, v in generated.items() if v is not None})
        request = plan_values.arguments_of(job.input)
        if "index" in request:
            return plan_values.output(request["value"][request["index"]])
        return plan_values.output(_codec.to_text(request.get("value")))
