"""The contract between a definition, which says what a task means, and whoever runs it."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.handoffs import Turn
from agentkit_client._definition.parameters import Annotations, signature_of
from agentkit_client._definition.termination import Progress
from agentkit_client._server_loop.record.rulings import Ruling
from agentkit_client.results import AgentResult, Decision, ToolCall
from agentkit_client.wire import AgentConfig


class Job(Protocol):
    """One task, claimed from the server."""

    @property
    def execution_id(self) -> str: ...

    @property
    def call_id(self) -> str: ...

    @property
    def input(self) -> Mapping[str, Any]:
        """The task's input; a model's arguments are as the model wrote them."""

    @property
    def credentials(self) -> Mapping[str, str]: ...

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What a workflow of release 0.2.0 says about a tool call, beside its arguments."""

    def should_stop(self) -> bool:
        """Whether nobody waits for the output any more. Any thread may ask."""

    async def call(self, function: Callable[[], Any], *, timeout: float | None = None) -> Any:
        """Run the user's code: `async def` on the loop, anything else on a thread."""


class Record(Protocol):
    """The server's record, seen from one task."""

    async def context(self) -> ToolContext[Any]:
        """For a function of the user's. It may cost a request, to read the run's `private`."""

    async def prompt(self) -> str:
        """What the task's execution was asked."""

    async def progress(self) -> Progress:
        """The turns of the task's execution."""

    async def model_turn(self) -> Turn:
        """The last reply of the execution's own model, with the calls that it asked for."""

    async def own_turn(self, output: dict[str, Any]) -> Turn:
        """The turn of the task's whole execution, if that ended now with `output`."""

    async def last_turn(self) -> Turn | None:
        """The turn of the execution's latest child."""

    async def previous_turn(self) -> Turn | None:
        """The turn of whoever ran just before this execution, in an enclosing team."""

    async def rulings(self) -> list[Ruling]:
        """All within the task's execution, oldest first."""

    async def ruling_on_call(self) -> Ruling | None:
        """The ruling on the tool call that the task is, if one was made."""

    async def other_calls(self, tool: str) -> int:
        """How many calls of `tool`, in the whole run, may come before the task."""

    async def approval_of_turn(self) -> Mapping[str, Any] | None:
        """The answer that let the calls of the task's turn run, if a person was asked."""

    async def approved_calls(self) -> Sequence[ToolCall]:
        """What a person allowed at a plan's last pause."""

    async def choices(self) -> Sequence[str]:
        """What a person could select at the execution's last pause."""

    async def plan_decisions(self) -> Sequence[Decision]:
        """Those on the calls of the plan that this execution falls back from."""

    async def ask(self, agent: AgentConfig, prompt: str) -> AgentResult[Any]:
        """Run an agent that needs no worker, once however often the task is tried."""


class Worker(Protocol):
    """Serves the tasks of one name. Equal workers can stand in for each other."""

    @property
    def name(self) -> str: ...

    @property
    def portable(self) -> bool:
        """Whether any process with this code would serve a task alike, so that all may."""

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        """The task's output. An exception fails the task, and the server does not retry it."""


async def call_with_text(function: Callable[..., Any], text: str, job: Job, record: Record) -> Any:
    """Call an instructions, router or guardrail function, with a context if it takes one."""
    if name := _context_parameter(function):
        return await job.call(partial(function, text, **{name: await record.context()}))
    return await job.call(partial(function, text))


def _context_parameter(function: Callable[..., Any]) -> str | None:
    """It is known by its type or, since a lambda has no annotations, by the name `context`."""
    try:
        _, *others = signature_of(function).parameters.values()
    except ValueError:  # a built-in, such as `str.isascii`
        return None
    annotations = Annotations(function)
    for each in others:
        is_named = each.name == "context" and each.default is each.empty
        if is_named or annotations.is_context(each.annotation):
            return each.name
    return None


def is_module_level(function: Callable[..., Any]) -> bool:
    """Whether `function` can be imported by name, and so holds no one caller's state."""
    if not inspect.isfunction(function):
        return False
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    # Compared by identity, because functools.wraps lends a module's names to a closure.
    return function is getattr(found, "function", found)
