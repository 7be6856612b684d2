"""Plans: tool calls, and the order that they depend on."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.server_tools import Secret
from agentkit_client.errors import DefinitionError


@dataclass(frozen=True)
class Ref:
    """Stands for the value of an earlier step, at any depth of an operation's arguments."""

    step: str


@dataclass(frozen=True)
class Generate:
    """Has a model write an operation's arguments when its turn comes.

    Attributes:
        instructions: What to write.
        context: Data for the model, which may be or hold a `Ref`.
        output_schema: An example of the arguments. By default it follows the tool's signature.
        model: The agent's by default.
    """

    instructions: str
    _: KW_ONLY
    context: Any = None
    output_schema: Mapping[str, Any] | str | None = None
    model: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        if self.model is not None:
            names.check_model(self.model, "Generate")


@dataclass(frozen=True)
class Op:
    """One call of the tool named `tool`, with `args` or with arguments that a model generates."""

    tool: str
    args: Mapping[str, Any] = field(default_factory=dict)
    generate: Generate | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.tool, str):  # the tool itself will do
            name = getattr(self.tool, "name", None) or getattr(self.tool, "__name__", "")
            object.__setattr__(self, "tool", name)
        if not isinstance(self.args, Mapping):
            raise DefinitionError(f"operation {self.tool!r}: args must be a mapping")
        if self.args and self.generate:
            raise DefinitionError(f"operation {self.tool!r} takes args or generate, not both")


@dataclass(frozen=True)
class Step:
    """Operations that run in order. The step's value is what the last one returns.

    Attributes:
        depends_on: The steps that must end first. Steps that do not depend on each other may
            run at the same time.
        parallel: Run the operations at once. The value is then the list of their results.
    """

    id: str
    operations: Sequence[Op]
    _: KW_ONLY
    depends_on: Sequence[str] = ()
    parallel: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "operations", names.listed(self.operations))
        object.__setattr__(self, "depends_on", names.many(self.depends_on))
        if not self.operations or not all(isinstance(op, Op) for op in self.operations):
            raise DefinitionError(f"step {self.id!r} needs a list of at least one Op")
        for ref in _refs_in(
            [[op.args, op.generate and op.generate.context] for op in self.operations]
        ):
            if ref.step not in self.depends_on:
                raise DefinitionError(
                    f"step {self.id!r} uses Ref({ref.step!r}): add {ref.step!r} to its depends_on"
                )


@dataclass(frozen=True)
class Plan:
    """The steps for a plan-execute agent. Its result is the value of the last one listed."""

    steps: Sequence[Step]

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", names.listed(self.steps))
        if not self.steps or not all(isinstance(step, Step) for step in self.steps):
            raise DefinitionError("a plan needs a list of at least one Step")
        ids = [step.id for step in self.steps]
        for step in self.steps:
            if ids.count(step.id) > 1:
                raise DefinitionError(f"the plan has two steps named {step.id!r}")
            if unknown := [name for name in step.depends_on if name not in ids]:
                raise DefinitionError(f"step {step.id!r} depends on {unknown[0]!r}, no step's id")
        layers_of(self)


@dataclass(frozen=True)
class PlannerDocument:
    """A page that is fetched for the planner, as part of `planner_context`.

    Attributes:
        required: Whether the run fails if the page cannot be fetched.
        max_bytes: The rest of the page is cut off.
    """

    url: str
    _: KW_ONLY
    headers: Mapping[str, str | Secret] | None = field(default=None, repr=False)
    required: bool = True
    max_bytes: int = 16_384

    @property
    def secret_names(self) -> list[str]:
        """The secrets that its headers need."""
        return [each.name for each in (self.headers or {}).values() if isinstance(each, Secret)]


def _refs_in(value: Any) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _refs_in(item)


def layers_of(plan: Plan) -> list[list[Step]]:
    """The steps in groups, each of which depends only on the groups before it."""
    sorter = graphlib.TopologicalSorter({step.id: step.depends_on for step in plan.steps})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise DefinitionError(f"the plan has a cycle: {' -> '.join(error.args[1])}") from None
    layers = []
    while ready := sorter.get_ready():
        layers.append([step for step in plan.steps if step.id in ready])
        sorter.done(*ready)
    return layers
