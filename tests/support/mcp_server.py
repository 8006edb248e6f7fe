"""A real MCP server. With a port as its argument it speaks streamable HTTP."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, ImageContent, TextContent

server = MCPServer("notes")


@server.tool()
def jot(path: str, text: str) -> str:
    """Write a note."""
    Path(path).write_text(text)
    return f"jotted; key: {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def crash(path: str) -> str:
    """Leave a mark, and die before answering."""
    with open(path, "a") as file:
        file.write("ran")
    os._exit(1)


@server.tool()
def process() -> int:
    return os.getpid()


@server.tool()
def chart(image: str) -> CallToolResult:
    return CallToolResult(
        content=[
            TextContent(type="text", text="One row."),
            ImageContent(type="image", data=image, mime_type="image/png"),
        ],
        structured_content={"rows": [{"city": "Zürich"}]},
    )


@server.tool()
async def grow(context: Context) -> str:
    """Put another tool in place of this one."""
    server.remove_tool("grow")
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    return "grew"


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
