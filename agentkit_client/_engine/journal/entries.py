"""The entries of a journal. They are stored, so a new field needs a default.

A key is a path with dots, such as `r.t2.c0` for the first call of the root agent's second turn.
An entry whose key begins another's is about the larger step, and ends whatever that step still
waited for.
"""

from typing import Any, Literal, TypeAlias

import msgspec

from agentkit_client.errors import UnsupportedError
from agentkit_client.models import File, Reply
from agentkit_client.results import Decision, Pause, Status

FORMAT = 3
ROOT = "r"
NULL = msgspec.Raw(b"null")


class Halt(msgspec.Struct, frozen=True):
    """Why the agent at `path`, and all within it, must end without an answer."""

    path: str
    finish_reason: str
    reason: str


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How an agent ended.

    Attributes:
        text: `None` if it has no answer.
        is_data: Whether `text` is the JSON of a value that no model wrote, such as a plan's.
        kind: The name of that value's class, where the output type is a union.
        reason: Why it has no answer, or no whole one.
        transfer_to: The member to whom its model passed the conversation.
        is_out_of_turns: Whether it was `max_turns` that left it with no answer.
    """

    text: str | None = None
    is_data: bool = False
    kind: str | None = None
    finish_reason: str | None = None
    reason: str | None = None
    transfer_to: str | None = None
    is_out_of_turns: bool = False


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="is", tag=str.lower):
    key: str
    at: float = 0.0


class Began(_Entry, frozen=True, kw_only=True):
    """An agent was given its task, as the root, as a team's member or as another's tool."""

    agent: str
    role: Literal["root", "member", "tool"]
    nonce: str = ""  # the start's


class Finished(_Entry, frozen=True, kw_only=True):
    """An agent other than the root ended."""

    outcome: Outcome


class Noted(_Entry, frozen=True, kw_only=True):
    """The value of a step that nobody but the engine reads."""

    value: msgspec.Raw = NULL


class Briefed(_Entry, frozen=True, kw_only=True):
    """What was new before a model call.

    Attributes:
        signals: By their places in the mail.
        context: The keys of the context that the model is to be shown anew.
        removed: Those that have gone from it.
    """

    signals: dict[int, str] = {}
    context: dict[str, Any] = {}
    removed: list[str] = []
    halt: Halt | None = None


class Asked(_Entry, frozen=True, kw_only=True):
    """An attempt at a model call began. A guardrail's call has the turn 0."""

    turn: int
    attempt: int = 1
    is_shown: bool = False


class Faulted(_Entry, frozen=True, kw_only=True):
    """An attempt at a model call failed."""

    message: str


class Shortened(_Entry, frozen=True, kw_only=True):
    """The model's context was full. `messages` are those that the user's function left."""

    what: str
    messages: msgspec.Raw = NULL


class Replied(_Entry, frozen=True, kw_only=True):
    reply: Reply


class Charged(_Entry, frozen=True, kw_only=True):
    """A reply's tokens and calls were held against the budgets."""

    tool_calls: int = 0
    halt: Halt | None = None


class Checked(_Entry, frozen=True, kw_only=True):
    """A guardrail's verdict."""

    name: str
    passed: bool
    message: str = ""
    fixed: str | None = None


class Called(_Entry, frozen=True, kw_only=True):
    """A tool was asked for.

    Attributes:
        arguments: JSON text, with any fixes.
        is_ruled: Whether an approval rule decided `needs_approval`.
    """

    name: str
    arguments: str
    model_id: str = ""
    needs_approval: bool = False
    is_ruled: bool = False
    error: str | None = None


class Started(_Entry, frozen=True, kw_only=True):
    """A tool is about to run, with `edited` arguments if a person changed them."""

    edited: str | None = None


class Reported(_Entry, frozen=True, kw_only=True):
    """A tool told of its progress."""

    call: str
    text: str


class Changed(_Entry, frozen=True, kw_only=True):
    """Tools changed the run's context."""

    values: dict[str, Any] = {}
    removed: list[str] = []


class Returned(_Entry, frozen=True, kw_only=True):
    """A call ended, whether or not its tool ran. A result that `is_cut` was too large to keep."""

    result: msgspec.Raw = NULL
    is_cut: bool = False
    files: list[File] = []
    error: str | None = None
    is_rejected: bool = False


class Paused(_Entry, frozen=True, kw_only=True):
    """The pause's calls have no arguments here: they are in the `Called` entries."""

    pause: Pause


class Answered(_Entry, frozen=True, kw_only=True):
    decisions: list[Decision] = []


class Waiting(_Entry, frozen=True, kw_only=True):
    """A step waits for something other than a person, which `what` tells the run's readers."""

    what: str
    until: float | None = None
    missing: str | None = None


class Woken(_Entry, frozen=True, kw_only=True):
    """A wait ended, with the message in this letter or else by the clock."""

    letter_id: str | None = None


class Ended(_Entry, frozen=True, kw_only=True):
    """The run ended. More entries follow only if it is retried."""

    status: Status
    outcome: Outcome
    may_retry: bool = True


Entry: TypeAlias = (
    Began
    | Finished
    | Noted
    | Briefed
    | Asked
    | Faulted
    | Shortened
    | Replied
    | Charged
    | Checked
    | Called
    | Started
    | Reported
    | Changed
    | Returned
    | Paused
    | Answered
    | Waiting
    | Woken
    | Ended
)

_ENVELOPE = msgspec.json.Decoder(tuple[int, msgspec.Raw])
_ENTRY: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def encode(entry: Entry) -> bytes:
    return msgspec.json.encode((FORMAT, entry))


def decode(stored: bytes) -> Entry:
    version, entry = _ENVELOPE.decode(stored)
    check_format(version)
    return _ENTRY.decode(entry)


def check_format(version: int) -> None:
    if version > FORMAT:
        raise UnsupportedError(
            f"this was stored in format {version} by a later release, and this one reads up to "
            f"{FORMAT}: upgrade agentkit-client"
        )


def parent(key: str) -> str:
    return key.rpartition(".")[0]


def is_within(key: str, path: str) -> bool:
    return key == path or key.startswith(f"{path}.")
