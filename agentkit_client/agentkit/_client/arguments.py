"""The arguments of a runtime and of a run: checked, and refused where they would be ignored."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from agentkit_client._run.json_objects import json_object
from agentkit_client._transport.http import Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.urls import parse_base_url
from agentkit_client.agentkit._protocol import DEFAULT_USER, checked_id
from agentkit_client.errors import DefinitionError, UnsupportedError


class InvokeOptions(TypedDict, total=False):
    """The keyword arguments of `AgentKitRuntime.start`, which `run`, `stream` and `map` take too.

    Attributes:
        user_id: Whose sessions to use; `agentkit_user` by default. It proves no identity.
        session_id: The conversation to continue or begin. By default a new one, named after the
            run's `execution_id`.
        state: Merged into the session's state before the agent runs. Needs `app=`.
    """

    user_id: str | None
    session_id: str | None
    state: Mapping[str, Any] | None


class SessionKey(NamedTuple):
    user_id: str
    session_id: str


def checked_options(
    options: InvokeOptions, fresh_session: str, uses_invoke: bool
) -> tuple[SessionKey, dict[str, Any]]:
    if unknown := options.keys() - InvokeOptions.__optional_keys__:
        raise DefinitionError(f"an AgentKit run has no argument {min(unknown)!r}")
    if (state := checked_state(options.get("state"))) and uses_invoke:
        raise UnsupportedError("/invoke would ignore state: pass app= to the runtime")
    named = options.get("session_id")
    session_id = fresh_session if named is None else checked_id("session_id", named)
    return SessionKey(checked_user(options.get("user_id")), session_id), state


def checked_user(user_id: str | None) -> str:
    return DEFAULT_USER if user_id is None else checked_id("user_id", user_id)


def checked_state(state: Mapping[str, Any] | None) -> dict[str, Any]:
    return json_object("state", state or {})


def transport_to(url: str | None, api_key: str | None, http: HttpOptions) -> Transport:
    url = os.environ.get("AGENTKIT_URL", "") if url is None else url
    if not url.strip():
        raise DefinitionError("there is no AgentKit URL: pass one, or set AGENTKIT_URL")
    base = parse_base_url(url)
    if base.name == "invoke":
        base = base.parent
    if api_key is None:
        has_own_token = http.token and http.token_header.lower() == "authorization"
        api_key = "" if has_own_token else os.environ.get("AGENTKIT_API_KEY", "")
    if key := re.sub(r"(?i)^bearer\s+", "", api_key.strip()):
        if base.user is not None or "authorization" in map(str.lower, http.headers):
            raise DefinitionError("api_key would replace the credentials in the URL or headers")
        http = dataclasses.replace(http, headers={**http.headers, "Authorization": f"Bearer {key}"})
    return Transport(base, http)
