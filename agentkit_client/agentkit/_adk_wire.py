"""ADK's events and sessions, as far as the client and the host read or write them."""

from typing import Any

import msgspec

from agentkit_client._redacted import Redacted

CONFIRMATION = "adk_request_confirmation"
TRANSFER = "transfer_to_agent"


class Camel(Redacted, msgspec.Struct, rename="camel", omit_defaults=True):
    """ADK's spelling. Java may send a null wherever Python leaves a field out."""


class FunctionCall(Camel):
    name: str = ""
    args: dict[str, Any] | None = None
    id: str | None = None


class FunctionResponse(Camel):
    name: str = ""
    response: dict[str, Any] | None = None
    id: str | None = None


class Part(Camel):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None


class Content(Camel):
    role: str | None = None
    parts: list[Part] | None = None


class Usage(Camel):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    total_token_count: int | None = None


class Actions(Camel):
    state_delta: dict[str, Any] | None = None
    requested_tool_confirmations: dict[str, Any] | None = None
    transfer_to_agent: str | None = None
    skip_summarization: bool | None = None


class AdkEvent(Camel):
    id: str | None = None
    invocation_id: str | None = None
    author: str | None = None
    timestamp: float | None = None
    content: Content | None = None
    partial: bool | None = None
    finish_reason: str | None = None
    usage_metadata: Usage | None = None
    error_code: str | None = None
    error_message: str | None = None
    long_running_tool_ids: list[str] | None = None
    actions: Actions | None = None

    @property
    def parts(self) -> list[Part]:
        return (self.content and self.content.parts) or []


class Confirmation(Camel, omit_defaults=False):
    """Both the request for a person's verdict on a call, and that verdict."""

    confirmed: bool = False
    hint: str | None = ""
    payload: Any = None


class ConfirmationRequest(Camel):
    """The arguments of a call of `CONFIRMATION`."""

    original_function_call: FunctionCall
    tool_confirmation: Confirmation = msgspec.field(default_factory=Confirmation)


class Session(Redacted, msgspec.Struct, rename="camel", frozen=True, kw_only=True):
    """A conversation that an agent server keeps.

    Attributes:
        state: JSON data that the agent can read and change.
        events: ADK events as JSON data, oldest first. Empty in a listing.
        last_update_time: Seconds since the epoch.
    """

    id: str
    app_name: str
    user_id: str
    state: dict[str, Any] = {}
    events: list[dict[str, Any]] = []
    last_update_time: float = 0.0

    _printable = ("id", "app_name", "user_id")
