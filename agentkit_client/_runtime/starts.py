"""From the arguments of a start to what is stored with its run."""

import mimetypes
import os
import secrets
from collections.abc import Sequence
from typing import Any

import anyio
import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.budget import limits_of
from agentkit_client._definition.plan import Plan
from agentkit_client._definition.plan_json import plan_as_json, read_plan
from agentkit_client._definition.strategy import Strategy
from agentkit_client._engine.journal.entries import check_format
from agentkit_client._engine.spec import AgentSpec
from agentkit_client._engine.start import ConversationTurn, Start
from agentkit_client._engine.store import MAX_ENTRY_BYTES, Definition
from agentkit_client._run.history import read_messages
from agentkit_client._run.json_objects import json_object
from agentkit_client._run.start_options import Media, StartOptions
from agentkit_client._runtime.catalog import spec_in
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.models import File
from agentkit_client.models._calling import providers_of
from agentkit_client.results import Message

_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF": "application/pdf",
}
_IN_THE_WORKER = ("function", "service", "agent_tool", "human", "pull_workflow_messages")


async def start_of(
    definition: Definition, prompt: str, options: StartOptions, turn: ConversationTurn | None
) -> Start:
    """It checks them all, so that a start which is refused stores nothing."""
    spec = spec_in(definition.data)
    check_format(spec.format)
    _check_against(spec.agent, options)
    context, private, budget = options.get("context"), options.get("private"), options.get("budget")
    earlier = read_messages(options.get("history") or ())
    start = Start(
        prompt=_codec.sendable(prompt),
        history=msgspec.convert(_codec.sendable(earlier), list[Message]) if earlier else [],
        media=await _media(given) if (given := options.get("media")) else [],
        context=json_object("context", context) if context else {},
        private=json_object("private", private) if private else {},
        budget=limits_of(budget) if budget else {},
        model=options.get("model"),
        plan=_plan(spec.agent, plan) if (plan := options.get("plan")) else None,
        session_id=options.get("session_id"),
        has_deps=options.get("deps") is not None,
        nonce="" if options.get("idempotency_key") is None else f"-{secrets.token_hex(4)}",
        turn=turn,
    )
    if (size := len(msgspec.json.encode(start)) + len(definition.data)) > MAX_ENTRY_BYTES:
        raise DefinitionError(
            f"the prompt, history, media and definition take {size:,} bytes, and a start may have "
            f"{MAX_ENTRY_BYTES:,}: give a file by its URL, or have a tool fetch the text"
        )
    return start


def check_needs_no_server(definition: Definition, address: str) -> None:
    for agent in spec_in(definition.data).agent.walk():
        for tool in agent.tools:
            if tool.kind not in _IN_THE_WORKER:
                raise needs_conductor(f"the tool {tool.name!r} of agent {agent.name!r}", address)


def needs_conductor(what: str, address: str) -> UnsupportedError:
    return UnsupportedError(f"{what} needs a Conductor server, and this runtime is on {address}")


def _check_against(agent: AgentSpec, options: StartOptions) -> None:
    subject, is_planned = f"agent {agent.name!r}", agent.strategy is Strategy.PLAN_EXECUTE
    if options.get("plan") and not is_planned:
        raise UnsupportedError(f"{subject} would ignore plan: its strategy is not plan_execute")
    if is_planned and not (agent.planner or options.get("plan")):
        raise DefinitionError(f"{subject} has no planner: start it with plan=")
    for option in ("media", "budget", "context", "model") if agent.own_loop else ():
        if options.get(option):
            raise UnsupportedError(f"{subject} calls its model itself, and would ignore {option}")
    for each in agent.walk() if (model := options.get("model")) else ():
        if each.model.base_url and providers_of(model) != providers_of(each.model.name):
            raise UnsupportedError(
                f"the base_url of agent {each.name!r} may be another provider's, and would be sent "
                f"the key of {model!r}: start it with its own model"
            )
    declared = {name for each in agent.walk() for name in each.credentials}
    declared |= {name for each in agent.walk() for tool in each.tools for name in tool.credentials}
    if undeclared := set(names.many(options.get("credentials") or ())) - declared:
        raise UnsupportedError(
            "a run is given only the secrets that its definition declares: add "
            f"{min(undeclared)!r} to the credentials of a tool of {subject}"
        )


def _plan(agent: AgentSpec, given: Any) -> dict[str, Any]:
    plan = json_object("plan", plan_as_json(given) if isinstance(given, Plan) else given)
    are_known = all(tool.kind != "service" for tool in agent.tools)
    read_plan(plan, [tool.name for tool in agent.tools] if are_known else None)
    return plan


async def _media(media: Media | Sequence[Media]) -> list[File | str]:
    items = [media] if isinstance(media, str | bytes | os.PathLike | File) else media
    return [_url(each) if isinstance(each, str) else await _file(each) for each in items]


def _url(given: str) -> str:
    if not given.strip().lower().startswith(("http://", "https://", "data:")):
        raise DefinitionError(f"media {given[:100]!r} is no URL: give a file of yours as a Path")
    return given.strip()


async def _file(given: object) -> File:
    if isinstance(given, File):
        return given
    if isinstance(given, bytes):
        return File(given, _type_of(given, "given as bytes"))
    if not isinstance(given, os.PathLike):
        raise DefinitionError(
            f"media takes a URL, a File, a Path or bytes, not {type(given).__name__}"
        )
    try:
        path = await anyio.Path(given).expanduser()
        if (await path.stat()).st_size > MAX_ENTRY_BYTES:
            raise DefinitionError(f"media {str(given)!r} has more than {MAX_ENTRY_BYTES:,} bytes")
        content = await path.read_bytes()
    except OSError as error:
        raise DefinitionError(f"media cannot be read: {error}") from error
    return File(content, _type_of(content, path.name), _codec.sendable(path.name))


def _type_of(content: bytes, name: str) -> str:
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp"
    for signature, media_type in _SIGNATURES.items():
        if content.startswith(signature):
            return media_type
    if (guessed := mimetypes.guess_type(name)[0]) and guessed.startswith("text/"):
        return guessed
    raise DefinitionError(
        f"media {name} is no PNG, JPEG, GIF, WebP, PDF or text: pass File(data, media_type)"
    )
