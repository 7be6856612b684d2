"""The tool calls in a run's ADK events, and the confirmations that they wait for. No I/O."""

from typing import Any, NamedTuple

import msgspec

from agentkit_client import _codec
from agentkit_client.agentkit._adk_wire import (
    ConfirmationRequest,
    FunctionCall,
    FunctionResponse,
)
from agentkit_client.results import ToolCall


class Asked(NamedTuple):
    """An open confirmation. `id` is its own, not that of the call."""

    id: str
    author: str
    call: FunctionCall
    hint: str


class Calls:
    """Matches each response with its call."""

    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self.asked: list[Asked] = []
        self._open: list[int] = []

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def on_call(self, call: FunctionCall) -> ToolCall:
        self._open.append(len(self.all))
        self.all.append(ToolCall(call.name, call.args or {}, id=call.id or ""))
        return self.all[-1]

    def on_confirmation(self, author: str, request: FunctionCall) -> None:
        """Raises `msgspec.ValidationError` if it does not say which call it is for."""
        args = msgspec.convert(request.args, ConfirmationRequest)
        hint = args.tool_confirmation.hint or ""
        self.asked.append(Asked(request.id or "", author, args.original_function_call, hint))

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
