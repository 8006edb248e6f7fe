"""What a tool answers."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypedDict

from tui_agent.printable import encodable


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


class ToolError(Exception):
    """Becomes an error response. The message says what to do next."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
