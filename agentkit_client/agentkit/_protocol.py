"""What the client and the host agree on: ids, and ADK's events and sessions."""

import re
from datetime import datetime
from typing import Any

import msgspec

from agentkit_client._redacted import Redacted
from agentkit_client.errors import DefinitionError

CONFIRMATION = "adk_request_confirmation"
TRANSFER = "transfer_to_agent"

DEFAULT_USER = "agentkit_user"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")


class CamelStruct(Redacted, msgspec.Struct, rename="camel", omit_defaults=True):
    """ADK's spelling. Java may send a null wherever Python leaves a field out."""


class FunctionCall(CamelStruct):
    name: str = ""
    args: dict[str, Any] | None = None
    id: str | None = None


class FunctionResponse(CamelStruct):
    name: str = ""
    response: dict[str, Any] | None = None
    id: str | None = None


class Part(CamelStruct):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None


class Content(CamelStruct):
    role: str | None = None
    parts: list[Part] | None = None


class Usage(CamelStruct):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    total_token_count: int | None = None


class Actions(CamelStruct):
    state_delta: dict[str, Any] | None = None
    artifact_delta: dict[str, Any] | None = None
    requested_tool_confirmations: dict[str, Any] | None = None
    transfer_to_agent: str | None = None
    skip_summarization: bool | None = None


class Draft(msgspec.Struct, frozen=True, rename="camel"):
    """One attempt at one model call on Conductor, whose text is only a preview."""

    execution_id: str
    turn: int
    attempt: int


class ConductorApproval(CamelStruct):
    """Marks our host's request for confirmations, whose payload may then be a `CallVerdict`."""

    argument_schemas: dict[str, dict[str, Any]] = {}
    expires_at: datetime | None = None


class CallVerdict(CamelStruct):
    """What a verdict on Conductor can say beyond ADK's yes, no and hint.

    Attributes:
        args: The arguments that a confirmed call runs with instead.
        goes_on: A refusal denies only its own call, rather than ending the agent.
    """

    args: dict[str, Any] | None = None
    goes_on: bool = msgspec.field(default=False, name="continue")
    by: str | None = None


class Metadata(CamelStruct):
    """What our host adds to an event, in the field that ADK leaves to applications."""

    approval: ConductorApproval | None = msgspec.field(
        default=None, name="agentkit_client.approval"
    )
    draft: Draft | None = msgspec.field(default=None, name="agentkit_client.draft")


class AdkEvent(CamelStruct):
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
    interrupted: bool | None = None
    custom_metadata: Metadata | None = None

    @property
    def draft(self) -> Draft | None:
        return self.custom_metadata.draft if self.custom_metadata else None

    @property
    def is_preview(self) -> bool:
        """Such an event is for a stream only, and no part of a session."""
        return bool(self.partial or self.draft)

    @property
    def parts(self) -> list[Part]:
        return (self.content and self.content.parts) or []


class Confirmation(CamelStruct, omit_defaults=False):
    """Both the request for a person's verdict on a call, and that verdict."""

    confirmed: bool = False
    hint: str | None = ""
    payload: Any = None


class ConfirmationRequest(CamelStruct):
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


def checked_id(name: str, value: object) -> str:
    """`value` without surrounding space. The error leaves it out, since it may be anything."""
    if not isinstance(value, str) or not _ID.fullmatch(value.strip()):
        raise DefinitionError(
            f"{name} must be text of 1 to 128 ASCII letters, digits or . _ : - "
            "that begins with a letter or digit"
        )
    return value.strip()
