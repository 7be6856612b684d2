"""What the bridges to libraries share: recognising their objects, and translating them."""

import sys
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import anyio

from agentkit_client import _codec
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.strategy import Strategy
from agentkit_client.errors import DefinitionError

Invoke: TypeAlias = Callable[[Any, dict[str, Any], ToolContext], Awaitable[Any]]

# LiteLLM's names for providers, where the server has another.
_PROVIDERS = {
    "azure": "azureopenai",
    "bedrock": "aws_bedrock",
    "gemini": "google_gemini",
    "ollama_chat": "ollama",
    "xai": "grok",
}


def is_instance(value: object, module: str, name: str) -> bool:
    """It imports nothing: nobody can hold an instance of a class that was never imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def cannot_carry(owner: str, feature: str, advice: str = "remove it") -> DefinitionError:
    return DefinitionError(f"{owner}: {feature} cannot be carried over to Conductor: {advice}")


def own_client(owner: str, model: object) -> DefinitionError:
    return cannot_carry(
        owner,
        f"the model object {type(model).__name__}",
        "the server calls the model with its own keys, so name it as 'provider/model'",
    )


def refuse_the_rest(
    owner: str, given: Mapping[str, Any], defaults: Mapping[str, Any], carried: Collection[str]
) -> None:
    """Any other field must have its default, so a library's next feature is not dropped either."""
    for name, default in defaults.items():
        if name not in carried and given.get(name, default) not in (default, None, [], {}):
            raise cannot_carry(owner, name)


def server_model(name: str, default_provider: str) -> str:
    provider, _, model = name.partition("/") if "/" in name else (default_provider, "", name)
    return f"{_PROVIDERS.get(provider, provider)}/{model}"


def swarm(members: Sequence[Agent[Any]], transfers: Mapping[str, Sequence[str]]) -> Agent[Any]:
    """Agents that hand a conversation on. The team takes the name of the first, who starts."""
    first, *others = members
    if not others:
        return first
    lead = f"{first.name}_lead"

    def renamed(name: str) -> str:
        return lead if name == first.name else name

    agreed = all(member.output_type == first.output_type for member in others)
    return Agent(
        name=first.name,
        description=first.description,
        agents=[first.replace(name=lead), *others],
        strategy=Strategy.SWARM,
        allowed_transitions={renamed(k): [*map(renamed, v)] for k, v in transfers.items()},
        output_type=first.output_type if agreed else None,
    )


@dataclass(frozen=True)
class LibraryCall:
    """The function that serves a library's tool. Two for one tool are equal, as workers must be.

    Attributes:
        blocking: Keeps the call on one of the runtime's threads, which closing waits for.
    """

    invoke: Invoke
    tool: object = field(hash=False)
    blocking: bool

    def __call__(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        if self.blocking:
            return anyio.run(self._run, arguments, context)
        return self._run(arguments, context)

    async def _run(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        result = await self.invoke(self.tool, arguments, context)
        try:
            return _codec.to_json(result)
        except TypeError:  # the libraries show a model any object, as its text
            return str(result)
        except Exception:  # the tool has acted, so this must not count as its failure
            return _codec.sendable(result)


@dataclass(frozen=True)
class LibraryRule:
    """A library's conditional approval as an approval rule. Two for one tool are equal."""

    ask: Invoke
    tool: object = field(hash=False)

    async def __call__(self, /, _call_context: ToolContext, **arguments: Any) -> bool:
        return bool(await self.ask(self.tool, arguments, _call_context))
