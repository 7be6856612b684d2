"""Everything this package raises.

```text
AgentError
├── AgentAPIError            the server answered with an error
│   ├── AgentNotFoundError
│   ├── AgentAuthError
│   └── AgentBusyError
├── AgentConnectionError     no whole answer arrived
├── ModelError               a model gave no reply
├── MessageTooLargeError
├── SSEUnavailableError
├── AgentTimeoutError        also a TimeoutError
├── AgentRunError
├── AgentPausedError
├── NotWaitingError
├── OutputError
├── UnsupportedError
├── RuntimeClosedError
└── DefinitionError          also a ValueError
```
"""

from typing import Any

from agentkit_client._base_errors import AgentError as AgentError  # noqa: PLC0414
from agentkit_client._base_errors import OutputError as OutputError  # noqa: PLC0414
from agentkit_client._base_errors import _restore as _restore  # noqa: PLC0414 (old pickles name it)
from agentkit_client.results import AgentResult, Pause


class AgentAPIError(AgentError):
    """The server refused a request, or answered with something else than its API describes.

    Attributes:
        status: The HTTP status.
        code: The server's own name for the error, if it gave one.
        retry_after: The seconds that the server asked us to wait, if it did.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after


class AgentNotFoundError(AgentAPIError):
    """No such agent, execution, session or route."""


class AgentAuthError(AgentAPIError):
    """The credentials are missing, wrong or not enough."""


class AgentBusyError(AgentAPIError):
    """The server has no room for the request now."""


class AgentConnectionError(AgentError):
    """The server could not be reached, or its answer was cut.

    Attributes:
        maybe_applied: False only if the request certainly never reached the server.
    """

    def __init__(self, message: str, *, maybe_applied: bool) -> None:
        super().__init__(message)
        self.maybe_applied = maybe_applied


class ModelError(AgentError):
    """A model gave no reply. The message has the provider's own words, and never a key.

    Attributes:
        status: The provider's HTTP status, if it gave one.
        is_transient: Whether the same request may succeed later.
        is_context_full: Whether the request was too long for the model.
        retry_after: The seconds that the provider asked us to wait, if it did.
        attempts: How many times a model was asked, counting those of a `Fallback` together.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        is_transient: bool = False,
        is_context_full: bool = False,
        retry_after: float | None = None,
        attempts: int = 1,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.is_transient = is_transient
        self.is_context_full = is_context_full
        self.retry_after = retry_after
        self.attempts = attempts


class MessageTooLargeError(AgentError):
    """A reply or event is larger than `HttpOptions.max_message_bytes`."""


class SSEUnavailableError(AgentError):
    """The server, or something in front of it, will not stream events."""


class AgentTimeoutError(AgentError, TimeoutError):
    """A wait ran out of time. The run itself goes on.

    Attributes:
        execution_id: The run, or `None` if the time ran out before its start was confirmed.
    """

    def __init__(self, message: str, *, execution_id: str | None) -> None:
        super().__init__(message)
        self.execution_id = execution_id


class AgentRunError(AgentError):
    """The run failed, was cancelled or timed out on the server.

    Attributes:
        result: What the run had produced by then.
    """

    def __init__(self, result: AgentResult[Any]) -> None:
        reason = f": {result.reason}" if result.reason else ""
        super().__init__(f"run {result.execution_id} ended {result.status}{reason}")
        self.result = result


class AgentPausedError(AgentError):
    """The run needs a person, and the caller gave no `on_pause`. The run stays open.

    Attributes:
        pause: What the run is waiting for.
    """

    def __init__(self, pause: Pause) -> None:
        super().__init__(
            f"run {pause.root_id} is paused for {pause.kind} by agent {pause.agent_name!r}: "
            "pass on_pause=, or answer it through a handle"
        )
        self.pause = pause


class NotWaitingError(AgentError):
    """The pause that was to be answered is not open."""


class UnsupportedError(AgentError):
    """The server would accept the request and then ignore it, or has no such feature."""


class RuntimeClosedError(AgentError):
    """A runtime or client was used outside its `async with` block."""


class DefinitionError(AgentError, ValueError):
    """An agent, a tool or an argument cannot be used as it was given."""
