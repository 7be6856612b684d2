"""What the relay, the workflows that call it and the runtimes that read from it agree on."""

import hashlib
from typing import NamedTuple

import msgspec

PUBLIC_ADDRESSES = {
    "openai": "https://api.openai.com",
    "anthropic": "https://api.anthropic.com",
    "grok": "https://api.x.ai",
}
"""The providers that can go through the relay: one for each format that it speaks."""

DELTAS_PATH = "/runs/{root_id}/deltas"


class CallAddress(NamedTuple):
    """The path at which Conductor asks the relay for one model call.

    Attributes:
        text: `shown` to the run's readers, or `held` back from them.
        answer: `data` if the agent has an output type, else `prose`.
        upstream: A provider's name, or the `upstream_name` of an agent's own `base_url`.
    """

    root_id: str
    execution_id: str
    agent_name: str
    turn: str
    text: str
    answer: str
    upstream: str

    @property
    def path(self) -> str:
        return "/runs/" + "/".join(self)

    @property
    def mark(self) -> str:
        """Begins the instructions of a call that is meant for this address.

        Conductor may keep one call's base URL for the next call that has none. Without the mark,
        that stranger's text would go to this run's readers.
        """
        return f"[relay {self.execution_id}]"


class Piece(msgspec.Struct, gc=False):
    """Text that begins `offset` characters into a draft: one attempt at one model call."""

    draft: str
    execution_id: str
    agent_name: str
    turn: int
    attempt: int
    offset: int
    text: str


def api_root(base_url: str) -> str:
    """A model server's address, which people write with or without `/v1`."""
    return base_url.strip().rstrip("/").removesuffix("/v1")


def upstream_name(base_url: str) -> str:
    """Lets a call choose among the relay's upstreams, and never name another."""
    return hashlib.sha256(api_root(base_url).encode()).hexdigest()[:16]
