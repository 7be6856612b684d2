"""An agent whose own library runs its loop, here, as one task of the server."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from agentkit_client import _codec
from agentkit_client._bridges.naming import agent_name
from agentkit_client._bridges.translation import is_instance
from agentkit_client._definition import names
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.wire import AgentRequest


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


class Library(Protocol):
    """How one library's agent is run. Making one checks that the agent can be."""

    @property
    def framework(self) -> str: ...

    @property
    def name(self) -> str | None: ...

    def default_input(self) -> Callable[[str], Any]: ...

    async def invoke(self, given: Any, *, conversation: str) -> Any: ...

    def default_output(self, returned: Any) -> Any: ...


def runs_in_process(agent: object) -> bool:
    return is_instance(agent, "langchain_core.runnables.base", "Runnable") or is_instance(
        agent, "claude_agent_sdk", "ClaudeAgentOptions"
    )


def compile_passthrough(wrapped: Passthrough) -> Blueprint:
    library = _library_of(wrapped.agent)
    name = wrapped.name or (agent_name(library.name) if library.name else None)
    name = name or names.alias(library.framework, "unnamed")
    worker = _WholeRun(
        name=names.added(name, "run"),
        library=library,
        prepare=wrapped.input or library.default_input(),
        conclude=wrapped.output or library.default_output,
    )
    config = {"name": name, "_worker_name": worker.name}
    request = AgentRequest(framework=library.framework, raw_config=config)
    return Blueprint(name=name, request=request, workers={worker.name: worker})


def _library_of(agent: object) -> Library:
    if is_instance(agent, "claude_agent_sdk", "ClaudeAgentOptions"):
        from agentkit_client._bridges.claude import ClaudeAgent

        return ClaudeAgent(agent)
    from agentkit_client._bridges.langchain import Chain, Graph

    return Graph(agent) if Graph.accepts(agent) else Chain(agent)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class _WholeRun:
    """The worker for a run's only task."""

    name: str
    library: Library
    prepare: Callable[[str], Any]
    conclude: Callable[[Any], Any]
    portable = False  # a live object holds clients, checkpointers and closures

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if job.input.get("media"):
            raise UnsupportedError(f"media cannot be passed to a {self.library.framework} agent")
        given = await job.call(partial(self.prepare, _codec.to_text(job.input["prompt"])))
        conversation = job.input.get("session_id") or job.execution_id
        returned = await job.call(partial(self.library.invoke, given, conversation=conversation))
        return {"result": _codec.to_json(await job.call(partial(self.conclude, returned)))}
