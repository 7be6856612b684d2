"""The one building block: an agent, which may be a team of agents."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, Unpack, cast

from agentkit_client._definition import names, refusals
from agentkit_client._definition.callbacks import Callbacks
from agentkit_client._definition.commands import CliConfig, CodeExecutionConfig
from agentkit_client._definition.guardrails import Check, Guardrail, as_guardrails
from agentkit_client._definition.handoffs import Handoff
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import ServerTool, ServerToolOptions, object_schema
from agentkit_client._definition.strategy import Strategy as Strategy  # noqa: PLC0414
from agentkit_client._definition.termination import Termination
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError
from agentkit_client.results import OutputT

NextT = TypeVar("NextT")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Agent(Generic[OutputT]):
    """An agent's definition. It is immutable; `replace` makes a changed copy.

    A field that would have no effect raises `DefinitionError`.

    Attributes:
        name: Its name on the server, where a start or deploy replaces the last of that name.
        model: `provider/model`, such as `openai/gpt-4o`.
        instructions: The system prompt, or a function that makes it from each run's prompt.
        description: What other agents read when they choose this one; else its instructions.
        tools: Functions, plain or decorated with `@tool`, server tools and other agents.
        agents: The members, which make this agent a team.
        strategy: How the members take their turns.
        synthesize: Whether the model of a parallel or handoff team writes the final answer.
        router: An agent, or a function of the prompt, that names the member to run.
        handoffs: Swarm rules. A member's rules apply to its own turns, the team's to every turn.
        allowed_transitions: To whom each member of a swarm may transfer; by default to anyone.
        termination: Ends a loop of turns early.
        planner: Writes the plan of a plan-execute agent, unless the start brings one.
        planner_context: Notes and documents for the planner.
        fallback: Takes over if the plan is invalid or fails.
        guardrails: Checks on the prompt and the answer.
        callbacks: Functions that are told of each step.
        output_type: A msgspec, dataclass or pydantic type for `result.output`.
        max_turns: The most turns in one run; the server's default is 100.
        reasoning_effort: For a reasoning model, such as `low` or `high`.
        timeout: Seconds after which the server ends a run as `TIMED_OUT`.
        base_url: Another address for the model's provider. The server sends its key there.
        credentials: Server secrets for all its function tools, and those of its members.
        code_execution: Lets the model run code on this machine.
        cli_config: Lets the model run commands on this machine.
        include_contents: The server cannot hide the conversation, so `none` is refused.
        metadata: JSON data that is stored with the definition.
        stateful: Serve each run's tools only in the process that holds that run.
    """

    name: str
    model: str | None = None
    instructions: str | Callable[[str], str | Awaitable[str]] | None = None
    description: str | None = None
    tools: "Sequence[Callable[..., Any] | ServerTool | Agent[Any]]" = ()
    agents: "Sequence[Agent[Any]]" = ()
    strategy: Strategy = Strategy.HANDOFF
    synthesize: bool = True
    router: "Agent[Any] | Callable[[str], str | Awaitable[str]] | None" = None
    handoffs: Sequence[Handoff] = ()
    allowed_transitions: Mapping[str, Sequence[str]] | None = None
    termination: Termination | None = None
    planner: "Agent[Any] | None" = None
    planner_context: Sequence[str | PlannerDocument] = ()
    fallback: "Agent[Any] | None" = None
    guardrails: Sequence[Guardrail | Check] = ()
    callbacks: Callbacks | None = None
    output_type: type[OutputT] | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    timeout: float | None = None
    base_url: str | None = None
    credentials: Sequence[str] = ()
    code_execution: CodeExecutionConfig | None = None
    cli_config: CliConfig | None = None
    include_contents: str | None = None
    metadata: Mapping[str, Any] | None = None
    stateful: bool = False

    def __post_init__(self) -> None:
        names.check_agent_name(self.name)
        if self.strategy not in list(Strategy):
            raise self._error(f"strategy must be one of {', '.join(Strategy)}")
        tidied: dict[str, Any] = {
            "strategy": Strategy(self.strategy),
            "tools": tuple(map(_as_tool, names.listed(self.tools))),
            "guardrails": as_guardrails(self.guardrails, f"agent {self.name!r}"),
        }
        for field in ("agents", "handoffs", "planner_context", "credentials"):
            tidied[field] = names.listed(getattr(self, field))
        for field, value in tidied.items():
            object.__setattr__(self, field, value)
        self._check_types()
        refusals.check(self)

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

    def as_tool(self, **options: Unpack[ServerToolOptions]) -> ServerTool:
        """This agent as another's tool. It sees only the `request` that the caller writes."""
        defaults: ServerToolOptions = {"name": self.name, "description": self._summary}
        schema = object_schema({"request": "The task, with all that is needed to do it."})
        return ServerTool(kind="agent_tool", agent=self, schema=schema, **(defaults | options))

    @property
    def _summary(self) -> str:
        written = self.instructions if isinstance(self.instructions, str) else None
        return self.description or written or self.name

    @property
    def _tools(self) -> list[Tool[..., Any] | ServerTool]:
        """Those that were listed, and those that run code and commands."""
        local = [each._tool(self.name) for each in (self.code_execution, self.cli_config) if each]
        return [*cast("Sequence[Tool[..., Any] | ServerTool]", self.tools), *local]

    @property
    def _guardrails(self) -> tuple[Guardrail, ...]:
        return cast("tuple[Guardrail, ...]", self.guardrails)

    @property
    def _is_team(self) -> bool:
        return bool(self.agents) or self.strategy is Strategy.PLAN_EXECUTE

    @property
    def _needs_plan(self) -> bool:
        return self.strategy is Strategy.PLAN_EXECUTE and self.planner is None

    def _steps(self) -> "Sequence[Agent[Any]]":
        """A pipeline made by `then` is extended rather than nested, unless it has its own rules."""
        made_by_then = self.name == "_".join(member.name for member in self.agents)
        rules = ("guardrails", "handoffs", "timeout", "credentials", "metadata", "stateful")
        is_bare = not any(getattr(self, rule) for rule in rules)
        is_pipeline = made_by_then and self.strategy is Strategy.SEQUENTIAL
        return self.agents if is_pipeline and is_bare else [self]

    def _answering_for(self, team: "Agent[Any]") -> "Agent[Any]":
        """A member whose answer is the team's must be told the team's output type."""
        inherits = team.output_type not in (None, str) and self.output_type is None
        return self.replace(output_type=team.output_type) if inherits else self

    def _staff(self) -> "list[Agent[Any]]":
        """The agents that take turns within this one."""
        others = (self.router, self.planner, self.fallback)
        return [*self.agents, *(each for each in others if isinstance(each, Agent))]

    def _walk(self) -> "Iterator[Agent[Any]]":
        yield self
        called = [tool.agent for tool in self.tools if isinstance(tool, ServerTool) and tool.agent]
        for each in (*self._staff(), *called):
            yield from each._walk()

    def _check_types(self) -> None:
        expected: dict[str, tuple[Any, str]] = {
            "agents": (Agent, "Agent"),
            "planner": (Agent, "Agent"),
            "fallback": (Agent, "Agent"),
            "router": (Agent | Callable, "Agent or function"),
            "handoffs": (Handoff, "OnTextMention, OnToolResult or OnCondition"),
            "termination": (Termination, "Termination"),
            "planner_context": (str | PlannerDocument, "str or PlannerDocument"),
            "callbacks": (Callbacks, "Callbacks"),
            "credentials": (str, "str"),
            "code_execution": (CodeExecutionConfig, "CodeExecutionConfig"),
            "cli_config": (CliConfig, "CliConfig"),
        }
        for field, (kind, label) in expected.items():
            for item in names.listed(getattr(self, field)):
                if not isinstance(item, kind):
                    raise self._error(f"{field} takes {label}, not {type(item).__name__}")

    def _error(self, problem: str) -> DefinitionError:
        return DefinitionError(f"agent {self.name!r}: {problem}")


def _as_tool(item: Any) -> Tool[..., Any] | ServerTool:
    if isinstance(item, Agent):
        return item.as_tool()
    return item if isinstance(item, Tool | ServerTool) else Tool(item)
