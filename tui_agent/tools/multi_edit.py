"""The `multi_edit` tool."""

from typing import Annotated

from msgspec import Meta

from tui_agent.tools.base import Arguments
from tui_agent.tools.call import ToolResponse
from tui_agent.tools.edit import Replacement, edited
from tui_agent.tools.files import ChangingTool, Target
from tui_agent.workspace.disk import Reading


class MultiEditArguments(Arguments):
    path: str
    edits: Annotated[list[Replacement], Meta(min_length=1)]
    file_mtime_ms: int | None = None


class MultiEditTool(ChangingTool):
    name = "multi_edit"
    description = (
        "Several edits to one file. Each matches the original text, without overlap. "
        "All apply or none."
    )
    arguments_type = MultiEditArguments

    def draft(
        self, arguments: MultiEditArguments, target: Target, found: Reading
    ) -> tuple[bytes, ToolResponse]:
        self.require_regular(target, found)
        return edited(target, found, arguments.edits, num_edits=len(arguments.edits))
