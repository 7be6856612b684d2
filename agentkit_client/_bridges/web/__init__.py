"""HTTP, OpenAPI and MCP services as function tools."""
