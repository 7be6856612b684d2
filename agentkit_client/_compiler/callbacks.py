"""The workers that call an agent's callbacks and its instructions function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agentkit_client._compiler.rule_worker import RuleWorker, own_prompt
from agentkit_client._compiler.worker import Job, Record, call_with_text
from agentkit_client._definition.callbacks import CallbackContext, Callbacks, by_position
from agentkit_client._definition.escaping import inert
from agentkit_client._definition.handoffs import Turn


class Observer(RuleWorker, frozen=True):
    role = "callbacks"
    tag = "Observer"
    callbacks: Callbacks

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        position = job.input["callback_position"]
        if callback := by_position(self.callbacks).get(position):
            is_early = position in ("before_agent", "before_model")
            turn = Turn(agent_name=self.owner) if is_early else await record.model_turn()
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


class Instructor(RuleWorker, frozen=True):
    role = "instructions"
    tag = "Instructor"
    function: Callable[..., Any]

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        text = await call_with_text(self.function, own_prompt(job.input.get("prompt")), job, record)
        if not isinstance(text, str):
            raise TypeError(f"the instructions of {self.owner!r} must be text, not {text!r}")
        return {"result": inert(text)}
