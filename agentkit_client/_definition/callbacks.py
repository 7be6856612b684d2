"""Functions that are told of an agent's steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from agentkit_client.errors import DefinitionError
from agentkit_client.results import ToolCall


@dataclass(frozen=True, kw_only=True)
class CallbackContext:
    """What a callback is told.

    Attributes:
        position: The name of the callback, such as `after_model`.
        prompt: What the agent was asked.
        text: What the model last said; empty before a model call.
        tool_calls: The calls that the model last asked for; with results in `after_tool`.
    """

    position: str
    agent_name: str
    execution_id: str = ""
    prompt: str = field(default="", repr=False)
    text: str = field(default="", repr=False)
    tool_calls: Sequence[ToolCall] = ()


Callback: TypeAlias = Callable[[CallbackContext], object]


@dataclass(frozen=True, kw_only=True)
class Callbacks:
    """Functions, plain or async, that take a `CallbackContext`. The run waits for each.

    They observe: what they return is dropped, and an exception fails the run. `before_tool` and
    `after_tool` are called once for all the calls of a turn.
    """

    before_agent: Callback | None = None
    after_agent: Callback | None = None
    before_model: Callback | None = None
    after_model: Callback | None = None
    before_tool: Callback | None = None
    after_tool: Callback | None = None

    def __post_init__(self) -> None:
        for position, function in by_position(self).items():
            if not callable(function):
                raise DefinitionError(f"the callback {position} must be a function")


def by_position(callbacks: Callbacks) -> dict[str, Callback]:
    return {position: given for position, given in vars(callbacks).items() if given is not None}
