"""One call of a tool: what it may ask of its caller, and what it answers."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypedDict

from tui_agent.execution.executor import Executor, Plain
from tui_agent.images import Image
from tui_agent.interrupt import Interrupt
from tui_agent.printable import encodable
from tui_agent.text.versions import FileDiff
from tui_agent.tools.memory import FileMemory

ActionKind = Literal["read", "write", "command", "fetch", "tool"]
MAX_OUTPUT_CHARS = 100_000


@dataclass(frozen=True, slots=True)
class Action:
    """Something a tool is about to do."""

    kind: ActionKind
    subject: str  # the path, the command line, the host, or the tool's name
    risk: str | None = None  # why a file is worth a question even when edits are allowed
    details: str = ""
    diff: FileDiff | None = None
    outside: str = ""  # why a command should leave the sandbox


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class CallContext:
    """The defaults suit a library caller: nobody is asked, and no turn is running."""

    call: int | None = None
    interrupt: Interrupt = field(default_factory=Interrupt)
    # Raises `ToolError` to refuse. For a command, it says where that may run.
    permit: Callable[[Action], Executor | None] = _ignore
    memory: FileMemory | None = None  # the caller's, in place of the tool's own
    # Records what changes in its block. A command gives it its witness.
    observing: Callable[..., AbstractContextManager[object]] = contextlib.nullcontext
    on_output: Callable[[str], None] = _ignore
    executor: Executor = field(default_factory=Plain)
    output_limit: int = MAX_OUTPUT_CHARS


class ToolStatus(StrEnum):
    SUCCESS = "success"
    ERROR = "error"


class ErrorCode(StrEnum):
    INVALID_PARAM = "INVALID_PARAM"
    NOT_FOUND = "NOT_FOUND"
    IS_DIRECTORY = "IS_DIRECTORY"
    BINARY_FILE = "BINARY_FILE"
    PERMISSION_DENIED = "PERMISSION_DENIED"  # by the operating system
    ACCESS_DENIED = "ACCESS_DENIED"  # by us, or by the user
    CONFLICT = "CONFLICT"
    TIMEOUT = "TIMEOUT"
    INTERNAL_ERROR = "INTERNAL_ERROR"


class ErrorInfo(TypedDict):
    code: ErrorCode
    message: str


@dataclass(frozen=True, slots=True)
class ToolResponse:
    status: ToolStatus
    text: str  # what the model sees
    data: dict[str, Any] = field(default_factory=dict)
    error_info: ErrorInfo | None = None
    images: tuple[Image, ...] = ()  # which the model sees too

    @classmethod
    def success(cls, text: str, **data: Any) -> "ToolResponse":
        return cls(ToolStatus.SUCCESS, encodable(text), data)

    @classmethod
    def error(cls, code: ErrorCode, message: str, **data: Any) -> "ToolResponse":
        message = encodable(message)
        info = ErrorInfo(code=code, message=message)
        return cls(ToolStatus.ERROR, f"{code}: {message}", data, info)

    @property
    def ok(self) -> bool:
        return self.status is ToolStatus.SUCCESS


@dataclass(frozen=True, slots=True)
class Step:
    """A call, prepared. It runs only if `action` is allowed, and may lead to another step."""

    action: Action | None
    execute: Callable[[CallContext], "ToolResponse | Step"]


class ToolError(Exception):
    """Becomes an error response. The message says what to do next."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
