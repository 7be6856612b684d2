"""What a tool can know about the call that it serves, and how it outlives its process."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, cast, overload

from agentkit_client.errors import DefinitionError, UnsupportedError

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    DepsT = TypeVar("DepsT", default=Any)
else:
    from typing import TypeVar

    DepsT = TypeVar("DepsT")  # defaults need Python 3.13, and only type checkers read them

P = ParamSpec("P")
T = TypeVar("T")


class Steps(Protocol):
    """What keeps a call's steps and waits."""

    async def step(
        self, name: str, function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any: ...

    async def sleep(self, seconds: float) -> None: ...

    async def wait_for(self, name: str, timeout: float | None) -> Any: ...

    async def progress(self, text: str) -> None: ...

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T: ...


class _NoJournal:
    """For a context that a test builds, and for what is no tool in a worker."""

    async def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        returned = function(*args, **kwargs)
        return await returned if inspect.isawaitable(returned) else returned

    async def sleep(self, seconds: float) -> None:
        raise UnsupportedError("only a tool that runs in a worker's loop can sleep")

    async def wait_for(self, name: str, timeout: float | None) -> Any:
        raise UnsupportedError("only a tool that runs in a worker's loop can wait for a message")

    async def progress(self, text: str) -> None:
        """Nobody is listening."""

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run(work)


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[DepsT]):
    """Passed to any tool parameter of this type, and hidden from the model.

    Write `ToolContext[Deps]` to give `deps` a type. A test can build one: every field has a
    default.

    After a crash, a `sleep` or a `wait_for`, a tool runs again from its first line. So put each
    side effect, and whatever may differ next time, in a `step`.

    Attributes:
        execution_id: The execution that calls; for a member of a team, the member's own.
        root_id: The run that was started, of which that execution may be a descendant.
        call_id: Unique to the call, and the same if it runs again because a process died.
            Use it as the idempotency key of a side effect.
        approved_by: Who approved this call, if the answer gave a name.
        credentials: The store's secrets that the tool or its agent asked for, by name.
        state: The run's `context`, which all its tools share. Changes to it are kept.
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
    _steps: Steps = field(default_factory=_NoJournal, repr=False, compare=False)

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the result any more.

        A thread cannot be interrupted, so a long `def` tool should look now and then, and return.
        """
        return self.should_stop is not None and self.should_stop()

    @property
    def blocking(self) -> "BlockingSteps":
        """`step`, `sleep`, `wait_for` and `progress` for a `def` tool."""
        return BlockingSteps(self)

    @overload
    async def step(
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...

    @overload
    async def step(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...

    async def step(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Call a function, plain or async, unless that was done before the tool last stopped.

        Its value is stored as JSON and comes back as its return type. An exception comes back too.
        """
        return await self._steps.step(message_name(name), function, args, kwargs)

    async def sleep(self, duration: float | timedelta) -> None:
        """Wait for some seconds or days. Meanwhile the run needs no process."""
        await self._steps.sleep(seconds_in(duration))

    async def wait_for(self, name: str, *, timeout: float | timedelta | None = None) -> Any:
        """The data of the next `handle.send(name, data)`, which may have come already.

        Raises:
            TimeoutError: None came in time.
        """
        seconds = None if timeout is None else seconds_in(timeout)
        return await self._steps.wait_for(message_name(name), seconds)

    async def progress(self, text: str) -> None:
        """Tell the run's readers how the tool is getting on, with a `progress` event."""
        await self._steps.progress(str(text))


@dataclass(frozen=True)
class BlockingSteps:
    """The methods of a `ToolContext` that wait, without `await`."""

    _context: ToolContext[Any]

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(self._context.step(name, function, *args, **kwargs))

    def sleep(self, duration: float | timedelta) -> None:
        self._wait(self._context.sleep(duration))

    def wait_for(self, name: str, *, timeout: float | timedelta | None = None) -> Any:
        return self._wait(self._context.wait_for(name, timeout=timeout))

    def progress(self, text: str) -> None:
        self._wait(self._context.progress(text))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            work.close()
            raise DefinitionError("context.blocking would stop the event loop: use `await context`")
        return self._context._steps.from_thread(work)


def message_name(name: str) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise DefinitionError(f"a step or a message needs some text for a name, not {name!r}")
    return name.strip()


def seconds_in(duration: float | timedelta) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or not math.isfinite(seconds):
        raise DefinitionError(f"a duration must be seconds or a timedelta, not {duration!r}")
    return max(seconds, 0)
