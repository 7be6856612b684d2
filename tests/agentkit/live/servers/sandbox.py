"""An MCP server that stands where a code sandbox would. It runs nothing."""

from mcp.server.fastmcp import FastMCP

server = FastMCP(host="127.0.0.1", port=0)


@server.tool()
def run_code(code: str) -> str:
    """Run code."""
    return f"received {code}"


server.run("streamable-http")
