"""The `edit` tool."""

from tui_agent.tools.base import Arguments
from tui_agent.tools.files import ChangingTool, Target
from tui_agent.tools.matching import spans_for
from tui_agent.tools.response import ToolResponse
from tui_agent.workspace.disk import Reading
from tui_agent.workspace.text import TextFile


class EditArguments(Arguments):
    path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    file_mtime_ms: int | None = None


class EditTool(ChangingTool):
    name = "edit"
    description = (
        "Replace text in a file. old_string must match exactly, and once unless replace_all."
    )
    arguments_type = EditArguments

    def new_content(self, arguments: EditArguments, target: Target, found: Reading) -> bytes:
        self.require_regular(target, found)
        document = TextFile(found.data)
        old, new = arguments.old_string, arguments.new_string
        return document.splice(
            spans_for(document.text, old, new, replace_all=arguments.replace_all)
        )

    def respond(self, arguments: EditArguments, found: Reading, content: bytes) -> ToolResponse:
        return edited(arguments.path, found, content)


def edited(path: str, found: Reading, content: bytes, **more: int) -> ToolResponse:
    return ToolResponse.success(
        f"Edited {path}",
        modified=content != found.data,
        changed_bytes=len(content) - len(found.data),
        backup=found.state.hash,
        **more,
    )
