"""Finding out whether a model can do what an agent needs of it."""

from collections.abc import Iterable

from tui_agent.interrupt import Interrupt
from tui_agent.model.types import Finished, Model, Request, ToolSpec, UserMessage
from tui_agent.tools.base import Tool

_READ = ToolSpec(
    "read",
    "Read a file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
NO_TOOL_CALL = (
    "The model answered but called no tool. Choose one that supports tool calling, and start a "
    "local server with it on (--jinja for llama.cpp, --enable-auto-tool-choice for vLLM)."
)


def calls_tools(model: Model, interrupt: Interrupt, tools: Iterable[Tool] = ()) -> bool:
    """One request; the call is never run. Raises `ModelError` if it fails, as it will if the
    server refuses the schema of one of `tools`."""
    specs = [ToolSpec(tool.name, tool.description, tool.parameters()) for tool in tools]
    task = UserMessage("In config.py, set DEBUG to True")
    request = Request("You are a coding agent. Use your tools.", [task], specs or [_READ])
    *_, last = model.stream(request, interrupt)
    return isinstance(last, Finished) and bool(last.message.calls)
