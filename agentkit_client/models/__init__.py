"""The models that an agent can be given, and what it takes to write another."""

from agentkit_client._public import publish
from agentkit_client.models._anthropic import Anthropic
from agentkit_client.models._calling import Fallback
from agentkit_client.models._chat import OpenAIChat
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
from agentkit_client.models._model import Model, ModelContext, Retries
from agentkit_client.models._responses import OpenAI

__all__ = [
    "Anthropic",
    "Call",
    "Fallback",
    "File",
    "Model",
    "ModelContext",
    "ModelMessage",
    "OpenAI",
    "OpenAIChat",
    "Reply",
    "Request",
    "Retries",
    "Settings",
    "SystemMessage",
    "ToolResult",
    "ToolSchema",
    "UserMessage",
]

publish(__name__)
