"""Limits on what a run may spend."""

import math
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from agentkit_client.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that an agent and all within it may spend.

    A run that would pass a limit ends with `ok=False` and `finish_reason="BUDGET"`. Agents that
    run at the same time draw on the same budget.

    Attributes:
        tokens: Prompt and completion tokens. They are known only after a model call, so one call
            can pass the limit; its answer and its tool calls are then dropped.
        model_calls: Calls of a model. One that is tried several times counts once.
        tool_calls: If a turn asks for more than are left, none of that turn's calls runs.
        cost: US dollars, known as tokens are. A model whose prices are not known fails the run.
    """

    tokens: int | None = None
    model_calls: int | None = None
    tool_calls: int | None = None
    cost: float | Decimal | None = None

    def __post_init__(self) -> None:
        if not limits_of(self):
            raise DefinitionError("a Budget needs tokens, model_calls, tool_calls or cost")
        for name, limit in limits_of(self).items():
            kind, label = (int | float, "an amount") if name == "cost" else (int, "a whole number")
            if isinstance(limit, bool) or not isinstance(limit, kind) or not 0 <= limit < math.inf:
                raise DefinitionError(f"Budget.{name} must be {label}, not {limit!r}")


def limits_of(budget: Budget) -> dict[str, Any]:
    given = {name: limit for name, limit in asdict(budget).items() if limit is not None}
    return {
        name: float(each) if isinstance(each, Decimal) else each for name, each in given.items()
    }
