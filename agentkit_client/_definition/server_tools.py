"""Tools that the server runs itself, with no worker in this process."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypedDict

from agentkit_client._definition import names
from agentkit_client._definition.guardrails import Check, Guardrail, as_guardrails
from agentkit_client.errors import DefinitionError

_SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NOT_FOR_HEADERS = re.compile(r"[$#]\{|[\r\n]")


@dataclass(frozen=True)
class Secret:
    """A header value that the server takes from its own secrets, after `prefix`.

    The value is in no definition and never reaches this process.
    """

    name: str
    _: KW_ONLY
    prefix: str = ""

    def __post_init__(self) -> None:
        if not _SECRET_NAME.fullmatch(self.name):
            raise DefinitionError(f"secret name {self.name!r} must be letters, digits and '_'")


class ServerToolOptions(TypedDict, total=False):
    """What the makers of server tools all take.

    Attributes:
        name: What the model calls the tool.
        description: What the model reads about it.
        approval_required: Pause the run for a person before each call.
        guardrails: Checks on the arguments, with `on_fail` of `raise` or `human`.
    """

    name: str
    description: str
    approval_required: bool
    guardrails: Sequence[Guardrail | Check]


@dataclass(frozen=True, kw_only=True, eq=False)
class ServerTool:
    """A tool that the server runs. Made by `http_tool` and its kin, and by `Agent.as_tool`.

    Attributes:
        kind: The server's name for this type of tool.
        agent: For an agent used as a tool, that `Agent`.
    """

    kind: str
    name: str
    description: str = field(default="", repr=False)
    schema: dict[str, Any] | None = field(default=None, repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    approval_required: bool = False
    guardrails: Sequence[Any] = ()
    agent: Any = None

    def __post_init__(self) -> None:
        names.check_tool_name(self.name)
        owner = f"tool {self.name!r}"
        if callable(self.approval_required):
            raise DefinitionError(
                f"{owner}: the server runs it, so approval_required must be True or False; for a "
                "rule, call it from a function tool"
            )
        object.__setattr__(self, "guardrails", as_guardrails(self.guardrails, owner))
        for each in self.guardrails:
            if each.on_fail in ("retry", "fix"):
                raise DefinitionError(
                    f"{owner}: the server would run a call that guardrail {each.name!r} refused "
                    f"with on_fail={each.on_fail!r}: use 'raise' or 'human', or a function tool"
                )
        # The server evaluates these twice, or once in a plan, so no one escape is right.
        evaluated = {key: value for key, value in self.settings.items() if key != "headers"}
        if "${" in str(evaluated) or (self.kind == "human" and "${" in self.description):
            raise DefinitionError(f"{owner}: the server would evaluate the '${{' in its settings")

    @property
    def is_toolset(self) -> bool:
        """Whether it stands for tools that the server discovers when a run starts."""
        return self.kind in ("mcp", "api")


def wire_headers(headers: Mapping[str, str | Secret] | None, owner: str) -> dict[str, str]:
    wire = {}
    for name, value in (headers or {}).items():
        text = value.prefix if isinstance(value, Secret) else str(value)
        if _NOT_FOR_HEADERS.search(name + text):
            raise DefinitionError(
                f"{owner}: header {name!r} cannot hold a line break, '${{' or '#{{'; "
                "for one of the server's secrets, pass Secret(name)"
            )
        wire[name] = f"{text}${{{value.name}}}" if isinstance(value, Secret) else text
    return wire


def object_schema(required: Mapping[str, str], **optional: str) -> dict[str, Any]:
    """A schema of text arguments, from the description of each."""
    described = {**required, **optional}
    properties = {key: {"type": "string", "description": text} for key, text in described.items()}
    return {"type": "object", "properties": properties, "required": list(required)}
