"""The one building block: an agent, which may be a team of agents."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeAlias, TypeVar, Unpack

from agentkit_client._definition import names, refusals
from agentkit_client._definition.budget import Budget
from agentkit_client._definition.callbacks import Callbacks
from agentkit_client._definition.commands import CliConfig, CodeExecutionConfig
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.guardrails import Check, Guardrail, as_guardrails
from agentkit_client._definition.handoffs import Handoff, Turn
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import ServerTool, ServerToolOptions, object_schema
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import refusal, summary_of
from agentkit_client._definition.termination import Termination
from agentkit_client._definition.tool import Tool
from agentkit_client.models import Model, ModelMessage
from agentkit_client.models._calling import is_model
from agentkit_client.results import OutputT

if TYPE_CHECKING:
    from typing_extensions import TypeForm
else:
    TypeForm = type  # which takes a union too, and which only type checkers read


class ForeignModel(Protocol):
    """A model of pydantic-ai."""

    @property
    def model_name(self) -> str: ...


NextT = TypeVar("NextT")
PromptFunction: TypeAlias = (
    Callable[[str], str | Awaitable[str]] | Callable[[str, ToolContext[Any]], str | Awaitable[str]]
)
AnyModel: TypeAlias = str | Model | ForeignModel
Shortener: TypeAlias = Callable[
    [list[ModelMessage]], list[ModelMessage] | Awaitable[list[ModelMessage]]
]
Gate: TypeAlias = (
    Callable[[str], bool | Awaitable[bool]]
    | Callable[[str, ToolContext[Any]], bool | Awaitable[bool]]
)

_UNTYPED: Any = None
_STEPS_ARE_CHAINED = "_steps_are_chained"  # noted on what `then` returns, to spare it a check
_RULES_OF_A_PIPELINE = (
    *("guardrails", "handoffs", "callbacks", "gate", "include_contents", "max_turns"),
    *("timeout", "budget", "credentials", "metadata", "stateful"),
)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Agent(Generic[OutputT]):
    """An agent's definition. It is immutable; `replace` makes a changed copy.

    A field that would have no effect raises `DefinitionError`.

    Attributes:
        name: What it is deployed, started and listed by.
        model: `provider/model`, such as `openai/gpt-4o`, or a model object. A function of the
            `ToolContext` may give either, and is asked before each model call.
        instructions: The system prompt, or a function that makes it from each run's prompt.
            Like a router or a guardrail, the function may also take a `ToolContext`.
        description: What other agents read when they choose this one; else its instructions.
        tools: Functions, plain or decorated with `@tool`, server tools and other agents.
        agents: The members, which make this agent a team.
        strategy: How the members take their turns.
        synthesize: Whether the model of a parallel or handoff team writes the final answer.
        router: An agent, or a function of the prompt, that names the member to run.
        handoffs: Swarm rules. A member's rules apply to its own turns, the team's to every turn.
        allowed_transitions: To whom each member of a swarm may transfer; by default to anyone.
        termination: Ends a loop of turns early.
        stop_when: A function of the latest `Turn`. The loop ends when it returns true.
        gate: For a step of a pipeline, a function of its answer. If that returns false, the later
            steps are skipped.
        required_tools: The names of tools that must have succeeded before the agent may answer.
        prefill_tools: Is refused. Call the tool's function in an instructions function instead.
        planner: Writes the plan of a plan-execute agent, unless the start brings one.
        planner_context: Notes and documents for the planner.
        fallback: Takes over if the plan is invalid or fails.
        guardrails: Checks on the prompt and the answer.
        callbacks: Functions that are told of each step.
        output_type: The type of `result.output`: any that a tool's parameter may have.
        output_retries: How often the model is shown why its answer does not fit `output_type`,
            and asked again.
        on_full_context: Is given the messages when the model says that its context is full, and
            returns shorter ones. By default, older tool results and turns are left out.
        budget: The most tokens, model calls and tool calls for this agent and all within it.
        max_turns: The most turns in one run; 100 by default. A team that has no
            loop of its own applies it to each of its members.
        reasoning_effort: For a reasoning model, such as `low` or `high`.
        model_timeout: Seconds after which a model call is given up and made again; 660 by default.
        thinking_budget_tokens: The most tokens that an Anthropic or Gemini model thinks for.
        timeout: Seconds after which a run ends as `TIMED_OUT`.
        base_url: Another address for the model's provider. The provider's key is sent there.
        credentials: Server secrets for all its function tools, and those of its members.
        code_execution: Lets the model run code on this machine.
        cli_config: Lets the model run commands on this machine.
        include_contents: With `none`, the agent sees the run's prompt, but no `history` and none
            of the other members' answers.
        metadata: JSON data that is stored with the definition.
        stateful: Serve each run's tools only in the process that holds that run.
        on_server: Have Conductor compile the agent and call its model, with no process of yours
            unless it holds a function. It applies to all the agents within this one.
    """

    name: str
    model: AnyModel | Callable[[ToolContext[Any]], AnyModel | Awaitable[AnyModel]] | None = None
    instructions: str | PromptFunction | None = None
    description: str | None = None
    tools: "Sequence[Callable[..., Any] | ServerTool | Agent[Any]]" = ()
    agents: "Sequence[Agent[Any]]" = ()
    strategy: Strategy = Strategy.HANDOFF
    synthesize: bool = True
    router: "Agent[Any] | PromptFunction | None" = None
    handoffs: Sequence[Handoff] = ()
    allowed_transitions: Mapping[str, Sequence[str]] | None = None
    termination: Termination | None = None
    stop_when: Callable[[Turn], bool | Awaitable[bool]] | None = None
    gate: Gate | None = None
    required_tools: Sequence[str] = ()
    prefill_tools: None = None
    planner: "Agent[Any] | None" = None
    planner_context: Sequence[str | PlannerDocument] = ()
    fallback: "Agent[Any] | None" = None
    guardrails: Sequence[Guardrail | Check] = ()
    callbacks: Callbacks | None = None
    # Beside `| None`, mypy would infer only the first class of a union.
    output_type: TypeForm[OutputT] = _UNTYPED
    output_retries: int = 0
    on_full_context: Shortener | None = None
    budget: Budget | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    thinking_budget_tokens: int | None = None
    model_timeout: int | None = None
    timeout: float | None = None
    base_url: str | None = None
    credentials: Sequence[str] = ()
    code_execution: CodeExecutionConfig | None = None
    cli_config: CliConfig | None = None
    include_contents: str | None = None
    metadata: Mapping[str, Any] | None = None
    stateful: bool = False
    on_server: bool = False

    def __post_init__(self) -> None:
        names.check_agent_name(self.name)
        if self.strategy not in list(Strategy):
            raise refusal(self, f"strategy must be one of {', '.join(Strategy)}")
        tidied: dict[str, Any] = {
            "strategy": Strategy(self.strategy),
            "tools": tuple(map(_as_tool, names.listed(self.tools))),
            "guardrails": as_guardrails(self.guardrails, f"agent {self.name!r}"),
        }
        for field in ("agents", "handoffs", "planner_context", "credentials", "required_tools"):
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
        earlier, later = tuple(_steps_of(self)), tuple(_steps_of(following))
        name = f"{self.name}_{following.name}"
        # Checking all the steps at each link would make a long chain slow to build. The earlier
        # ones have passed, and a new one can clash with them only if its name is within theirs.
        may_clash = any(f"_{step.name}_" in f"_{self.name}_" for step in later)
        unchecked = 0 if may_clash else max(len(earlier) - 2, 0)
        checked = earlier[unchecked:] + later
        pipeline = Agent(
            name="_".join(step.name for step in checked),
            model=self.model,
            agents=checked,
            strategy=Strategy.SEQUENTIAL,
            output_type=following.output_type,
            on_server=self.on_server or following.on_server,
        )
        vars(pipeline).update({"name": name, "agents": earlier + later, _STEPS_ARE_CHAINED: True})
        return pipeline

    __rshift__ = then

    def as_tool(self, **options: Unpack[ServerToolOptions]) -> ServerTool:
        """This agent as another's tool. It sees only the `request` that the caller writes."""
        defaults: ServerToolOptions = {"name": self.name, "description": summary_of(self)}
        schema = object_schema({"request": "The task, with all that is needed to do it."})
        return ServerTool.of("agent_tool", defaults | options, agent=self, schema=schema)

    def _check_types(self) -> None:
        expected: dict[str, tuple[Any, str]] = {
            "agents": (Agent, "Agent"),
            "planner": (Agent, "Agent"),
            "fallback": (Agent, "Agent"),
            "router": (Agent | Callable, "Agent or function"),
            "handoffs": (Handoff, "OnTextMention, OnToolResult or OnCondition"),
            "termination": (Termination, "Termination"),
            "stop_when": (Callable, "a function"),
            "gate": (Callable, "a function"),
            "on_full_context": (Callable, "a function"),
            "required_tools": (str, "the names of tools"),
            "thinking_budget_tokens": (int, "int"),
            "model_timeout": (int, "int"),
            "planner_context": (str | PlannerDocument, "str or PlannerDocument"),
            "callbacks": (Callbacks, "Callbacks"),
            "budget": (Budget, "Budget"),
            "output_retries": (int, "int"),
            "credentials": (str, "str"),
            "code_execution": (CodeExecutionConfig, "CodeExecutionConfig"),
            "cli_config": (CliConfig, "CliConfig"),
        }
        if not (isinstance(self.model, str | None) or callable(self.model) or is_model(self.model)):
            given = type(self.model).__name__
            raise refusal(self, f"model takes 'provider/model', a model or a function, not {given}")
        for field, (kind, label) in expected.items():
            for item in names.listed(getattr(self, field)):
                if not isinstance(item, kind):
                    raise refusal(self, f"{field} takes {label}, not {type(item).__name__}")


def _steps_of(agent: Agent[Any]) -> Sequence[Agent[Any]]:
    """A pipeline made by `then` is extended rather than nested, unless it has its own rules."""
    if _STEPS_ARE_CHAINED in vars(agent):
        return agent.agents
    has_rules = any(getattr(agent, rule) for rule in _RULES_OF_A_PIPELINE)
    if agent.strategy is not Strategy.SEQUENTIAL or has_rules:
        return [agent]
    made_by_then = agent.name == "_".join(step.name for step in agent.agents)
    return agent.agents if made_by_then else [agent]


def _as_tool(item: Any) -> Tool[..., Any] | ServerTool:
    if isinstance(item, Agent):
        return item.as_tool()
    return item if isinstance(item, Tool | ServerTool) else Tool(item)
