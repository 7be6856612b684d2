"""An agent's callbacks and instructions function, and their workers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.callbacks import CallbackContext, Callbacks, by_position
from agentkit_client._definition.escaping import hide_secret_references
from agentkit_client._definition.handoffs import Turn
from agentkit_client._server_loop.compiler.blueprint import Json
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.rule_worker import RuleWorker, own_prompt
from agentkit_client._server_loop.compiler.worker import Job, Record, call_with_text


class Observer(RuleWorker, frozen=True):
    role = "callbacks"
    tag = "Observer"
    callbacks: Callbacks

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        position = job.input["callback_position"]
        if callback := by_position(self.callbacks).get(position):
            turn = await self._turn(position, job, record)
            context = CallbackContext(
                position=position,
                agent_name=self.owner,
                execution_id=job.execution_id,
                prompt=own_prompt(await record.prompt()),
                text=turn.text,
                tool_calls=turn.tool_calls,
            )
            await job.call(partial(callback, context))
        return {}

    async def _turn(self, position: str, job: Job, record: Record) -> Turn:
        if position in ("before_agent", "before_model"):
            return Turn(agent_name=self.owner)
        if "team_output" in job.input:  # a team's, in a workflow of release 0.2.0
            return await record.own_turn(job.input["team_output"])
        return await record.model_turn()


class Instructor(RuleWorker, frozen=True):
    """Calls an instructions function. `duty` follows its text, for a team's coordinator."""

    role = "instructions"
    tag = "Instructor"
    function: Callable[..., Any]
    duty: str = ""

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        prompt = job.input.get("prompt") or ""
        if self.duty:  # a coordinator is given the transcript, which begins with the prompt
            prompt = prompt.partition("\n\n[coordinator -> ")[0]
        text = await call_with_text(self.function, own_prompt(prompt), job, record)
        if not isinstance(text, str):
            raise TypeError(f"the instructions of {self.owner!r} must be text, not {text!r}")
        return {"result": hide_secret_references(f"{text}\n\n{self.duty}" if self.duty else text)}


def model_callbacks(team: Agent[Any]) -> Callbacks | None:
    """Those of a team that go to an agent which we add to speak for it."""
    given = team.callbacks or Callbacks()
    on_model = Callbacks(before_model=given.before_model, after_model=given.after_model)
    return on_model if by_position(on_model) else None


def observer_tasks(builder: Builder, owner: str, callbacks: Callbacks | None) -> list[Json]:
    if callbacks is None:
        return []
    observer = Observer(owner, callbacks)
    return [
        {"position": key, "taskName": builder.serve(observer)} for key in by_position(callbacks)
    ]
