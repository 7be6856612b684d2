"""Making tools of what a service offers, as the user has chosen and configured them."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Protocol

from agentkit_client._bridges import naming
from agentkit_client._definition.tool import Tool, ToolOptions, ToolRules
from agentkit_client._run.schema_check import mismatches
from agentkit_client.errors import DefinitionError


class ServiceError(Exception):
    """A service says that a call failed. The model is shown its words."""


class Offer(Protocol):
    """An operation of an API, or a tool of an MCP server."""

    @property
    def names(self) -> Sequence[str]:
        """What a user may call it. The first names its tool."""

    @property
    def description(self) -> str: ...

    @property
    def schema(self) -> dict[str, Any]: ...

    async def call(self, arguments: dict[str, Any]) -> Any: ...


def as_tools(
    offers: Sequence[Offer],
    owner: str,
    *,
    only: Collection[str] | None,
    prefix: str,
    per_tool: Mapping[str, ToolOptions],
    rules: ToolRules,
) -> list[Tool[..., Any]]:
    """A pattern that names nothing is refused, since a misspelt one would drop an approval."""
    for pattern in (*(only or ()), *per_tool):
        if not any(_is_named(offer, pattern) for offer in offers):
            choice = ", ".join(offer.names[0] for offer in offers)
            raise DefinitionError(f"{owner} has no tool {pattern!r}: {choice}")
    tools: dict[str, Tool[..., Any]] = {}
    for offer in offers:
        if only is not None and not any(_is_named(offer, pattern) for pattern in only):
            continue
        name = naming.foreign_tool_name(prefix + offer.names[0])
        options: ToolOptions = {"name": name, "description": offer.description or name, **rules}
        for pattern, own in per_tool.items():
            if _is_named(offer, pattern):
                options |= own
        if options["name"] in tools:
            raise DefinitionError(
                f"{owner} has two tools that would be named {options['name']!r}: "
                "name one in per_tool, or leave it out with only"
            )
        call: Callable[..., Awaitable[Any]] = offer.call
        if callable(options.get("approval_required")):
            call = partial(_strictly, offer)
        tools[options["name"]] = Tool.from_schema(call, offer.schema, **options)
    return list(tools.values())


def _is_named(offer: Offer, pattern: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in offer.names)


async def _strictly(offer: Offer, arguments: dict[str, Any]) -> Any:
    """A service may read "true" as true, where an approval rule saw only text and let it pass."""
    if problems := mismatches(arguments, offer.schema):
        raise ValueError("; ".join(problems))
    return await offer.call(arguments)
