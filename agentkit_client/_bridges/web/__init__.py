"""HTTP, OpenAPI and MCP services as function tools."""

from agentkit_client._bridges.web.tools import WebTools

__all__ = ["WebTools"]
