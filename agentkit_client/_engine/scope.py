"""One agent at work in a run."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

from agentkit_client import _codec
from agentkit_client._definition.callbacks import CallbackContext
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.functions import context_parameter
from agentkit_client._engine.code import shown
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.run import Run
from agentkit_client._engine.spec import AgentSpec, Named
from agentkit_client._run import user_code
from agentkit_client._run.supervisor import describe
from agentkit_client.models import File
from agentkit_client.results import Message, ToolCall

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Task:
    """What an agent is asked. `request` is the prompt before any member added to it."""

    prompt: str
    request: str
    history: Sequence[Message] = ()
    media: Sequence[File | str] = ()


@dataclasses.dataclass(kw_only=True)
class Scope:
    """The keys of its steps begin with its `path`.

    Attributes:
        budgets: Those that bind it, each with the path of the agent that it belongs to.
        peers: The members to whom its model may pass the conversation.
        is_called: Whether it is, or is within, an agent used as a tool.
        holds_text: Whether a guardrail, here or further out, has yet to pass what its model writes.
        turns: How many model calls it has begun.
    """

    run: Run
    agent: AgentSpec
    task: Task
    perform: "Callable[[Scope], Awaitable[e.Outcome]]"
    path: str = e.ROOT
    role: Literal["root", "member", "tool"] = "root"
    budgets: tuple[tuple[str, dict[str, float]], ...] = ()
    peers: Sequence[AgentSpec] = ()
    is_called: bool = False
    holds_text: bool = False
    turns: int = 0

    def __post_init__(self) -> None:
        if self.agent.budget:
            self.budgets += ((self.path, self.agent.budget),)
        if self.agent.sees_only_the_prompt:
            self.task = Task(self.task.request, self.task.request, media=self.task.media)
        self.holds_text |= bool(self.agent.guardrails_at("output"))

    @property
    def execution_id(self) -> str:
        return self.run.ledger.id_of(self.path)

    def key(self, name: str) -> str:
        return f"{self.path}.{name}"

    async def member(
        self, name: str, agent: AgentSpec, prompt: str, peers: Sequence[AgentSpec] = ()
    ) -> e.Outcome:
        """Have a member take a turn, which is the step `name`."""
        task = dataclasses.replace(self.task, prompt=prompt)
        within = dataclasses.replace(
            self, agent=agent, task=task, path=self.key(name), role="member", peers=peers, turns=0
        )
        return await self.perform(within)

    async def callee(self, call_key: str, agent: AgentSpec, request: str) -> e.Outcome:
        """Run an agent as a tool. It is given nothing but the request."""
        within = dataclasses.replace(
            self,
            agent=agent,
            task=Task(request, request),
            path=f"{call_key}.agent",
            role="tool",
            peers=(),
            is_called=True,
            turns=0,
        )
        return await self.perform(within)

    def context(self, **fields: Any) -> ToolContext[Any]:
        run = self.run
        fields.setdefault("credentials", self.secrets(self.agent.credentials))
        return ToolContext(
            execution_id=self.execution_id,
            root_id=run.id,
            state=run.state,
            deps=run.deps,
            private=_codec.to_json(run.start.private) if run.start.private else {},
            **fields,
        )

    def secrets(self, wanted: Sequence[str]) -> dict[str, str]:
        held = self.run.lease.secrets
        return {name: held[name] for name in wanted if name in held}

    async def call(self, key: str, name: Named, argument: object) -> Any:
        """Call one of the user's functions, with a context if it takes one. It must not raise."""
        function = await self.run.code(name, key)
        parameter = context_parameter(function)
        context = {parameter: self.context(call_id=self.run.ledger.id_of(key))} if parameter else {}
        await self.run.journal.flush()
        try:
            return await user_code.call(self.run, partial(function, argument, **context))
        except Exception as error:
            user_code.log_failure(shown(name), self.run.ledger.id_of(key), error)
            raise RunFailedError(f"its {shown(name)} raised {describe(error)}") from error

    async def consult(
        self, key: str, name: Named, argument: object, kind: type[T], convert: Callable[[Any], T]
    ) -> T:
        """The same as a step, whose value is what `convert` makes of the function's."""

        async def take() -> T:
            return convert(await self.call(key, name, argument))

        return await self.run.step(key, kind, take)

    async def notify(
        self,
        key: str,
        position: str,
        text: str = "",
        calls: Callable[[], Sequence[ToolCall]] = list,
    ) -> None:
        """Tell the callback at `position`, if there is one, of the step at `key`."""
        if callback := self.agent.callbacks.get(position):
            told = CallbackContext(
                position=position,
                agent_name=self.agent.name,
                execution_id=self.execution_id,
                prompt=self.task.prompt,
                text=text,
                tool_calls=calls(),
            )
            await self.consult(f"{key}.{position}", callback, told, bool, lambda _: True)

    async def instructions(self) -> str:
        if not (function := self.agent.instructions_function):
            return self.agent.instructions
        return await self.consult(
            self.key("instructions"), function, self.task.prompt, str, _as_text
        )


def _as_text(returned: object) -> str:
    if not isinstance(returned, str):
        raise RunFailedError(f"its instructions must be text, not {returned!r}")
    return str(_codec.sendable(returned))
