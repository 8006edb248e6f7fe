"""The `write` tool."""

from tui_agent.text.decoding import TextFile, encode_new
from tui_agent.text.syntax import new_syntax_error
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import ToolResponse
from tui_agent.tools.files.file_tool import ChangingTool, Target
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

    def draft(
        self, arguments: WriteArguments, target: Target, found: Reading
    ) -> tuple[bytes, ToolResponse]:
        document, text = TextFile(found.data) if found.data else None, arguments.content
        content = document.rewrite(text) if document else encode_new(text)
        broken = new_syntax_error(target.path, document.text if document else None, text)
        return content, ToolResponse.success(
            f"Wrote {arguments.path}\n{broken}".rstrip(),
            written=True,
            size_bytes=len(content),
            backup=found.state.hash,
        )
