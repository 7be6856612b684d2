"""An async SDK for durable AI agents on Conductor."""

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.limits import Limits
from agentkit_client._conductor.runtime import AgentRuntime
from agentkit_client._conductor.starts import StartOptions
from agentkit_client._definition.agent import Agent, Strategy
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.tool import Tool, tool
from agentkit_client._run.handle import AgentHandle
from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import (
    AgentAPIError,
    AgentAuthError,
    AgentBusyError,
    AgentConnectionError,
    AgentError,
    AgentNotFoundError,
    AgentPausedError,
    AgentRunError,
    AgentTimeoutError,
    DefinitionError,
    MessageTooLargeError,
    NotWaitingError,
    OutputError,
    RuntimeClosedError,
    SSEUnavailableError,
    UnsupportedError,
)
from agentkit_client.events import (
    DoneEvent,
    ErrorEvent,
    Event,
    GapEvent,
    GuardrailEvent,
    HandoffEvent,
    TextEvent,
    ThinkingEvent,
    ToolCallEvent,
    ToolResultEvent,
    WaitingEvent,
)
from agentkit_client.results import (
    AgentResult,
    DeploymentInfo,
    Message,
    Outcome,
    Pause,
    RunStatus,
    Status,
    TokenUsage,
    ToolCall,
)
from agentkit_client.wire import AgentRequest, CompileResponse, RespondBody

__all__ = [
    "Agent",
    "AgentAPIError",
    "AgentAuthError",
    "AgentBusyError",
    "AgentClient",
    "AgentConnectionError",
    "AgentError",
    "AgentHandle",
    "AgentNotFoundError",
    "AgentPausedError",
    "AgentRequest",
    "AgentResult",
    "AgentRunError",
    "AgentRuntime",
    "AgentTimeoutError",
    "CompileResponse",
    "DefinitionError",
    "DeploymentInfo",
    "DoneEvent",
    "ErrorEvent",
    "Event",
    "GapEvent",
    "GuardrailEvent",
    "HandoffEvent",
    "HttpOptions",
    "Limits",
    "Message",
    "MessageTooLargeError",
    "NotWaitingError",
    "Outcome",
    "OutputError",
    "Pause",
    "RespondBody",
    "RunStatus",
    "RuntimeClosedError",
    "SSEUnavailableError",
    "StartOptions",
    "Status",
    "Strategy",
    "TextEvent",
    "ThinkingEvent",
    "TokenUsage",
    "Tool",
    "ToolCall",
    "ToolCallEvent",
    "ToolContext",
    "ToolResultEvent",
    "UnsupportedError",
    "WaitingEvent",
    "tool",
]
