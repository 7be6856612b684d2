"""Names: what the server can take, and how ours are told from the user's.

These spellings end up in deployed definitions, so they can never change.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from agentkit_client.errors import DefinitionError

# The server pastes agent names into JavaScript, and splits task references at "__".
_AGENT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_MODEL = re.compile(r"[^/\s]+/\S+")
_ADDED = "_akh_"
_ALIAS = "_aka_"


def check_agent_name(name: str) -> None:
    if not isinstance(name, str) or not _AGENT_NAME.fullmatch(name):
        raise DefinitionError(
            f"agent name {name!r} must start with a letter and hold only ASCII letters and "
            "digits, with single underscores between them, such as 'billing_agent'"
        )
    if _ADDED in name or _ALIAS in name:
        raise DefinitionError(f"agent name {name!r}: {_ADDED!r} and {_ALIAS!r} are reserved")


def check_tool_name(name: str) -> None:
    if not isinstance(name, str) or not _TOOL_NAME.fullmatch(name):
        raise DefinitionError(
            f"tool name {name!r} must be up to 64 ASCII letters, digits, '_' or '-'; "
            "give it one with @tool(name=...)"
        )


def check_searchable(name: str) -> None:
    """The server's query language has no escapes."""
    if not re.fullmatch(r"[\w.-]+", name):
        raise DefinitionError(f"{name!r} is not an agent's name")


def check_model(model: str, owner: str) -> None:
    if not isinstance(model, str) or not _MODEL.fullmatch(model):
        raise DefinitionError(
            f"{owner}: model {model!r} must be 'provider/model', such as 'openai/gpt-4o'"
        )


def check_conversation_id(given: str) -> None:
    if not isinstance(given, str) or not given.strip():
        raise DefinitionError(f"a conversation's id must be some text, not {given!r}")


def added(owner: str, role: str) -> str:
    """The name of an agent or worker that we add, and that events and results never show."""
    return f"{owner}{_ADDED}{role}"


def alias(owner: str, role: str) -> str:
    """Another name on the server for `owner`, which events and results show as `owner`."""
    return f"{owner}{_ALIAS}{role}"


def transfer_tool(source: str, target: str) -> str:
    """The tool with which one agent passes the conversation on, spelled as the server does."""
    return f"{source}_transfer_to_{target}"


def conversation_prefix(conversation_id: str) -> str:
    """How the idempotency key of each turn begins. The id may be any text, so it is hashed."""
    check_conversation_id(conversation_id)
    text = conversation_id.encode(errors="surrogatepass")
    return f"conv{hashlib.sha256(text).hexdigest()[:32]}t"


def digest(text: str) -> str:
    """Tells apart, in a name, two things that the user has named alike."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def is_added(name: str) -> bool:
    return _ADDED in name


def owner_of(name: str) -> str:
    """The user's name for the agent that an added name or an alias belongs to."""
    return name.partition(_ADDED)[0].partition(_ALIAS)[0]


def in_users_terms(text: str) -> str:
    """One of the server's messages, with our names in it shortened to their owners'."""
    return re.sub(f"(?:{_ADDED}|{_ALIAS})[a-z0-9]+", "", text)


def many(given: Iterable[str]) -> tuple[str, ...]:
    """Several names; one bare name is not taken for its letters."""
    return (given,) if isinstance(given, str) else tuple(given)


def listed(given: Any) -> tuple[Any, ...]:
    """The items of a field that takes a list, where a lone item or `None` will do too."""
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        return tuple(given)
    return () if given is None else (given,)
