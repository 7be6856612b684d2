"""Limits on what a run may spend."""

from dataclasses import asdict, dataclass

from agentkit_client.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that an agent and all within it may spend. The server enforces it by itself.

    A run that would pass a limit ends with `ok=False` and `finish_reason="BUDGET"`. Agents that
    run at the same time each get an equal part of what is left.

    Attributes:
        tokens: Prompt and completion tokens. They are known only after a model call, so one call
            can pass the limit; its answer and its tool calls are then dropped.
        model_calls: Calls that a model answered.
        tool_calls: If a turn asks for more than are left, none of that turn's calls runs.
    """

    tokens: int | None = None
    model_calls: int | None = None
    tool_calls: int | None = None

    def __post_init__(self) -> None:
        if not limits_of(self):
            raise DefinitionError("a Budget needs tokens, model_calls or tool_calls")
        for name, limit in limits_of(self).items():
            if isinstance(limit, bool) or not isinstance(limit, int) or limit < 0:
                raise DefinitionError(f"Budget.{name} must be a whole number, not {limit!r}")


def limits_of(budget: Budget) -> dict[str, int]:
    return {name: limit for name, limit in asdict(budget).items() if limit is not None}
