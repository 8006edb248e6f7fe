"""Finding out whether a model can do what an agent needs of it."""

from tui_agent.interrupt import Interrupt
from tui_agent.model.types import Finished, Model, ModelError, Request, ToolSpec, UserMessage

_TOOL = ToolSpec(
    "read",
    "Read a file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
_REQUEST = Request(
    "You are a coding agent. Use your tools.",
    [UserMessage("In config.py, set DEBUG to True")],
    [_TOOL],
)
NO_TOOL_CALL = (
    "The model answered but called no tool. Choose one that supports tool calling, and start a "
    "local server with it on (--jinja for llama.cpp, --enable-auto-tool-choice for vLLM)."
)


def calls_tools(model: Model, interrupt: Interrupt, attempts_left: int = 2) -> bool:
    """One small request; the call is never run. Raises `ModelError` if it fails."""
    try:
        *_, last = model.stream(_REQUEST, interrupt)
    except ModelError as error:
        if error.retry_after != 0 or not attempts_left:
            raise
        return calls_tools(model, interrupt, attempts_left - 1)  # it dropped a refused field
    return isinstance(last, Finished) and bool(last.message.calls)
