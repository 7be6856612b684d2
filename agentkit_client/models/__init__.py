"""The models that an agent can be given."""

from agentkit_client.models._messages import (
    Call,
    File,
    ModelMessage,
    Reply,
    Request,
    Settings,
    SystemMessage,
    ToolResult,
    ToolSchema,
    UserMessage,
)

__all__ = [
    "Call",
    "File",
    "ModelMessage",
    "Reply",
    "Request",
    "Settings",
    "SystemMessage",
    "ToolResult",
    "ToolSchema",
    "UserMessage",
]
