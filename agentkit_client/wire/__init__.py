"""The messages of Conductor's agent API, as `AgentClient` sends and returns them."""

from agentkit_client._public import publish
from agentkit_client.wire._replies import (
    AgentStatusResponse,
    AgentSummary,
    CompileResponse,
    ExecutionPage,
    ExecutionRecord,
    ExecutionSummary,
    FullExecution,
    PendingCall,
    PendingTool,
    PlanInspection,
    ServerEvent,
    StartResponse,
    TaskRecord,
    UsageRecord,
)
from agentkit_client.wire._requests import (
    AgentConfig,
    AgentRequest,
    GuardrailConfig,
    RespondBody,
    ToolConfig,
)

__all__ = [
    "AgentConfig",
    "AgentRequest",
    "AgentStatusResponse",
    "AgentSummary",
    "CompileResponse",
    "ExecutionPage",
    "ExecutionRecord",
    "ExecutionSummary",
    "FullExecution",
    "GuardrailConfig",
    "PendingCall",
    "PendingTool",
    "PlanInspection",
    "RespondBody",
    "ServerEvent",
    "StartResponse",
    "TaskRecord",
    "ToolConfig",
    "UsageRecord",
]

publish(__name__)
