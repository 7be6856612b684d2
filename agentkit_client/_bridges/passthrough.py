"""An agent whose own library runs its loop, here, as one step of a run."""

import dataclasses
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import anyio.to_thread

from agentkit_client import _codec
from agentkit_client._bridges.naming import agent_name
from agentkit_client._bridges.translation import is_instance
from agentkit_client._definition import names
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client.errors import DefinitionError


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Passthrough:
    """Gives a name or adapters to an agent that its own library runs.

    A runtime also takes such an agent bare. It needs this wrapper to be deployed when it has no
    name of its own, or when a prompt does not fit its input.

    Attributes:
        agent: A LangChain runnable, a compiled LangGraph graph, or `ClaudeAgentOptions`.
        name: Its name on the server; the agent's own by default.
        input: Makes the agent's input from the prompt.
        output: Makes the answer, text or JSON data, from what the agent returned.
    """

    agent: object
    _: dataclasses.KW_ONLY
    name: str | None = None
    input: Callable[[str], Any] | None = None
    output: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if not runs_in_process(self.agent):
            raise DefinitionError(
                "Passthrough takes a LangChain runnable, a compiled LangGraph graph or "
                f"ClaudeAgentOptions, not {type(self.agent).__name__}"
            )
        if self.name is not None:
            names.check_agent_name(self.name)

    def __repr__(self) -> str:
        return f"Passthrough({type(self.agent).__name__}, name={self.name!r})"


def runs_in_process(agent: object) -> bool:
    return is_instance(agent, "langchain_core.runnables.base", "Runnable") or is_instance(
        agent, "claude_agent_sdk", "ClaudeAgentOptions"
    )


def as_one_step(
    wrapped: Passthrough,
    framework: str,
    invoke: Callable[[Any, str], Awaitable[Any]],
    *,
    name: str | None = None,
    input: Callable[[str], Any] = str,
    output: Callable[[Any], Any],
) -> OwnLoop:
    """`invoke` takes the input and a conversation's id. The keywords are defaults for `wrapped`.

    One without a name gets an alias of its framework's, under which it cannot be deployed.
    """
    prepare, conclude = wrapped.input or input, wrapped.output or output

    async def answer(prompt: str, conversation: str) -> Any:
        returned = await invoke(await _adapted(prepare, prompt), conversation)
        return _codec.to_json(await _adapted(conclude, returned))

    name = wrapped.name or (agent_name(name) if name else names.alias(framework, "unnamed"))
    return OwnLoop(name=name, framework=framework, answer=answer)


async def _adapted(adapter: Callable[[Any], Any], value: Any) -> Any:
    """Calling an `async def` on the thread only makes the coroutine, which runs here."""
    result = await anyio.to_thread.run_sync(adapter, value)
    return await result if inspect.isawaitable(result) else result
