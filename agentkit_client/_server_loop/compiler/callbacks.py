"""The workers that call an agent's callbacks and its instructions function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agentkit_client._definition.callbacks import CallbackContext, Callbacks, by_position
from agentkit_client._definition.escaping import hide_secret_references
from agentkit_client._definition.handoffs import Turn
from agentkit_client._server_loop.compiler.worker import (
    Job,
    Record,
    RuleWorker,
    call_with_text,
    own_prompt,
)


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
