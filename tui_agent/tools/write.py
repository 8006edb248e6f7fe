"""The `write` tool."""

from tui_agent.text.decoding import TextFile, encode_new
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import ToolResponse
from tui_agent.tools.files import ChangingTool, Target
from tui_agent.workspace.disk import Reading


class WriteArguments(Arguments):
    path: str
    content: str
    file_mtime_ms: int | None = None


class WriteTool(ChangingTool):
    name = "write"
    description = "Create a file, or replace one that you have read whole. Creates parent folders."
    arguments_type = WriteArguments
    replaces_whole_file = True

    def new_content(self, arguments: WriteArguments, target: Target, found: Reading) -> bytes:
        if found.data:
            return TextFile(found.data).rewrite(arguments.content)
        return encode_new(arguments.content)

    def respond(self, arguments: WriteArguments, found: Reading, content: bytes) -> ToolResponse:
        return ToolResponse.success(
            f"Wrote {arguments.path}",
            written=True,
            size_bytes=len(content),
            backup=found.state.hash,
        )
