"""What our own workers share: a name that follows from their rules."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec

from agentkit_client._definition import names
from agentkit_client._definition.record import Record
from agentkit_client._definition.signature import annotated_part
from agentkit_client._definition.worker import Job, is_module_level

SHARED = "agentkit"  # owns the workers that have no rules, so that all agents share their queues
NO_PREVIOUS_OUTPUT = "(none)"  # the result of a step that only lets the next one run


class Helper(msgspec.Struct, frozen=True, dict=True):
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

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        raise NotImplementedError


def own_prompt(prompt: str | None) -> str:
    """A prompt without what the server adds to it after a step of ours."""
    return (prompt or "").removesuffix(f"\n\nPrevious agent output:\n{NO_PREVIOUS_OUTPUT}")


def is_portable(rules: object) -> bool:
    return all(is_module_level(leaf) for leaf in leaves(rules) if callable(leaf))


def leaves(rules: Any) -> Iterator[object]:
    """The plain values and the user's functions within our own classes."""
    kind: type = type(rules)
    if defaults := _defaults(kind):
        yield kind.__name__
        for name, default in defaults.items():
            # Defaults are left out, so that a field added later renames no deployed worker.
            if (value := getattr(rules, name)) != default:
                yield name
                yield from leaves(value)
    elif isinstance(rules, tuple):
        for item in rules:
            yield from leaves(item)
    else:
        yield rules


@functools.lru_cache  # each start asks, and msgspec evaluates a class's annotations every time
def _defaults(kind: type) -> dict[str, object]:
    """By field, for our own classes. Empty for anything else."""
    if issubclass(kind, Helper):
        return {field.name: field.default for field in msgspec.structs.fields(kind)}
    is_ours = kind.__module__.startswith("agentkit_client._definition.")
    fields = dataclasses.fields(kind) if is_ours and dataclasses.is_dataclass(kind) else ()
    return {field.name: field.default for field in fields if field.compare}


def _spelling(leaf: object) -> str:
    if isinstance(leaf, re.Pattern):
        return f"{leaf.pattern!r}/{int(leaf.flags)}"
    return annotated_part(leaf).__qualname__ if callable(leaf) else repr(leaf)
