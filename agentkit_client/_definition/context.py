"""What a tool can know about the call that it serves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, cast

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    DepsT = TypeVar("DepsT", default=Any)
else:
    from typing import TypeVar

    DepsT = TypeVar("DepsT")  # defaults need Python 3.13, and only type checkers read them


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[DepsT]):
    """Passed to any tool parameter of this type, and hidden from the model.

    Write `ToolContext[Deps]` to give `deps` a type. A test can build one: every field has a
    default.

    Attributes:
        execution_id: The execution that calls; for a member of a team, the member's own.
        root_id: The run that was started, of which that execution may be a descendant.
        call_id: Unique to the call, and the same if it runs again because a process died.
            Use it as the idempotency key of a side effect.
        approved_by: Who approved this call, if the answer gave a name.
        credentials: The server's secrets that the tool or its agent asked for, by name.
        state: The run's `context`. Keys that the tool sets are kept for the agent's later turns.
        deps: The object of this process that was given to the runtime or the start as `deps`.
        private: The JSON data that the start gave as `private`. No model sees it.
        should_stop: What `cancelled` asks. A test passes its own.
    """

    execution_id: str = ""
    root_id: str = ""
    call_id: str = ""
    approved_by: str | None = None
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    deps: DepsT = field(default=cast(Any, None), repr=False)
    private: Mapping[str, Any] = field(default_factory=dict, repr=False)
    should_stop: Callable[[], bool] | None = field(default=None, repr=False, compare=False)

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the result any more.

        A thread cannot be interrupted, so a long `def` tool should look now and then, and return.
        """
        return self.should_stop is not None and self.should_stop()
