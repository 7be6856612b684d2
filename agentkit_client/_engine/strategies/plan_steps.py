"""Carrying out the steps of a plan."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec

from agentkit_client import _codec
from agentkit_client._answer import answer_request, find_answer
from agentkit_client._definition.plan import Generate, Op, Plan, Ref, Step
from agentkit_client._definition.plan_json import Hook
from agentkit_client._engine import budgets
from agentkit_client._engine.branches import together
from agentkit_client._engine.calls.batch import make_calls
from agentkit_client._engine.calls.toolbox import Toolbox
from agentkit_client._engine.chat import Chat
from agentkit_client._engine.endings import STOPPED, HaltedError, RejectedError, RunFailedError
from agentkit_client._engine.scope import Scope, Task
from agentkit_client._engine.spec import ModelSpec
from agentkit_client._engine.strategies import conditions
from agentkit_client._engine.turns import unfinished
from agentkit_client.models import Call


class _TooLarge(NamedTuple):
    """Stands for a result that was cut. No model is there to read the note on it."""

    tool: str


class PlanRun:
    """Each step begins as soon as those that it depends on have ended."""

    def __init__(self, scope: Scope, toolbox: Toolbox) -> None:
        self._scope = scope
        self._toolbox = toolbox
        self._values: dict[str, Any] = {}
        self._numbers: dict[int, int] = {}

    async def carry_out(self, plan: Plan, hooks: Mapping[str, list[Hook]]) -> Any:
        operations = [op for step in plan.steps for op in step.operations]
        self._numbers = {id(op): number for number, op in enumerate(operations, 1)}
        await self._go_on(plan, [step for step in plan.steps if not step.depends_on])
        if "validation" in hooks:
            return await self._validated(hooks)
        return _whole(self._values[plan.steps[-1].id])

    async def _go_on(self, plan: Plan, ready: list[Step]) -> None:
        """Whichever of a step's dependencies ends last begins it."""
        while len(ready) == 1:  # a long chain must not recurse
            await self._take(ended := ready[0])
            ready = [
                step
                for step in plan.steps
                if ended.id in step.depends_on and self._values.keys() >= set(step.depends_on)
            ]
        if ready:
            await together([partial(self._go_on, plan, [step]) for step in ready])

    async def _take(self, step: Step) -> None:
        jobs = [partial(self._operate, op) for op in step.operations]
        values = await together(jobs) if step.parallel else [await job() for job in jobs]
        self._values[step.id] = values if step.parallel else values[-1]

    async def _operate(self, op: Op) -> Any:
        number = self._numbers[id(op)]
        name = f"op{number}"
        args = await self._generated(name, number, op, op.generate) if op.generate else op.args
        args = self._filled(args)
        if self._toolbox.tools[op.tool].kind in ("agent_tool", "human"):  # which read any value
            args = {key: _codec.to_text(value) for key, value in args.items()}
        return await self._call(name, op.tool, args)

    async def _call(self, name: str, tool: str, args: Any) -> Any:
        scope, call = self._scope, Call("", tool, _codec.to_text(args))
        key = scope.key(f"plan.{name}")
        if await scope.run.was_stopped_before(key):
            raise HaltedError(STOPPED)
        budgets.charge(scope, f"{key}.charge", None, 1)
        batch = await make_calls(scope, self._toolbox, key, [call], may_retry=False)
        if batch.is_rejected:
            raise RejectedError(batch.rejection or f"a person rejected the plan's call of {tool}")
        (made,) = batch.made()
        if made.error is not None:
            raise RunFailedError(f"the plan's call {made} failed. {made.error}", may_retry=False)
        return _TooLarge(tool) if batch.has_cut_result else made.result

    async def _generated(self, name: str, number: int, op: Op, generate: Generate) -> Any:
        tool = self._toolbox.tools[op.tool]
        example = generate.output_schema and _codec.to_text(generate.output_schema)
        form = (
            f"Write them as JSON alone, like this: {example}"
            if example
            else answer_request(tool.schema)
        )
        instructions = (
            f"Write the arguments for a call of {tool.name}: {tool.description}\n\n{form}"
        )
        context = self._filled(generate.context)
        prompt = generate.instructions
        prompt += "" if context is None else f"\n\nContext:\n{_codec.to_text(context)}"

        # Operations may run at once, so each has its number for a turn.
        scope = dataclasses.replace(self._scope, turns=number)
        scope.task = Task(prompt, prompt)
        chat, key = Chat(scope, instructions, prompt), scope.key(f"plan.{name}.args")
        settings = msgspec.structs.replace(
            chat.model.settings, max_tokens=generate.max_tokens, temperature=generate.temperature
        )
        model = ModelSpec(name=generate.model) if generate.model else chat.model
        chat.model = msgspec.structs.replace(model, settings=settings)
        reply = await chat.reply(key)
        budgets.charge(scope, f"{key}.charge", reply, 0)
        try:
            if not (problem := unfinished(scope, reply)):
                return find_answer(reply.text, dict[str, Any])
        except msgspec.ValidationError as error:
            problem = str(error)
        raise RunFailedError(
            f"no arguments were written for {tool.name}: {problem}", may_retry=False
        )

    def _filled(self, value: Any) -> Any:
        if isinstance(value, Ref):
            return _whole(self._values[value.step])
        if isinstance(value, Mapping):
            return {key: self._filled(item) for key, item in value.items()}
        return [self._filled(item) for item in value] if isinstance(value, list) else value

    async def _validated(self, hooks: Mapping[str, list[Hook]]) -> str:
        failed = [
            check.tool
            for index, check in enumerate(hooks["validation"])
            if not conditions.holds(
                check.success_condition,
                _whole(await self._call(f"check{index}", check.tool, check.args)),
            )
        ]
        for index, hook in enumerate(hooks.get("on_failure" if failed else "on_success", ())):
            await self._call(f"hook{index}", hook.tool, hook.args)
        if failed:
            raise RunFailedError(f"the plan failed the validation of {failed[0]}", may_retry=False)
        return "passed"


def _whole(value: Any) -> Any:
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, _TooLarge):
            reason = f"the plan needs the result of {each.tool}, which was too large to keep"
            raise RunFailedError(reason, may_retry=False)
    return value
