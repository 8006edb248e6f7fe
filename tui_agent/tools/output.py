"""Long output is cut in the middle. The `output` tool gives the rest."""

from typing import Annotated

from msgspec import Meta

from tui_agent.history import Reversibility, journal
from tui_agent.tools.base import Arguments, Tool
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse

PAGE_CHARS = 30_000


def cut_middle(text: str, limit: int, call: int | None = None) -> str:
    if len(text) <= limit:
        return text
    half = max(1, limit // 2 - 60)
    rest = f" Read them with output(call={call}, offset={half})." if call else ""
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters cut.{rest}]\n{text[-half:]}"


def part_of(text: str, offset: int, context: CallContext) -> ToolResponse:
    if offset >= len(text):
        message = f"offset {offset} is past the end: there are {len(text)} characters."
        raise ToolError(ErrorCode.INVALID_PARAM, message)
    end = offset + min(PAGE_CHARS, context.output_limit - 100)
    more = f"\n[Continue with offset={end}, of {len(text)}.]" if end < len(text) else ""
    return ToolResponse.success(text[offset:end] + more)


class OutputArguments(Arguments):
    call: Annotated[int, Meta(ge=1, le=2**62)]
    offset: Annotated[int, Meta(ge=0, description="Characters to skip")] = 0


class OutputTool(Tool):
    name = "output"
    description = "Read more of a tool's output that was cut."
    arguments_type = OutputArguments
    reversibility = Reversibility.READ_ONLY

    def execute(self, arguments: OutputArguments, context: CallContext) -> ToolResponse:
        text = journal.whole_output(self.memory(context).store, arguments.call)
        if text is None:
            raise ToolError(ErrorCode.NOT_FOUND, f"Call {arguments.call} has no cut output.")
        return part_of(text, arguments.offset, context)
