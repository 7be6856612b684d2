"""What our own workers share: a view of the record, and a name that follows from their rules."""

import abc
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

from agentkit_client._definition import names
from agentkit_client._definition.record import Record
from agentkit_client._definition.signature import annotated_part
from agentkit_client._definition.worker import Job, is_module_level

SHARED = "agentkit"  # owns the workers that have no rules, so that all agents share their queues
NO_PREVIOUS_OUTPUT = "(none)"  # the result of a step that only lets the next one run


@dataclasses.dataclass(frozen=True)
class RecordWorker(abc.ABC):
    """A worker that consults the record. A runtime says where, before it serves one."""

    _record_of: Callable[[Job], Record] | None = dataclasses.field(
        default=None, kw_only=True, compare=False, repr=False
    )

    def reading(self, record_of: Callable[[Job], Record]) -> Self:
        return dataclasses.replace(self, _record_of=record_of)

    async def handle(self, job: Job) -> dict[str, Any]:
        assert self._record_of is not None
        return await self.serve(job, self._record_of(job))

    @abc.abstractmethod
    async def serve(self, job: Job, record: Record) -> dict[str, Any]:
        """The task's output."""


@dataclasses.dataclass(frozen=True)
class Helper(RecordWorker):
    """Its fields are its rules. They are part of its name, so two agents that differ only in
    their rules never serve each other's tasks, and every process arrives at the same name.
    """

    role: ClassVar[str]
    owner: str

    @functools.cached_property
    def name(self) -> str:
        described = " ".join(map(_spelling, leaves(self)))
        return names.helper(self.owner, f"{self.role}_{names.digest(described)}")

    @property
    def portable(self) -> bool:
        return is_portable(self)


def own_prompt(prompt: str | None) -> str:
    """A prompt without what the server adds to it after a step of ours."""
    return (prompt or "").removesuffix(f"\n\nPrevious agent output:\n{NO_PREVIOUS_OUTPUT}")


def is_portable(rules: object) -> bool:
    return all(is_module_level(leaf) for leaf in leaves(rules) if callable(leaf))


def leaves(rules: Any) -> Iterator[object]:
    """The plain values and the user's functions within our own classes."""
    is_ours = type(rules).__module__.startswith("agentkit_client._definition.")
    if is_ours and dataclasses.is_dataclass(rules):
        yield type(rules).__name__
        for field in dataclasses.fields(rules):
            # Defaults are left out, so that a field added later renames no deployed worker.
            if field.compare and (value := getattr(rules, field.name)) != field.default:
                yield field.name
                yield from leaves(value)
    elif isinstance(rules, tuple):
        for item in rules:
            yield from leaves(item)
    else:
        yield rules


def _spelling(leaf: object) -> str:
    if isinstance(leaf, re.Pattern):
        return f"{leaf.pattern!r}/{int(leaf.flags)}"
    return annotated_part(leaf).__qualname__ if callable(leaf) else repr(leaf)
