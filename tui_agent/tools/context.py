"""What a running tool may ask of whoever called it."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal

from tui_agent.history.file_diff import FileDiff
from tui_agent.interrupt import Interrupt

ActionKind = Literal["read", "write", "command", "tool"]
MAX_OUTPUT_CHARS = 100_000


@dataclass(frozen=True, slots=True)
class Action:
    """Something a tool is about to do."""

    kind: ActionKind
    subject: str  # the path, the command line, or the tool's name
    risk: str | None = None  # why a file is worth a question even when edits are allowed
    details: str = ""
    diff: FileDiff | None = None


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class CallContext:
    """The defaults suit a library caller: nobody is asked, and no turn is running."""

    call: int | None = None
    interrupt: Interrupt = field(default_factory=Interrupt)
    permit: Callable[[Action], None] = _ignore  # raises ToolError to refuse
    observing: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
    on_output: Callable[[str], None] = _ignore
    output_limit: int = MAX_OUTPUT_CHARS
