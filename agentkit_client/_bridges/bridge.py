"""The one way from anything that is not an `Agent` to a blueprint."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import anyio.to_thread

from agentkit_client._bridges import raw
from agentkit_client._bridges.passthrough import Passthrough, compile_passthrough, runs_in_process
from agentkit_client._bridges.skills import registry
from agentkit_client._bridges.skills.agent import load_skill
from agentkit_client._bridges.translation import is_instance
from agentkit_client._definition.agent import Agent
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.compiler.profile import NEWEST_PROFILE, ServerProfile
from agentkit_client._transport.http import Transport
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.wire import AgentRequest, CompileResponse


class Resolver:
    """Reads the definitions that are on a disk or need the server; the server's only once."""

    def __init__(
        self, transport: Transport, compile_: Callable[[AgentRequest], Awaitable[CompileResponse]]
    ) -> None:
        self._transport = transport
        self._compile = compile_
        self._known: WeakKeyDictionary[object, dict[str | None, object]] = WeakKeyDictionary()

    async def resolve(self, agent: object, model: str | None) -> object:
        """`model` is a start's, and stands in for one that a skill lacks."""
        if isinstance(agent, os.PathLike):
            return await anyio.to_thread.run_sync(partial(load_skill, agent, model=model))
        if not isinstance(agent, raw.RawConfig | registry.RegisteredSkill):
            return agent
        known = self._known.setdefault(agent, {})
        if model not in known:
            known.setdefault(model, await self._fetch(agent, model))  # the first to arrive wins
        return known[model]

    async def _fetch(
        self, agent: raw.RawConfig | registry.RegisteredSkill, model: str | None
    ) -> object:
        if isinstance(agent, raw.RawConfig):
            return await raw.blueprint_of(agent, self._compile)
        return await registry.download(agent, self._transport, fallback_model=model)


def compile_foreign(
    agent: object,
    profile: ServerProfile = NEWEST_PROFILE,
    *,
    model: str | None,
    timeout: float | None,
) -> Blueprint:
    """The blueprint of a library's object, or of what a `Resolver` returned."""
    if native := as_native(agent, model):
        return compile_agent(native, profile, model=model, timeout=timeout)
    if model is not None:
        raise UnsupportedError("model would be ignored: set it in the framework's own definition")
    if timeout is not None:
        raise UnsupportedError(
            "max_duration needs an agent that runs as a native definition: here, wait with a "
            "timeout and cancel the run"
        )
    if isinstance(agent, Blueprint):
        return agent
    return compile_passthrough(agent if isinstance(agent, Passthrough) else Passthrough(agent))


def as_native(agent: object, model: str | None = None) -> Agent[Any] | None:
    """A resolved agent as an `Agent`, or `None` if it is sent in a framework's own form."""
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, Blueprint | Passthrough) or runs_in_process(agent):
        return None
    if is_instance(agent, "agents", "Agent"):
        from agentkit_client._bridges.openai_agents.agent import translate as from_openai

        return from_openai(agent, model)
    if is_instance(agent, "google.adk.agents.base_agent", "BaseAgent"):
        from agentkit_client._bridges.adk.agent import translate as from_adk

        return from_adk(agent, model)
    raise DefinitionError(f"expected an Agent, not {type(agent).__name__}: {_advice(agent)}")


def _advice(agent: object) -> str:
    if is_instance(agent, "langgraph.graph.state", "StateGraph"):
        return "call its compile() first"
    if is_instance(agent, "google.adk.workflow", "Workflow"):
        return "a google-adk Workflow cannot be carried over, but its agents can"
    if isinstance(agent, dict):
        return "wrap a framework's JSON in agentkit_client.frameworks.RawConfig"
    if isinstance(agent, str):
        return "a name only starts an agent that is deployed; give a skill folder as a Path"
    return (
        "the other kinds are an agent of the OpenAI Agents SDK or google-adk, a LangChain "
        "runnable, a LangGraph graph, ClaudeAgentOptions, and those in agentkit_client.frameworks"
    )
