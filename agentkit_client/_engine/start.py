"""What belongs to one start of an agent. It is stored with the run, and never changes."""

from typing import Any

import msgspec

from agentkit_client.models import File
from agentkit_client.results import Message


class ConversationTurn(msgspec.Struct, frozen=True):
    """A run's place in a conversation. The earlier turns are read from their own runs."""

    conversation_id: str
    number: int
    max_history_tokens: int = 100_000
    key: str | None = None


class Start(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run that another client starts has only some of these, so all have a default.

    Attributes:
        media: Files, and the URLs of files.
        budget: The limits of a `Budget`, by name.
        model: Replaces the model of the agent and its members.
        plan: In its JSON form.
        has_deps: Whether only a process that is given the start's `deps` may serve the run.
        nonce: Tells it from a deleted run with the same key, whose id it has on Conductor.
    """

    prompt: str = ""
    history: list[Message] = []
    media: list[File | str] = []
    context: dict[str, Any] = {}
    private: dict[str, Any] = {}
    budget: dict[str, float] = {}
    model: str | None = None
    plan: dict[str, Any] | None = None
    session_id: str | None = None
    has_deps: bool = False
    nonce: str = ""
    turn: ConversationTurn | None = None
