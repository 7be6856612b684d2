"""The tools with which a model passes the conversation to another agent."""

from collections.abc import Sequence

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.ledger import arguments_in
from agentkit_client._engine.spec import AgentSpec
from agentkit_client.models import Call, Reply, ToolResult, ToolSchema

_PARAMETERS = {"type": "object", "properties": {"message": {"type": "string"}}}


class Transfers:
    """A call of one is no tool call: it ends the agent's turn."""

    def __init__(self, speaker: str, peers: Sequence[AgentSpec]) -> None:
        self._peers = {names.transfer_tool(speaker, peer.name): peer for peer in peers}

    def __contains__(self, call: Call) -> bool:
        return call.name in self._peers

    @property
    def schemas(self) -> list[ToolSchema]:
        return [
            ToolSchema(
                name,
                f"Pass the conversation to {peer.name}, with a message on what is left to do. "
                f"About that agent: {peer.summary}",
                _PARAMETERS,
            )
            for name, peer in self._peers.items()
        ]

    def outcome(self, reply: Reply) -> e.Outcome | None:
        """If a reply has several transfers, the first counts."""
        call = next((each for each in reply.calls if each in self), None)
        if call is None:
            return None
        target = self._peers[call.name].name
        message = _codec.to_text(arguments_in(call.arguments).get("message") or "")
        text = f"{reply.text}\n\nOver to {target}. {message}".strip()
        return e.Outcome(text=text, finish_reason="STOP", transfer_to=target)

    def results(self, reply: Reply) -> list[ToolResult]:
        """The model reads these only if a guardrail sends its message back."""
        refused = "The conversation was not passed on."
        return [ToolResult(call, refused, is_error=True) for call in reply.calls if call in self]
