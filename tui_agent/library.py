"""What `from tui_agent import ...` offers. These names are kept from release to release."""

from tui_agent.agent import events
from tui_agent.agent.policy import Answer, Question
from tui_agent.agent.queue import MessageQueue
from tui_agent.agent.settings import Settings, load_settings
from tui_agent.errors import TuiAgentError
from tui_agent.history.log.records import Checkpoint, FileEffect, Reversibility, ToolCallRecord
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import Choice, NothingToDo
from tui_agent.history.write.transaction import ConflictError
from tui_agent.session.session import Agent, RunResult
from tui_agent.tools.base import Arguments, Tool, ToolRegistry
from tui_agent.tools.call import ErrorCode, ToolError, ToolResponse, ToolStatus
from tui_agent.tools.edit import EditTool
from tui_agent.tools.multi_edit import MultiEditTool
from tui_agent.tools.read import ReadTool
from tui_agent.tools.write import WriteTool

__all__ = [
    "Agent",
    "Answer",
    "Arguments",
    "Checkpoint",
    "Choice",
    "ConflictError",
    "EditTool",
    "ErrorCode",
    "FileEffect",
    "MessageQueue",
    "MultiEditTool",
    "NothingToDo",
    "Question",
    "ReadTool",
    "Reversibility",
    "RunResult",
    "Settings",
    "Tool",
    "ToolCallRecord",
    "ToolError",
    "ToolRegistry",
    "ToolResponse",
    "ToolStatus",
    "TuiAgentError",
    "UndoManager",
    "WriteTool",
    "events",
    "load_settings",
]
