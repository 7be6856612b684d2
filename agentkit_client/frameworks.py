"""Agents that were written for other frameworks, and skills.

A runtime takes the objects of pydantic-ai, the OpenAI Agents SDK, google-adk, LangChain, LangGraph
and the Claude Agent SDK as they are. This module has the kinds that are no library's object.
"""

import os
from typing import Any, Protocol, TypeAlias

from agentkit_client._bridges.passthrough import Passthrough
from agentkit_client._bridges.raw import RawConfig
from agentkit_client._bridges.skills.agent import load_skill
from agentkit_client._bridges.skills.registry import RegisteredSkill
from agentkit_client._public import publish

__all__ = ["FrameworkAgent", "Passthrough", "RawConfig", "RegisteredSkill", "load_skill"]


# By shape, since a library that is not installed would be Any, and then everything would fit.
class _PydanticAIAgent(Protocol):
    @property
    def deps_type(self) -> object: ...


class _OpenAIAgent(Protocol):
    @property
    def input_guardrails(self) -> object: ...


class _AdkAgent(Protocol):
    @property
    def sub_agents(self) -> object: ...


class _Runnable(Protocol):
    async def ainvoke(self, input: Any) -> Any: ...


class _ClaudeAgentOptions(Protocol):
    @property
    def permission_mode(self) -> object: ...


FrameworkAgent: TypeAlias = (
    _PydanticAIAgent
    | _OpenAIAgent
    | _AdkAgent
    | _Runnable
    | _ClaudeAgentOptions
    | Passthrough
    | RawConfig
    | RegisteredSkill
    | os.PathLike[str]
)
"""Whatever a runtime takes in place of an `Agent`. A path is a skill folder."""

publish(__name__)
