"""The contract between a definition, which says what a task means, and whoever runs it."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from agentkit_client._definition.record import Record


class Job(Protocol):
    """One task, claimed from the server."""

    @property
    def execution_id(self) -> str: ...

    @property
    def call_id(self) -> str: ...

    @property
    def input(self) -> Mapping[str, Any]:
        """The task's input; a model's arguments are as the model wrote them."""

    @property
    def credentials(self) -> Mapping[str, str]: ...

    async def call(self, function: Callable[[], Any], *, timeout: float | None = None) -> Any:
        """Run the user's code: `async def` on the loop, anything else on a thread."""


class Worker(Protocol):
    """Serves the tasks of one name. Equal workers can stand in for each other."""

    @property
    def name(self) -> str: ...

    @property
    def portable(self) -> bool:
        """Whether any process with this code would serve a task alike, so that all may."""

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        """The task's output. An exception fails the task, and the server does not retry it."""


def is_module_level(function: Callable[..., Any]) -> bool:
    """Whether `function` can be imported by name, and so holds no one caller's state."""
    if not inspect.isfunction(function):
        return False
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    # Compared by identity, because functools.wraps lends a module's names to a closure.
    return function is getattr(found, "function", found)
