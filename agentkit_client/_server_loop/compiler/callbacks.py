"""An agent's callbacks and instructions function: their workers, and a team's tasks for them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.callbacks import CallbackContext, Callbacks, by_position
from agentkit_client._definition.escaping import inert
from agentkit_client._definition.handoffs import Turn
from agentkit_client._definition.structure import takes_own_turns
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.rule_worker import RuleWorker, own_prompt
from agentkit_client._server_loop.compiler.worker import Job, Record, call_with_text
from agentkit_client._server_loop.compiler.workflow import (
    Json,
    leave_settings,
    need,
    replace,
    settings_of,
    step,
)
from agentkit_client.wire import AgentConfig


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
        if "team_output" in job.input:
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
        return {"result": inert(f"{text}\n\n{self.duty}" if self.duty else text)}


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


def add_team_callbacks(
    builder: Builder, team: Agent[Any], config: AgentConfig, *, is_outermost: bool
) -> None:
    """`after_agent` goes outside the team's guardrails, so that it is told the fixed answer."""
    added = [
        task
        for task in observer_tasks(builder, team.name, team.callbacks)
        if (task["position"] == "after_agent") == is_outermost
        and (task["position"].endswith("_agent") or takes_own_turns(team))
    ]
    config.callbacks = [*config.callbacks, *added]
    if added and builder.profile.ignores_team_callbacks:
        builder.needs_amendment("a team's callbacks")
        leave_settings(config, callbacks=config.callbacks)


def insert_team_callbacks(workflow: Json) -> None:
    """Puts each where the server puts that of a lone agent."""
    tasks, name = workflow["tasks"], workflow["name"]
    for callback in settings_of(workflow).get("callbacks", ()):
        position = callback["position"]
        inputs = {"callback_position": position}
        task = step("SIMPLE", f"{name}_{position}", inputs, name=callback["taskName"])
        when, _, subject = position.partition("_")
        if subject == "model":
            call = need(tasks, f"{name}_llm")
            replace(tasks, call, *((task, call) if when == "before" else (call, task)))
            continue
        steps = tasks
        if subject == "tool":
            steps = need(tasks, f"{name}_tool_router")["decisionCases"]["tool_call"]
        steps.insert(0 if when == "before" else len(steps), task)
        if position == "after_agent":
            output = workflow["outputParameters"]
            inputs["team_output"] = {key: output.get(key) for key in ("result", "finishReason")}
