"""The `multi_edit` tool."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from tui_agent.text.decoding import TextFile
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import ErrorCode, ToolError, ToolResponse
from tui_agent.tools.edit import edited, spans_for
from tui_agent.tools.files import ChangingTool, Target
from tui_agent.workspace.disk import Reading


class Replacement(Arguments):
    old_string: str
    new_string: str


class MultiEditArguments(Arguments):
    path: str
    edits: Annotated[list[Replacement], Meta(min_length=1)]
    file_mtime_ms: int | None = None


class MultiEditTool(ChangingTool):
    name = "multi_edit"
    description = (
        "Make several replacements in one file. Each must match the original text once, "
        "and none may overlap. All apply or none."
    )
    arguments_type = MultiEditArguments

    def new_content(self, arguments: MultiEditArguments, target: Target, found: Reading) -> bytes:
        self.require_regular(target, found)
        document = TextFile(found.data)
        spans = []
        for number, edit in enumerate(arguments.edits, 1):
            try:
                spans.append(
                    (spans_for(document.text, edit.old_string, edit.new_string)[0], number)
                )
            except ToolError as error:
                raise ToolError(error.code, f"No edit was made. Edit {number}: {error}") from error
        spans.sort()
        for (earlier, one), (later, other) in pairwise(spans):
            if later[0] < earlier[1]:
                message = f"No edit was made. Edits {one} and {other} overlap: make them one."
                raise ToolError(ErrorCode.INVALID_PARAM, message)
        return document.splice([span for span, _ in spans])

    def respond(
        self, arguments: MultiEditArguments, found: Reading, content: bytes
    ) -> ToolResponse:
        return edited(arguments.path, found, content, num_edits=len(arguments.edits))
