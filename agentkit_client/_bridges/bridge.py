"""The one way from anything that is not an `Agent` to what a runtime can start."""

import os
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import anyio.to_thread

from agentkit_client._bridges.passthrough import Passthrough, runs_in_process
from agentkit_client._bridges.raw import RawConfig
from agentkit_client._bridges.skills.agent import load_skill
from agentkit_client._bridges.skills.registry import RegisteredSkill, download
from agentkit_client._bridges.translation import is_instance
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._transport.http import Transport
from agentkit_client.errors import DefinitionError, UnsupportedError


class Resolver:
    """Reads and translates definitions. A library's object can change, so is read each time."""

    def __init__(self, transport: Transport | None) -> None:
        self._transport = transport
        self._downloaded: WeakKeyDictionary[RegisteredSkill, dict[str | None, Agent[Any]]]
        self._downloaded = WeakKeyDictionary()

    async def resolve(
        self, agent: object, model: str | None = None
    ) -> Agent[Any] | OwnLoop | RawConfig:
        """`model` is a start's, and stands in for one that the definition lacks."""
        if isinstance(agent, os.PathLike):
            return await anyio.to_thread.run_sync(partial(load_skill, agent, model=model))
        if isinstance(agent, RegisteredSkill):
            return await self._download(agent, model)
        if is_instance(agent, "pydantic_ai.agent", "AbstractAgent"):
            from agentkit_client._bridges.pydantic_ai.agent import own_loop as from_pydantic_ai

            agent = from_pydantic_ai(agent)
        if runs_in_process(agent):
            agent = Passthrough(agent)
        if not isinstance(agent, Passthrough | OwnLoop | RawConfig):
            return as_native(agent, model)
        if model is not None:
            raise UnsupportedError(
                "model would be ignored: set it in the framework's own definition"
            )
        return _passed_through(agent) if isinstance(agent, Passthrough) else agent

    async def _download(self, skill: RegisteredSkill, model: str | None) -> Agent[Any]:
        if self._transport is None:
            raise UnsupportedError(
                f"skill {skill.name!r} is in a registry, which only Conductor has: "
                "give its folder as a Path"
            )
        known = self._downloaded.setdefault(skill, {})
        if model not in known:  # the first to arrive wins
            known.setdefault(model, await download(skill, self._transport, fallback_model=model))
        return known[model]


def as_native(agent: object, model: str | None = None) -> Agent[Any]:
    """An `Agent`, or one of the libraries' agents that are translated."""
    if isinstance(agent, Agent):
        return agent
    if is_instance(agent, "agents", "Agent"):
        from agentkit_client._bridges.openai_agents import translate as from_openai

        return from_openai(agent, model)
    if is_instance(agent, "google.adk.agents.base_agent", "BaseAgent"):
        from agentkit_client._bridges.adk import translate as from_adk

        return from_adk(agent, model)
    raise DefinitionError(f"expected an Agent, not {type(agent).__name__}: {_advice(agent)}")


def _passed_through(wrapped: Passthrough) -> OwnLoop:
    if is_instance(wrapped.agent, "claude_agent_sdk", "ClaudeAgentOptions"):
        from agentkit_client._bridges.claude import own_loop
    else:
        from agentkit_client._bridges.langchain import own_loop
    return own_loop(wrapped)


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
        "the other kinds are an agent of pydantic-ai, the OpenAI Agents SDK or google-adk, "
        "a LangChain runnable, a LangGraph graph, ClaudeAgentOptions, and those in "
        "agentkit_client.frameworks"
    )
