"""The tool calls in a run's ADK events, and the confirmations that they wait for. No I/O."""

from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client.agentkit._client.confirmations import OpenConfirmation
from agentkit_client.agentkit._protocol import (
    FunctionCall,
    FunctionResponse,
)
from agentkit_client.results import ToolCall


class Calls:
    """Matches each response with its call."""

    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self.asked: list[OpenConfirmation] = []
        self._open: list[int] = []

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    @property
    def finished(self) -> list[ToolCall]:
        return [call for index, call in enumerate(self.all) if index not in self._open]

    def on_call(self, call: FunctionCall) -> ToolCall:
        self._open.append(len(self.all))
        self.all.append(ToolCall(call.name, call.args or {}, id=call.id or ""))
        return self.all[-1]

    def on_edit(self, call_id: str, args: dict[str, Any]) -> None:
        for index in self._open:
            if self.all[index].id == call_id:
                self.all[index] = msgspec.structs.replace(self.all[index], args=args)

    def on_response(self, response: FunctionResponse) -> ToolCall | None:
        """The finished call, or `None` for the placeholder of one that awaits confirmation."""
        if any(asked.call.id == response.id for asked in self.asked):
            return None
        result, error = _outcome(response.response or {})
        bare = ToolCall(response.name, result=result, error=error, id=response.id or "")
        for index in self._open:
            call = self.all[index]
            if (call.id, call.name) == (bare.id, bare.name):
                self._open.remove(index)
                self.all[index] = msgspec.structs.replace(bare, args=call.args)
                return self.all[index]
        self.all.append(bare)
        return bare


def _outcome(response: dict[str, Any]) -> tuple[Any, str | None]:
    """ADK wraps whatever is not an object as `result`."""
    if response.keys() == {"error"} and response["error"]:
        return None, _codec.to_text(response["error"])
    return response["result"] if response.keys() == {"result"} else response, None
