"""The one building block: an agent, which may be a team of agents."""

import dataclasses
import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

from agentkit_client._definition import names
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError
from agentkit_client.results import OutputT

NextT = TypeVar("NextT")


class Strategy(enum.StrEnum):
    """How a team's members take their turns."""

    HANDOFF = "handoff"
    SEQUENTIAL = "sequential"
    PARALLEL = "parallel"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Agent(Generic[OutputT]):
    """An agent's definition. It is immutable; `replace` makes a changed copy.

    Attributes:
        name: Its name on the server, where a start or deploy replaces the last of that name.
        model: `provider/model`, such as `openai/gpt-4o`.
        instructions: The system prompt.
        tools: Functions, plain or decorated with `@tool`.
        agents: The members, which make this agent a team.
        output_type: A msgspec, dataclass or pydantic type for `result.output`.
        max_turns: The most model turns in one run.
        timeout: Seconds after which the server ends a run as `TIMED_OUT`.
        stateful: Serve each run's tools only in the process that holds that run.
    """

    name: str
    model: str | None = None
    instructions: str | None = None
    description: str | None = None
    tools: Sequence[Callable[..., Any]] = ()
    agents: "Sequence[Agent[Any]]" = ()
    strategy: Strategy = Strategy.HANDOFF
    synthesize: bool = True
    output_type: type[OutputT] | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    timeout: float | None = None
    stateful: bool = False

    def __post_init__(self) -> None:
        names.check_agent_name(self.name)
        if self.model is not None:
            names.check_model(self.model, f"agent {self.name!r}")
        if self.strategy not in list(Strategy):
            raise self._error(f"strategy must be one of {', '.join(Strategy)}")
        object.__setattr__(self, "strategy", Strategy(self.strategy))
        tools = tuple(item if isinstance(item, Tool) else Tool(item) for item in self.tools)
        object.__setattr__(self, "tools", tools)
        object.__setattr__(self, "agents", tuple(self.agents))
        if not all(isinstance(member, Agent) for member in self.agents):
            raise self._error("each of its agents must be an Agent")
        self._check_unique("tools", [item.name for item in tools])
        self._check_unique("agents", [member.name for member in self.agents])
        for limit in ("max_turns", "max_tokens", "timeout"):
            if (value := getattr(self, limit)) is not None and value <= 0:
                raise self._error(f"{limit} must be above zero")
        if self.model is None and not self.agents:
            raise self._error("it needs a model, such as 'openai/gpt-4o'")

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r}, model={self.model!r}, ...)"

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def then(self, following: "Agent[NextT]") -> "Agent[NextT]":
        """A pipeline in which `following` gets the prompt and this agent's answer; also `>>`."""
        return Agent(
            name=f"{self.name}_{following.name}",
            model=self.model,
            agents=[*self._steps(), *following._steps()],
            strategy=Strategy.SEQUENTIAL,
            output_type=following.output_type,
        )

    __rshift__ = then

    def _steps(self) -> "Sequence[Agent[Any]]":
        """A pipeline made by `then` is extended rather than nested."""
        made_by_then = self.name == "_".join(member.name for member in self.agents)
        return self.agents if made_by_then and self.strategy is Strategy.SEQUENTIAL else [self]

    def _walk(self) -> "Iterator[Agent[Any]]":
        yield self
        for member in self.agents:
            yield from member._walk()

    def _check_unique(self, field: str, given: list[str]) -> None:
        for name in given:
            if given.count(name) > 1:
                raise self._error(f"two of its {field} are named {name!r}")

    def _error(self, problem: str) -> DefinitionError:
        return DefinitionError(f"agent {self.name!r}: {problem}")
