"""Earlier turns of a conversation, carried in front of the prompt.

The server's `memory` field would be stored in the definition, be overwritten when the agent has
tools, and reach no member of a team. The prompt has none of these faults.
"""

from collections.abc import Iterable, Mapping

import msgspec

from agentkit_client.errors import DefinitionError
from agentkit_client.results import Message

_OPENING = "The conversation so far, as JSON:\n"
_CLOSING = "\n\nThe user's new message:\n"


def join(history: Iterable[Message | Mapping[str, str]], prompt: str) -> str:
    try:
        messages = msgspec.convert(list(history), list[Message])
    except (msgspec.ValidationError, TypeError) as error:
        raise DefinitionError(f"history must be a list of role and content: {error}") from error
    if not messages and not prompt.startswith(_OPENING):  # else it would be read back as history
        return prompt
    return f"{_OPENING}{msgspec.json.encode(messages).decode()}{_CLOSING}{prompt}"


def split(text: str) -> tuple[list[Message], str]:
    """The history and the prompt that `join` made `text` from."""
    if not text.startswith(_OPENING):
        return [], text
    encoded, _, prompt = text.removeprefix(_OPENING).partition(_CLOSING)
    try:
        return msgspec.json.decode(encoded, type=list[Message]), prompt
    except msgspec.MsgspecError:
        return [], text
