"""An MCP server for the tests. Run as a program, it speaks on its standard streams."""

import os
from decimal import Decimal
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent


def make():
    server, notes = MCPServer("notes", log_level="CRITICAL"), []

    @server.tool(name="notes.add")
    def add(text: str, times: int = 1) -> list[str]:
        """Add a note."""
        notes.extend([text] * times)
        return notes

    @server.tool()
    def whoami() -> dict[str, str]:
        return {"pid": str(os.getpid()), "owner": os.environ.get("OWNER", "")}

    @server.tool()
    def pay(amount: Decimal) -> str:
        return f"paid {amount}"

    @server.tool()
    def draw():
        return ["A cat", Image(data=b"png", format="png")]

    @server.tool()
    def refuse():
        raise ToolError("the notebook is full")

    @server.tool()
    def reply(texts: list[str], data: dict | None = None, fails: bool = False) -> CallToolResult:
        content = [TextContent(type="text", text=text) for text in texts]
        return CallToolResult(content=content, structured_content=data, is_error=fails)

    @server.tool()
    async def hang():
        await anyio.sleep_forever()

    @server.tool()
    def crash():
        with Path("crashes").open("a") as log:
            log.write("once\n")
        os._exit(1)

    return server


if __name__ == "__main__":
    if not Path("broken").exists():
        make().run()
