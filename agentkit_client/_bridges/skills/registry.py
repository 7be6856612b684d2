"""Skills that are kept in the server's registry."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec

from agentkit_client._bridges.skills.agent import skill_agent
from agentkit_client._bridges.skills.files import Package
from agentkit_client._definition.agent import Agent
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentAPIError, AgentNotFoundError


@dataclasses.dataclass(frozen=True, eq=False)
class RegisteredSkill:
    """A skill in the server's registry. Needs the `skills` extra.

    A runtime downloads it on first use and keeps that version. Its files are read and its
    scripts run in this process, as a folder's would be.

    Attributes:
        name: Its name in the registry.
        version: The latest by default.
        model: `provider/model`; the one that it was registered with by default.
        params: Values for the parameters that its front matter declares.
        approval_required: Pause the run for a person before each script. On by default, since
            whoever can register a skill chooses that code.
    """

    name: str
    _: dataclasses.KW_ONLY
    version: str | int | None = None
    model: str | None = None
    params: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    approval_required: bool = True


class _Version(msgspec.Struct):
    name: str
    version: str


class _Mention(msgspec.Struct, rename="camel"):
    skill_ref: _Version


class _Settings(msgspec.Struct, rename="camel"):
    model: str = ""
    agent_models: dict[str, str] = {}
    cross_skill_refs: dict[str, _Mention] = {}


class _Entry(_Version, rename="camel"):
    raw_config: _Settings


async def download(
    skill: RegisteredSkill,
    transport: Transport,
    *,
    fallback_model: str | None = None,
    callers: tuple[str, ...] = (),
) -> Agent[Any]:
    """The skill as an agent, with the other skills that it mentions as its tools.

    The server could start it from a `skillRef`, but would serve none of its tools, and would put
    its own environment in place of each `${...}` in the text.
    """
    entry = await _entry(skill, transport)
    model = skill.model or entry.raw_config.model or fallback_model
    callers = (*callers, entry.name)
    others = []
    for mention in entry.raw_config.cross_skill_refs.values():
        if (pinned := mention.skill_ref).name not in callers:
            other = RegisteredSkill(
                pinned.name, version=pinned.version, approval_required=skill.approval_required
            )
            others.append(await download(other, transport, fallback_model=model, callers=callers))
    return skill_agent(
        Package(await _package(entry, transport), f"{entry.name}@{entry.version}"),
        default_name=entry.name,
        model=model,
        params=skill.params,
        approval_required=skill.approval_required,
        member_models=entry.raw_config.agent_models,
        other_skills=others,
    )


async def _entry(skill: RegisteredSkill, transport: Transport) -> _Entry:
    version = "latest" if skill.version is None else str(skill.version)
    call = Request("GET", _path(skill.name, version))
    try:
        return await transport.fetch(call, _Entry, retry=retry.if_transient)
    except AgentAPIError as error:
        if error.status != 400:  # how the registry says "not found"
            raise
        message = f"no skill {skill.name!r} is registered at version {version}"
        raise AgentNotFoundError(message, status=error.status) from error


async def _package(entry: _Entry, transport: Transport) -> bytes:
    call = Request("GET", f"{_path(entry.name, entry.version)}/package")

    async def attempt() -> bytes:
        with await transport.hold(call, idle_timeout=transport.options.timeout) as reply:
            return await reply.read()

    return await retry.retrying(attempt, retry.if_transient, transport.options.retries)


def _path(name: str, version: str) -> str:
    return f"/skills/{segment(name)}/versions/{segment(version)}"
