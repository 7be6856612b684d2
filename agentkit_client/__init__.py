"""An async SDK for durable AI agents on Conductor."""

from agentkit_client._bridges.mcp import mcp_server
from agentkit_client._conductor.client import AgentClient
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.budget import Budget
from agentkit_client._definition.callbacks import Callback, CallbackContext, Callbacks
from agentkit_client._definition.commands import CliConfig, CodeExecutionConfig
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.guardrails import (
    Check,
    Guardrail,
    GuardrailResult,
    LLMGuardrail,
    RegexGuardrail,
    guardrail,
)
from agentkit_client._definition.handoffs import OnCondition, OnTextMention, OnToolResult, Turn
from agentkit_client._definition.plan import Generate, Op, Plan, PlannerDocument, Ref, Step
from agentkit_client._definition.server_tools import (
    Secret,
    ServerTool,
    audio_tool,
    human_tool,
    image_tool,
    index_tool,
    message_tool,
    pdf_tool,
    search_tool,
)
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.termination import (
    MaxMessageTermination,
    StopMessageTermination,
    Termination,
    TextMentionTermination,
    TokenUsageTermination,
)
from agentkit_client._definition.tool import ApprovalRule, Tool, ToolOptions, tool
from agentkit_client._definition.web_tools import http_tool, mcp_tools, openapi_tools
from agentkit_client._public import publish
from agentkit_client._run.driving import OnPause
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.listings import AgentVersion, RunFilter, RunSummary, Schedule
from agentkit_client._run.start_options import StartOptions
from agentkit_client._runtime.conversation import Conversation
from agentkit_client._runtime.health import Health
from agentkit_client._runtime.runtime import AgentRuntime
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._transport.options import HttpOptions, TokenCallback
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
    ModelError,
    NotWaitingError,
    OutputError,
    RuntimeClosedError,
    SSEUnavailableError,
    UnsupportedError,
)
from agentkit_client.events import (
    DecisionEvent,
    DeltaEvent,
    DoneEvent,
    ErrorEvent,
    Event,
    GapEvent,
    GuardrailEvent,
    HandoffEvent,
    ProgressEvent,
    ShortenedEvent,
    TextEvent,
    ThinkingEvent,
    ThoughtEvent,
    ToolCallEvent,
    ToolResultEvent,
    WaitingEvent,
)
from agentkit_client.models import File
from agentkit_client.results import (
    AgentResult,
    Approve,
    Decision,
    Deny,
    DeploymentInfo,
    Message,
    ModelUsage,
    Outcome,
    Pause,
    RunStatus,
    Status,
    TokenUsage,
    ToolCall,
)
from agentkit_client.wire import AgentRequest, CompileResponse, RespondBody

__version__ = "0.3.0"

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
    "AgentVersion",
    "ApprovalRule",
    "Approve",
    "Budget",
    "Callback",
    "CallbackContext",
    "Callbacks",
    "Check",
    "CliConfig",
    "CodeExecutionConfig",
    "CompileResponse",
    "Conversation",
    "Decision",
    "DecisionEvent",
    "DefinitionError",
    "DeltaEvent",
    "Deny",
    "DeploymentInfo",
    "DoneEvent",
    "ErrorEvent",
    "Event",
    "File",
    "GapEvent",
    "Generate",
    "Guardrail",
    "GuardrailEvent",
    "GuardrailResult",
    "HandoffEvent",
    "Health",
    "HttpOptions",
    "LLMGuardrail",
    "Limits",
    "MaxMessageTermination",
    "Message",
    "MessageTooLargeError",
    "ModelError",
    "ModelUsage",
    "NotWaitingError",
    "OnCondition",
    "OnPause",
    "OnTextMention",
    "OnToolResult",
    "Op",
    "Outcome",
    "OutputError",
    "Pause",
    "Plan",
    "PlannerDocument",
    "ProgressEvent",
    "Ref",
    "RegexGuardrail",
    "RespondBody",
    "RunFilter",
    "RunStatus",
    "RunSummary",
    "RuntimeClosedError",
    "SSEUnavailableError",
    "Schedule",
    "Secret",
    "ServerProfile",
    "ServerTool",
    "ShortenedEvent",
    "StartOptions",
    "Status",
    "Step",
    "StopMessageTermination",
    "Strategy",
    "Termination",
    "TextEvent",
    "TextMentionTermination",
    "ThinkingEvent",
    "ThoughtEvent",
    "TokenCallback",
    "TokenUsage",
    "TokenUsageTermination",
    "Tool",
    "ToolCall",
    "ToolCallEvent",
    "ToolContext",
    "ToolOptions",
    "ToolResultEvent",
    "Turn",
    "UnsupportedError",
    "WaitingEvent",
    "audio_tool",
    "guardrail",
    "http_tool",
    "human_tool",
    "image_tool",
    "index_tool",
    "mcp_server",
    "mcp_tools",
    "message_tool",
    "openapi_tools",
    "pdf_tool",
    "search_tool",
    "tool",
]

publish(__name__)
