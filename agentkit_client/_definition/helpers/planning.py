"""The workers of a plan-execute agent."""

from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import plan_values
from agentkit_client._definition.helpers.base import NO_PREVIOUS_OUTPUT, Helper
from agentkit_client._definition.plan_reader import read_plan
from agentkit_client._definition.record import Record
from agentkit_client._definition.rewrites.plan_steps import wire_plan
from agentkit_client._definition.worker import Job
from agentkit_client.errors import DefinitionError


class PlanChecker(Helper, frozen=True):
    """A step after the planner, which gives a model's plan the treatment that ours get.

    Attributes:
        tools: The wire form of the agent's tools, as JSON.
    """

    role = "plan"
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


class FallbackGuard(Helper, frozen=True):
    """A step before the fallback. A plan that a person stopped has not gone wrong."""

    role = "fallback"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if await record.was_rejected():
            raise PermissionError("a call of the plan was rejected")
        return {"result": NO_PREVIOUS_OUTPUT}


class PlanValue(Helper, frozen=True):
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
