"""What serves a definition's tasks, and how the workers that we add are named after their rules."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Protocol

import msgspec

from agentkit_client._definition import guardrails, handoffs, names, termination
from agentkit_client._definition.callbacks import Callbacks
from agentkit_client._definition.functions import context_parameter, is_module_level
from agentkit_client._definition.parameters import annotated_part
from agentkit_client._server_loop.workers.job import Job
from agentkit_client._server_loop.workers.view import Record

__all__ = ["Job", "Record"]  # every worker is given these two

SHARED = "agentkit"  # owns the workers that have no rules, so that all agents share their queues
NO_PREVIOUS_OUTPUT = "(none)"  # the result of a step that only lets the next one run

TAGS: dict[type, str] = {
    Callbacks: "Callbacks",
    guardrails.FunctionGuardrail: "FunctionGuardrail",
    guardrails.LLMGuardrail: "LLMGuardrail",
    guardrails.RegexGuardrail: "RegexGuardrail",
    handoffs.OnCondition: "OnCondition",
    handoffs.OnTextMention: "OnTextMention",
    handoffs.OnToolResult: "OnToolResult",
    termination.Both: "_Both",
    termination.Either: "_Either",
    termination.MaxMessageTermination: "MaxMessageTermination",
    termination.StopMessageTermination: "StopMessageTermination",
    termination.TextMentionTermination: "TextMentionTermination",
    termination.TokenUsageTermination: "TokenUsageTermination",
}


class Worker(Protocol):
    """Serves the tasks of one name. Equal workers can stand in for each other."""

    @property
    def name(self) -> str: ...

    @property
    def portable(self) -> bool:
        """Whether any process with this code would serve a task alike, so that all may."""

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        """The task's output. An exception fails the task, and the server does not retry it."""


class Rule(msgspec.Struct, frozen=True, dict=True):
    """Something whose fields are hashed into a worker's name.

    Servers store that name, so nothing that is hashed may change. To rename a field, keep its
    spelling with `msgspec.field(name=...)`.

    Attributes:
        tag: Is hashed in place of the class's name.
        unnamed: The fields that are left out.
    """

    tag: ClassVar[str] = ""
    unnamed: ClassVar[tuple[str, ...]] = ()


class RuleWorker(Rule, frozen=True):
    """A worker of ours, whose fields are its rules.

    Two agents that differ only in their rules thus never serve each other's tasks, and every
    process arrives at the same name, in which `role` stands as it is.
    """

    role: ClassVar[str]
    owner: str

    @cached_property
    def name(self) -> str:
        described = " ".join(map(_spelling, _leaves(self)))
        return names.added(self.owner, f"{self.role}_{names.digest(described)}")

    @property
    def portable(self) -> bool:
        return is_portable(self)

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        raise NotImplementedError


async def call_with_text(function: Callable[..., Any], text: str, job: Job, record: Record) -> Any:
    """Call an instructions, router or guardrail function, with a context if it takes one."""
    if name := context_parameter(function):
        return await job.call(partial(function, text, **{name: await record.context()}))
    return await job.call(partial(function, text))


def own_prompt(prompt: str | None) -> str:
    """A prompt without what the server adds to it after a step of ours."""
    return (prompt or "").removesuffix(f"\n\nPrevious agent output:\n{NO_PREVIOUS_OUTPUT}")


def is_portable(rules: object) -> bool:
    return all(is_module_level(leaf) for leaf in _leaves(rules) if callable(leaf))


def _leaves(rules: Any) -> Iterator[object]:
    """The plain values and the user's functions within our own classes."""
    kind: type = type(rules)
    if described := _description(kind):
        tag, fields = described
        yield tag
        for attribute, spelling, default in fields:
            # Defaults are left out, so that a field added later renames no deployed worker.
            if (value := getattr(rules, attribute)) != default:
                yield spelling
                yield from _leaves(value)
    elif isinstance(rules, tuple):
        for item in rules:
            yield from _leaves(item)
    else:
        yield rules


@lru_cache  # each start asks, and msgspec evaluates a class's annotations every time
def _description(kind: type) -> tuple[str, list[tuple[str, str, object]]] | None:
    """The tag of one of our classes, and each field's name, stored spelling and default."""
    if issubclass(kind, Rule):
        named = (field for field in msgspec.structs.fields(kind) if field.name not in kind.unnamed)
        return kind.tag, [(field.name, field.encode_name, field.default) for field in named]
    if kind in TAGS and dataclasses.is_dataclass(kind):  # public fields keep their names
        return TAGS[kind], [(f.name, f.name, f.default) for f in dataclasses.fields(kind)]
    return None


def _spelling(leaf: object) -> str:
    if isinstance(leaf, re.Pattern):
        return f"{leaf.pattern!r}/{int(leaf.flags)}"
    return annotated_part(leaf).__qualname__ if callable(leaf) else repr(leaf)
